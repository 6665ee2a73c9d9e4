package kube

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
)

// KindOf names an object's kind, which a typed one often does not carry.
func KindOf(obj client.Object) string {
	return cmp.Or(obj.GetObjectKind().GroupVersionKind().Kind, reflect.TypeOf(obj).Elem().Name())
}

// Ref names an object that knows its kind as kubectl does: deployment.apps/web.
func Ref(obj client.Object) string {
	return strings.ToLower(obj.GetObjectKind().GroupVersionKind().GroupKind().String()) + "/" + obj.GetName()
}

// Manifest turns a typed object into what a person would write: with its kind, and without a status.
func Manifest(obj client.Object, scheme *runtime.Scheme) (*unstructured.Unstructured, error) {
	gvk, err := apiutil.GVKForObject(obj, scheme)
	if err != nil {
		return nil, err
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(obj)
	if err != nil {
		return nil, fmt.Errorf("encode %s %s: %w", gvk.Kind, obj.GetName(), err)
	}
	delete(fields, "status")
	if spec, ok := fields["spec"].(map[string]any); ok && len(spec) == 0 {
		delete(fields, "spec")
	}
	manifest := &unstructured.Unstructured{Object: fields}
	manifest.SetGroupVersionKind(gvk)
	return manifest, nil
}

// Stored reads the object that a manifest names, and returns nil if there is none.
func Stored(ctx context.Context, reader client.Reader, manifest *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(manifest.GroupVersionKind())
	if err := reader.Get(ctx, client.ObjectKeyFromObject(manifest), stored); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return stored, nil
}
