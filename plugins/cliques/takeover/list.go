package takeover

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

const pageSize = 500

// eachPage lists a kind in all namespaces. Every page is a new copy of empty, so visit may keep its items.
func eachPage[List client.ObjectList](ctx context.Context, reader client.Reader, empty List, visit func(List)) error {
	for token := ""; ; {
		page, _ := empty.DeepCopyObject().(List)
		if err := reader.List(ctx, page, client.Limit(pageSize), client.Continue(token)); err != nil {
			return err
		}
		visit(page)
		if token = page.GetContinue(); token == "" {
			return nil
		}
	}
}

// listMetadata returns objects that know their kind, and none of a kind that is not served.
func listMetadata(ctx context.Context, c client.Client, kind schema.GroupVersionKind) ([]*metav1.PartialObjectMetadata, error) {
	var objects []*metav1.PartialObjectMetadata
	empty := &metav1.PartialObjectMetadataList{}
	empty.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := eachPage(ctx, c, empty, func(page *metav1.PartialObjectMetadataList) {
		for _, obj := range kube.Pointers(page.Items) {
			obj.SetGroupVersionKind(kind)
			objects = append(objects, obj)
		}
	})
	if meta.IsNoMatchError(err) || apierrors.IsNotFound(err) {
		return nil, nil
	}
	return objects, err
}

// getMetadata returns nil for an object that does not exist.
func getMetadata(ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, key client.ObjectKey) (*metav1.PartialObjectMetadata, error) {
	obj := &metav1.PartialObjectMetadata{}
	obj.SetGroupVersionKind(kind)
	if err := reader.Get(ctx, key, obj); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	obj.SetGroupVersionKind(kind)
	return obj, nil
}
