package engine

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// sharedIndex is jobIndex under keys of our own making.
const sharedIndex = "shared"

// Shared lists the objects of a kind: all if job is zero, and else that job's children. From
// Env.Client it returns the cache's very objects, where a List would copy a kilobyte for each pod.
// Any other reader fills the list, which must be of the same kind.
func Shared[T client.Object](ctx context.Context, reader client.Reader, list client.ObjectList, job Key) ([]T, error) {
	var store toolscache.Indexer
	if c, ok := reader.(trackedClient); ok {
		store = c.engine.stores[reflect.TypeFor[T]()]
	}
	switch {
	case store == nil:
		var opts []client.ListOption
		if job != (Key{}) {
			opts = ChildrenOf(job)
		}
		if err := reader.List(ctx, list, opts...); err != nil {
			return nil, err
		}
		items, err := meta.ExtractList(list)
		return typed[T, runtime.Object](items), err
	case job == Key{}:
		return typed[T](store.List()), nil
	default:
		items, err := store.ByIndex(sharedIndex, job.String())
		return typed[T](items), err
	}
}

func typed[T, Item any](items []Item) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = any(item).(T) //nolint:forcetypeassert // a store or a list holds one kind
	}
	return objects
}

// share opens an informer's store to Shared.
func (e *Engine) share(kind client.Object, informer cache.Informer) error {
	indexed, ok := informer.(toolscache.SharedIndexInformer)
	if !ok {
		return nil
	}
	e.stores[reflect.TypeOf(kind)] = indexed.GetIndexer()
	return informer.AddIndexers(toolscache.Indexers{sharedIndex: func(item any) ([]string, error) {
		if obj, ok := item.(client.Object); ok && kube.JobOf(obj) != "" {
			return []string{Key{Namespace: obj.GetNamespace(), Name: kube.JobOf(obj)}.String()}, nil
		}
		return nil, nil
	}})
}
