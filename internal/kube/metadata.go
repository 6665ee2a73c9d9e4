package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const pageSize = 500

// EachPage lists a kind. Every page is a new copy of empty, so visit may keep its items.
func EachPage[List client.ObjectList](ctx context.Context, reader client.Reader, empty List, visit func(List), opts ...client.ListOption) error {
	for token := ""; ; {
		page, _ := empty.DeepCopyObject().(List)
		if err := reader.List(ctx, page, append([]client.ListOption{client.Limit(pageSize), client.Continue(token)}, opts...)...); err != nil {
			return err
		}
		visit(page)
		if token = page.GetContinue(); token == "" {
			return nil
		}
	}
}

// ListMetadata returns objects that know their kind, and none of a kind that is not served.
func ListMetadata(ctx context.Context, reader client.Reader, kind schema.GroupVersionKind, opts ...client.ListOption) ([]*metav1.PartialObjectMetadata, error) {
	var objects []*metav1.PartialObjectMetadata
	empty := &metav1.PartialObjectMetadataList{}
	empty.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := EachPage(ctx, reader, empty, func(page *metav1.PartialObjectMetadataList) {
		for _, obj := range Pointers(page.Items) {
			obj.SetGroupVersionKind(kind)
			objects = append(objects, obj)
		}
	}, opts...)
	if Absent(err) {
		return nil, nil
	}
	return objects, err
}
