package backend

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// strict makes a CRD that is too old refuse a field, rather than drop it and with it a guarantee.
const strict = client.FieldValidation(metav1.FieldValidationStrict)

var (
	errNotServed = errors.New("the cluster does not serve the kind")
	errNoObject  = errors.New("no such object")
)

// read fetches an object of a kind that may come and go, and is therefore not watched.
// It lists, since a get answers NotFound for a missing object and a removed CRD alike.
func read(ctx context.Context, live client.Reader, kind schema.GroupVersionKind, namespace, name string) (*unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(kind)
	err := live.List(ctx, &list, client.InNamespace(namespace), client.MatchingFields{metav1.ObjectNameField: name})
	switch {
	case kube.Absent(err):
		return nil, errNotServed
	case err != nil:
		return nil, fmt.Errorf("read %s %s: %w", kind.GroupKind(), name, err)
	case len(list.Items) == 0:
		return nil, errNoObject
	}
	return &list.Items[0], nil
}
