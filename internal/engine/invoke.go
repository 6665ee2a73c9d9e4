package engine

import (
	"context"
	"path"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Invoke puts to a subresource that is an action, such as a virtual machine's start. The
// resource is given since another group than the object's may serve it. A dry run only reports it.
type Invoke func(ctx context.Context, obj client.Object, resource schema.GroupVersionResource, subresource string) error

func (e *Engine) invoker(server rest.Interface) Invoke {
	return func(ctx context.Context, obj client.Object, resource schema.GroupVersionResource, subresource string) error {
		if !e.opts.DryRun {
			err := server.Put().AbsPath(path.Join("/apis", resource.Group, resource.Version)).
				Namespace(obj.GetNamespace()).Resource(resource.Resource).Name(obj.GetName()).SubResource(subresource).
				SetHeader("Content-Type", "application/json").Body([]byte("{}")).Do(ctx).Error()
			if err != nil {
				return err
			}
		}
		e.report(ctx, obj, subresource)
		return nil
	}
}
