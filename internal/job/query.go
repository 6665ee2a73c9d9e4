package job

import (
	"context"
	"fmt"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Query picks jobs. An empty field picks all.
type Query struct {
	Namespace, Name string
	Selector        labels.Selector
	// Brief lets a kind leave out or abridge the objects, other than pods, that it would read only to put them in the tree.
	Brief bool

	// shared holds what Share has read.
	shared *sync.Map
}

// Share has the kinds that answer one query read something once. None of them may change it.
func Share[T any](q Query, key string, read func() (T, error)) (T, error) {
	if q.shared == nil {
		return read()
	}
	once, _ := q.shared.LoadOrStore(key, sync.OnceValues(read))
	return once.(func() (T, error))() //nolint:forcetypeassert // a key has one type
}

// ListOptions selects the jobs themselves.
func (q Query) ListOptions() []client.ListOption {
	opts := []client.ListOption{client.InNamespace(q.Namespace)}
	if q.Name != "" {
		opts = append(opts, client.MatchingFields{"metadata.name": q.Name})
	}
	if q.Selector != nil {
		opts = append(opts, client.MatchingLabelsSelector{Selector: q.Selector})
	}
	return opts
}

// List reads some of the jobs' children.
func (q Query) List(ctx context.Context, reader client.Reader, list client.ObjectList, opts ...client.ListOption) error {
	return reader.List(ctx, list, append([]client.ListOption{client.InNamespace(q.Namespace)}, opts...)...)
}

// ListChildren fills the lists at the same time, with one request for each.
func (q Query) ListChildren(ctx context.Context, reader client.Reader, selector client.MatchingLabels, lists ...client.ObjectList) error {
	err := kube.All(lists, func(list client.ObjectList) error { return q.List(ctx, reader, list, selector) })
	if err != nil {
		return fmt.Errorf("list the jobs' children: %w", kube.Flatten(err)[0])
	}
	return nil
}

// ByJob groups children by their namespace and the label that names their job.
func ByJob[T metav1.Object](children []T, label string) map[client.ObjectKey][]T {
	jobs := map[client.ObjectKey][]T{}
	for _, child := range children {
		key := client.ObjectKey{Namespace: child.GetNamespace(), Name: child.GetLabels()[label]}
		jobs[key] = append(jobs[key], child)
	}
	return jobs
}
