package install

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// annotationFinalizers lists, on a CRD, the finalizers that only our controllers would take off its objects.
const annotationFinalizers = "grove.io/finalizers"

// liftFinalizers lets a deleted CRD's objects go although the agent has gone first. Other people's finalizers stay.
func liftFinalizers(ctx context.Context, c client.Client, crd *unstructured.Unstructured) error {
	own := strings.Fields(crd.GetAnnotations()[annotationFinalizers])
	if len(own) == 0 {
		return nil
	}
	var objects metav1.PartialObjectMetadataList
	mapping, err := c.RESTMapper().RESTMapping(definedKind(crd))
	if err == nil {
		objects.SetGroupVersionKind(mapping.GroupVersionKind)
		err = c.List(ctx, &objects)
	}
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return fmt.Errorf("list %s: %w", crd.GetName(), err)
	}
	return kube.Each(kube.Pointers(objects.Items), func(held *metav1.PartialObjectMetadata) error {
		held.SetGroupVersionKind(mapping.GroupVersionKind)
		freed := held.DeepCopy()
		freed.Finalizers = slices.DeleteFunc(freed.Finalizers, func(name string) bool { return slices.Contains(own, name) })
		if len(freed.Finalizers) == len(held.Finalizers) {
			return nil
		}
		err := c.Patch(ctx, freed, client.MergeFromWithOptions(held, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(err) {
			// The caller comes round again.
			return nil
		}
		return kube.Refused("release", held, client.IgnoreNotFound(err))
	})
}
