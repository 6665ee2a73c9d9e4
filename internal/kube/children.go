package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Refusal is a write to a child that failed.
type Refusal struct {
	Verb, Kind, Name string
	Err              error
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s %s %s: %v", r.Verb, r.Kind, r.Name, r.Err)
}

func (r *Refusal) Unwrap() error { return r.Err }

// Code names the action and the kind, as in ERR_CREATE_POD.
func (r *Refusal) Code() string {
	return strings.ToUpper("ERR_" + r.Verb + "_" + r.Kind)
}

// Refused wraps the error of a write to obj. It returns nil for nil.
func Refused(verb string, obj client.Object, err error) error {
	if err == nil {
		return nil
	}
	return &Refusal{Verb: verb, Kind: KindOf(obj), Name: obj.GetName(), Err: err}
}

// OwnedBy makes the owner references of a child.
func OwnedBy(owner metav1.Object, kind schema.GroupVersionKind) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(owner, kind)}
}

// ControllerName names an object's controller if that is of the kind, or returns "".
func ControllerName(obj metav1.Object, kind schema.GroupVersionKind) string {
	if ref := metav1.GetControllerOfNoCopy(obj); ref != nil && ref.Kind == kind.Kind && ref.APIVersion == kind.GroupVersion().String() {
		return ref.Name
	}
	return ""
}

// Copy returns a deep copy. Objects from the cache are shared, and must be copied before any change.
func Copy[T client.Object](obj T) T {
	return obj.DeepCopyObject().(T) //nolint:forcetypeassert // the contract of DeepCopyObject
}

// Delete removes exactly this object, not a successor of the same name.
func Delete(ctx context.Context, c client.Client, obj client.Object, opts ...client.DeleteOption) error {
	err := c.Delete(ctx, obj, append(opts, client.Preconditions{UID: ptr.To(obj.GetUID())}, client.PropagationPolicy(metav1.DeletePropagationBackground))...)
	// Only a conflict over the UID says that the object has gone.
	if apierrors.IsNotFound(err) || (apierrors.IsConflict(err) && strings.Contains(err.Error(), string(obj.GetUID()))) {
		return nil
	}
	return Refused("delete", obj, err)
}

// DeleteEach deletes those of the objects that are not being deleted already.
func DeleteEach[T client.Object](ctx context.Context, c client.Client, objects []T) error {
	return Each(objects, func(obj T) error {
		if Deleting(obj) {
			return nil
		}
		return Delete(ctx, c, obj)
	})
}

// TakeSurplus takes out of live, and returns in order, the children that are neither wanted nor paused.
func TakeSurplus[T client.Object](live map[string]T, wanted []T) []T {
	unwanted := maps.Clone(live)
	for _, want := range wanted {
		delete(unwanted, want.GetName())
	}
	var surplus []T
	for _, name := range slices.Sorted(maps.Keys(unwanted)) {
		if !Paused(live[name]) {
			surplus = append(surplus, live[name])
			delete(live, name)
		}
	}
	return surplus
}

// Same is the API's equality, by which 1Gi is 1024Mi and an empty list is none.
// Most values that it is asked about are identical, which is much quicker to see.
func Same[T any](a, b T) bool {
	return reflect.DeepEqual(a, b) || equality.Semantic.DeepEqual(a, b)
}

// Converge makes one kind of an owner's children match the wanted ones: it
// deletes the surplus, creates the missing, and patches those that update changes.
// Afterwards live, which is keyed by name, holds the results. Paused children are left as they are.
func Converge[T client.Object](ctx context.Context, c client.Client, live map[string]T, wanted []T, update func(live, wanted T)) error {
	surplus := TakeSurplus(live, wanted)
	var missing []T
	var changes []change[T]
	for _, want := range wanted {
		have, ok := live[want.GetName()]
		if !ok {
			missing = append(missing, want)
			continue
		}
		if Paused(have) || Deleting(have) {
			continue
		}
		changed := Copy(have)
		update(changed, want)
		if !Same(have, changed) {
			changes = append(changes, change[T]{have, changed})
		}
	}

	var mu sync.Mutex
	store := func(verb string, obj T, err error) error {
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			live[obj.GetName()] = obj
		}
		return Refused(verb, obj, err)
	}
	return errors.Join(
		DeleteEach(ctx, c, surplus),
		Each(missing, func(obj T) error { return store("create", obj, nameTaken(c.Create(ctx, obj))) }),
		Each(changes, func(ch change[T]) error {
			return store("update", ch.to, client.IgnoreNotFound(c.Patch(ctx, ch.to, client.MergeFrom(ch.from))))
		}),
	)
}

type change[T client.Object] struct{ from, to T }

func nameTaken(err error) error {
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("%w and does not belong to this job; delete it, or give the job another name", err)
	}
	return err
}
