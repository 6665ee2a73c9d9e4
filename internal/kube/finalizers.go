package kube

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Bears reports whether an object has any of the finalizers.
func Bears(obj client.Object, finalizers ...string) bool {
	return slices.ContainsFunc(obj.GetFinalizers(), func(name string) bool { return slices.Contains(finalizers, name) })
}

// Lift takes these finalizers off an object, and reports whether that changed it. It leaves obj, which may be the
// cache's, as it is. An object that has changed since it was read is a conflict, since the whole list is sent.
func Lift(ctx context.Context, c client.Client, obj client.Object, finalizers ...string) (bool, error) {
	if !Bears(obj, finalizers...) {
		return false, nil
	}
	freed := Copy(obj)
	freed.SetFinalizers(slices.DeleteFunc(freed.GetFinalizers(), func(name string) bool { return slices.Contains(finalizers, name) }))
	err := c.Patch(ctx, freed, client.MergeFromWithOptions(obj, client.MergeFromWithOptimisticLock{}))
	return err == nil, Refused("release", obj, client.IgnoreNotFound(err))
}
