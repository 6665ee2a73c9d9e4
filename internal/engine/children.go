package engine

import (
	"context"
	"reflect"

	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// childIndex finds a job's children, or those of one part of it, without a scan of their namespace.
const childIndex = "children"

// JobKey is the Watch.Keys of a job's children.
func JobKey(_ context.Context, obj client.Object) []Key {
	if job := kube.JobOf(obj); job != "" {
		return []Key{{Namespace: obj.GetNamespace(), Name: job}}
	}
	return nil
}

// ControllerKey is the Watch.Keys of the objects that one of this kind controls.
func ControllerKey(kind schema.GroupVersionKind) func(context.Context, client.Object) []Key {
	return func(_ context.Context, obj client.Object) []Key {
		if name := kube.ControllerName(obj, kind); name != "" {
			return []Key{{Namespace: obj.GetNamespace(), Name: name}}
		}
		return nil
	}
}

// Children returns the cached objects of a watched kind that are labelled as part of a job.
// They are the cache's own, where a List would copy a kilobyte for each pod.
func Children[T client.Object](env Env, job Key) []T {
	return indexed[T](env, job.String())
}

// ChildrenIn is Children for some parts of the job, as Watch.Part names them.
func ChildrenIn[T client.Object](env Env, job Key, parts []string) (objects []T) {
	for _, part := range parts {
		objects = append(objects, indexed[T](env, job.String()+"/"+part)...)
	}
	return objects
}

func indexed[T client.Object](env Env, value string) []T {
	items, _ := env.stores[reflect.TypeFor[T]()].ByIndex(childIndex, value) // every store has the index
	return typed[T](items)
}

// Cached returns all objects of a watched kind, in no order. They too are the cache's own.
func Cached[T client.Object](env Env) []T {
	return typed[T](env.stores[reflect.TypeFor[T]()].List())
}

func typed[T client.Object](items []any) []T {
	objects := make([]T, len(items))
	for i, item := range items {
		objects[i] = item.(T) //nolint:forcetypeassert // a store holds one kind
	}
	return objects
}

// indexChildren opens an informer's store to Children.
func (e *Engine) indexChildren(informer cache.Informer, subs []subscription) error {
	e.stores[reflect.TypeOf(subs[0].Object)] = informer.(toolscache.SharedIndexInformer).GetIndexer() //nolint:forcetypeassert // so is every informer of a cache for all namespaces
	return informer.AddIndexers(toolscache.Indexers{childIndex: func(item any) ([]string, error) {
		obj, ok := item.(client.Object)
		if !ok || kube.JobOf(obj) == "" {
			return nil, nil
		}
		values := []string{Key{Namespace: obj.GetNamespace(), Name: kube.JobOf(obj)}.String()}
		for _, sub := range subs {
			if sub.Part != nil {
				values = append(values, values[0]+"/"+sub.Part(obj))
			}
		}
		return values, nil
	}})
}
