// Package director holds what the OpenStack reconcilers share: the course of a
// pass, children, watches and the administrator's settings.
package director

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// Reconciler is the behaviour of one kind.
type Reconciler[T api.Object] struct {
	// Kind is an empty object.
	Kind T
	// Sync is given a copy of a valid object, whose status it fills in. The zero Verdict leaves the status as it was.
	Sync func(context.Context, *Pass, T) (Verdict, error)
	// Rest, if set, takes the place of Sync while the spec is invalid, and ends what must not outlast a run.
	Rest func(context.Context, *Pass, T) error
	// Finalize undoes what garbage collection cannot. Finalizer is lifted once it returns the zero Verdict.
	Finalize  func(context.Context, *Pass, T) (Verdict, error)
	Finalizer string
	// Reads lists other kinds of this API. A change to one queues all objects of its namespace, which are few.
	Reads []api.Object
	// Follows lists the resources outside this API that it reads.
	Follows []Follow
}

// Controller has one worker, so that two objects which want the same role, port or machine are judged one after the other.
func (r Reconciler[T]) Controller(env engine.Env) engine.Controller {
	kind := api.KindOf(r.Kind)
	neighbours := func(ctx context.Context, obj client.Object) []engine.Key {
		return keys(ctx, env, r.Kind, obj.GetNamespace())
	}
	controller := engine.Controller{
		Name: strings.ToLower(kind.Kind), Workers: 1,
		Watches:   []engine.Watch{{Object: r.Kind, Keys: engine.OwnKey}, {Object: r.Kind, Keys: neighbours, Changed: engine.SpecChanged}},
		Reconcile: func(ctx context.Context, key engine.Key) (engine.Result, error) { return r.reconcile(ctx, env, key) },
	}
	controller.Watches = append(controller.Watches, holdChanges(neighbours))
	for _, other := range r.Reads {
		controller.Watches = append(controller.Watches, engine.Watch{Object: other, Keys: neighbours})
	}
	for _, follow := range r.Follows {
		controller.Triggers = append(controller.Triggers, follow.trigger(env, r.Kind))
	}
	return controller
}

func (r Reconciler[T]) reconcile(ctx context.Context, env engine.Env, key engine.Key) (engine.Result, error) {
	stored := kube.Copy(r.Kind)
	if err := env.Client.Get(ctx, key, stored); err != nil {
		return engine.Result{}, client.IgnoreNotFound(err)
	}
	// A run for one job is none of ours.
	if !env.Scope.Covers(key.Namespace, "") || kube.Paused(stored) {
		return engine.Result{}, nil
	}
	obj := kube.Copy(stored)
	p := &Pass{Env: env, Settings: env.Options, Owner: obj}
	verdict, err := r.run(ctx, p, obj)
	name := fmt.Sprintf("%s %s", api.KindOf(obj).Kind, key)
	if err != nil {
		var known bool
		if verdict, known = verdictOf(err); !known {
			return engine.Result{}, fmt.Errorf("%s: %w", name, err)
		}
	}
	if verdict == (Verdict{}) {
		return engine.Result{}, nil
	}

	result := engine.Result{RequeueAfter: verdict.Retry}
	if soon := time.Duration(p.soon.Load()); soon > 0 {
		result.RequeueWithin(soon)
		result.InFlight = true
	}
	if !verdict.State.Ready() {
		result.Unfinished = []string{fmt.Sprintf("%s is in state %s: %s", name, verdict.State, verdict.Message)}
	}
	return result, record(ctx, env, stored, obj, verdict)
}

func (r Reconciler[T]) run(ctx context.Context, p *Pass, obj T) (Verdict, error) {
	switch {
	case kube.Deleting(obj):
		return r.finish(ctx, p, obj)
	case !p.Settings.Allows(obj.GetNamespace()):
		return In(api.Error, "NamespaceNotAllowed", "an administrator must first add namespace %s to the option %s, with kubectl grove install --set",
			obj.GetNamespace(), OptionNamespaces), nil
	}
	if rests, err := held(ctx, p.Client, obj); rests || err != nil {
		return Verdict{}, err
	}
	if errs := api.Validate(obj); len(errs) > 0 {
		var err error
		if r.Rest != nil {
			err = r.Rest(ctx, p, obj)
		}
		return In(api.Error, "InvalidSpec", "%v", kube.FirstErrors(errs)), err
	}
	if r.Finalizer != "" {
		if err := p.editOwner(ctx, func(owner client.Object) { controllerutil.AddFinalizer(owner, r.Finalizer) }); err != nil {
			return Verdict{}, err
		}
	}
	return r.Sync(ctx, p, obj)
}

// finish needs no consent, since it only takes away what was made for this object.
func (r Reconciler[T]) finish(ctx context.Context, p *Pass, obj T) (Verdict, error) {
	if !controllerutil.ContainsFinalizer(obj, r.Finalizer) {
		return Verdict{}, nil
	}
	if r.Finalize != nil {
		if verdict, err := r.Finalize(ctx, p, obj); err != nil || verdict != (Verdict{}) {
			return verdict, err
		}
	}
	return Verdict{}, client.IgnoreNotFound(p.editOwner(ctx, func(owner client.Object) { controllerutil.RemoveFinalizer(owner, r.Finalizer) }))
}

// record writes the status if it has changed, and then an event if the object has become ready or has failed.
func record(ctx context.Context, env engine.Env, stored, obj api.Object, verdict Verdict) error {
	message := kube.Shorten(verdict.Message)
	obj.Progress().ObservedGeneration = stored.GetGeneration()
	obj.Progress().Enter(verdict.State, verdict.Reason, message, env.Clock.Now())
	status := obj.ShowState(verdict.State, message)
	was := stored.Progress().Current()
	if equality.Semantic.DeepEqual(kube.Copy(stored).ShowState(was.Type, was.Message), status) {
		return nil
	}
	if err := kube.WriteStatus(ctx, env.Client, obj, status); err != nil {
		return err
	}
	switch {
	case verdict.State.Failed() && (was.Type != verdict.State || was.Reason != verdict.Reason):
		env.Events.Record(ctx, obj, corev1.EventTypeWarning, verdict.Reason, message)
	case verdict.State.Ready() && was.Type != verdict.State:
		env.Events.Record(ctx, obj, corev1.EventTypeNormal, verdict.Reason, message)
	}
	return nil
}

// Gather joins the errors of steps that do not depend on each other. A stale read comes alone, since the pass is about to be repeated.
func Gather(errs ...error) error {
	for _, err := range errs {
		if apierrors.IsConflict(err) {
			return err
		}
	}
	return errors.Join(errs...)
}
