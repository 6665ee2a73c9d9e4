package director

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// Follow says which objects outside this API concern a reconciler.
type Follow struct {
	source engine.Source
	// controller is the label of those that concern every object of their namespace.
	controller string
	// inputs concern every object of their namespace, whoever made them.
	inputs bool
}

// Children follows the objects that the reconciler has made. Others of the resource are not even sent.
func Children(resource schema.GroupVersionResource) Follow {
	return Follow{source: engine.Source{Resource: resource, Selector: api.LabelController}}
}

// ChildrenOf follows the objects that any owner of a kind has made in the same namespace.
func ChildrenOf(owner api.Object, resource schema.GroupVersionResource) Follow {
	return Follow{source: Children(resource).source, controller: api.KindOf(owner).Controller}
}

// Inputs follows the objects that a label selector picks, on behalf of all in their namespace.
func Inputs(resource schema.GroupVersionResource, selector string) Follow {
	return Follow{source: engine.Source{Resource: resource, Selector: selector}, inputs: true}
}

// Pool follows all of a resource, whose objects concern everybody until they are claimed.
func Pool(resource schema.GroupVersionResource, namespace string) Follow {
	return Follow{source: engine.Source{Resource: resource, Namespace: namespace}}
}

func (f Follow) trigger(env engine.Env, kind api.Object) engine.Trigger {
	own := api.KindOf(kind).Controller
	all := func(ctx context.Context) []engine.Key { return keys(ctx, env, kind, "") }
	return engine.Trigger{Source: f.source, Started: all, Keys: func(ctx context.Context, obj client.Object) []engine.Key {
		if f.inputs {
			return keys(ctx, env, kind, obj.GetNamespace())
		}
		switch labels := obj.GetLabels(); labels[api.LabelController] {
		case "":
			return all(ctx)
		case f.controller:
			return keys(ctx, env, kind, obj.GetNamespace())
		case own:
			return []engine.Key{{Namespace: labels[api.LabelNamespace], Name: labels[api.LabelName]}}
		}
		return nil
	}}
}

// keys lists the cached objects of a kind.
func keys(ctx context.Context, env engine.Env, kind api.Object, namespace string) []engine.Key {
	objects, err := List(ctx, env.Client, kind, namespace)
	if err != nil && ctx.Err() == nil {
		env.Log.WarnContext(ctx, "could not queue work", "error", err)
	}
	found := make([]engine.Key, len(objects))
	for i, obj := range objects {
		found[i] = client.ObjectKeyFromObject(obj)
	}
	return found
}

// List returns a namespace's objects of one kind of this API, by name. From a cache they are shared, and must not be changed.
func List[T api.Object](ctx context.Context, reader client.Reader, kind T, namespace string) ([]T, error) {
	described := api.KindOf(kind)
	if err := reader.List(ctx, described.List, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list %s: %w", described.Resource, err)
	}
	var objects []T
	err := meta.EachListItem(described.List, func(item runtime.Object) error {
		objects = append(objects, item.(T)) //nolint:forcetypeassert // the list is of that kind
		return nil
	})
	slices.SortFunc(objects, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return objects, err
}
