package aimaster

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// longestHold bounds how long a deleted pod is kept for the supervisor to see, since its replacement needs its name.
const longestHold = 2 * time.Minute

func podFinalizers() []string { return []string{api.FinalizerPod, api.FinalizerPodOld} }

func (r *reconciler) release(ctx context.Context, obj client.Object, finalizers ...string) error {
	_, err := kube.Lift(engine.As(ctx, "released"), r.env.Client, obj, finalizers...)
	return err
}

// releasePods lets go of the protected pods that nobody will look at any more. Native is
// the job whose pods stay protected, or nil, and watched says that its supervisor runs.
func (r *reconciler) releasePods(ctx context.Context, key engine.Key, native *trainingapi.TFJob, watched bool, result *engine.Result) error {
	var pods corev1.PodList
	if err := r.env.Client.List(ctx, &pods, client.InNamespace(key.Namespace), client.MatchingLabels(trainingapi.TensorFlow().PodLabels(key.Name))); err != nil {
		return err
	}
	held := func(pod *corev1.Pod) bool {
		if native == nil || !metav1.IsControlledBy(pod, native) {
			return false
		}
		if !kube.Deleting(pod) {
			return true
		}
		left := pod.DeletionTimestamp.Add(longestHold).Sub(r.env.Clock.Now())
		if !watched || pod.Spec.NodeName == "" || left <= 0 {
			return false
		}
		result.RequeueWithin(left)
		return true
	}
	return kube.Each(slices.DeleteFunc(kube.Pointers(pods.Items), held), func(pod *corev1.Pod) error { return r.release(ctx, pod, podFinalizers()...) })
}

// abandon leaves a native job and its pods to the garbage collector. The pods go first, since the job's going may be the last event.
func (r *reconciler) abandon(ctx context.Context, key engine.Key, native *trainingapi.TFJob) error {
	keeps := native
	if native != nil && (kube.Deleting(native) || kube.Bears(native, api.FinalizerJob)) {
		keeps = nil
	}
	if err := r.releasePods(ctx, key, keeps, false, &engine.Result{}); err != nil || native == nil {
		return err
	}
	return r.release(ctx, native, api.FinalizerJob)
}
