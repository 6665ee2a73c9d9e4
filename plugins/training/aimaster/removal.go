package aimaster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// releaseAll lets the native jobs and their pods go with our CRD. It deletes those jobs itself:
// their kind may be another operator's and stay, and that operator would go on making protected pods.
func releaseAll(ctx context.Context, c client.Client) error {
	natives, err := kube.ListMetadata(ctx, c, trainingapi.GroupVersion().WithKind(api.Kind))
	if err != nil {
		return fmt.Errorf("list the native TFJobs: %w", err)
	}
	if err := kube.All(natives, func(native *metav1.PartialObjectMetadata) error {
		if kube.ControllerName(native, api.GroupVersion().WithKind(api.Kind)) == "" && !kube.Deleting(native) {
			return nil
		}
		if _, err := kube.Lift(ctx, c, native, api.FinalizerJob); err != nil || kube.Deleting(native) {
			return err
		}
		return kube.Delete(ctx, c, native)
	}); err != nil {
		return err
	}
	pods, err := kube.ListMetadata(ctx, c, corev1.SchemeGroupVersion.WithKind("Pod"), client.HasLabels{trainingapi.LabelJob})
	if err != nil {
		return fmt.Errorf("list their pods: %w", err)
	}
	return kube.All(pods, func(pod *metav1.PartialObjectMetadata) error {
		_, err := kube.Lift(ctx, c, pod, podFinalizers()...)
		return err
	})
}
