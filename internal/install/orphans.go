package install

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// removeOrphans deletes the jobs' children whose owners went with these CRDs. The garbage collector
// learns of a kind up to half a minute late, and never collects for one that is gone by then.
func removeOrphans(ctx context.Context, c client.Client, removed []*unstructured.Unstructured) error {
	gone := map[schema.GroupKind]bool{}
	for _, obj := range removed {
		if obj.GetKind() == kindCRD {
			gone[definedKind(obj)] = true
		}
	}
	if len(gone) == 0 {
		return nil
	}
	for _, kind := range []schema.GroupVersionKind{
		corev1.SchemeGroupVersion.WithKind("Pod"),
		corev1.SchemeGroupVersion.WithKind("Service"),
		rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
		rbacv1.SchemeGroupVersion.WithKind("Role"),
	} {
		var children metav1.PartialObjectMetadataList
		children.SetGroupVersionKind(kind)
		if err := c.List(ctx, &children, client.MatchingLabels{kube.LabelManagedBy: kube.ManagedBy}); err != nil {
			return fmt.Errorf("list what the jobs left: %w", err)
		}
		orphans := slices.DeleteFunc(kube.Pointers(children.Items), func(child *metav1.PartialObjectMetadata) bool {
			owner := metav1.GetControllerOf(child)
			return owner == nil || kube.Deleting(child) || !gone[schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()]
		})
		if err := kube.Each(orphans, func(orphan *metav1.PartialObjectMetadata) error {
			orphan.SetGroupVersionKind(kind)
			return kube.Delete(ctx, c, orphan)
		}); err != nil {
			return err
		}
	}
	return nil
}

func definedKind(crd *unstructured.Unstructured) schema.GroupKind {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	return schema.GroupKind{Group: group, Kind: kind}
}
