package engine

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	confirmEvery = 200 * time.Millisecond
	// confirmTimeout outlasts a restart of the API server, during which the key could do nothing anyway.
	confirmTimeout = 10 * time.Minute
)

type unconfirmedKey struct{}

// unconfirmed holds the objects whose writes in one pass may have been stored although they failed, as when
// the reply is lost. A pass over a cache that lacks such a write would repeat it, or assign its capacity again.
type unconfirmed struct {
	mu      sync.Mutex
	objects []client.Object
}

// noteUnconfirmed notes a failed write, unless the API server has clearly refused it.
func (e *Engine) noteUnconfirmed(ctx context.Context, obj client.Object, err error) {
	d, inPass := ctx.Value(unconfirmedKey{}).(*unconfirmed)
	if !inPass || e.opts.DryRun || !e.caches(obj) || err == nil || refused(err) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.objects = append(d.objects, obj)
}

// refused goes by the API server's own word. Any other error, such as a reply that breaks off, leaves the outcome open.
func refused(err error) bool {
	var status apierrors.APIStatus
	return kube.Rejected(err) || meta.IsNoMatchError(err) || (errors.As(err, &status) && status.Status().Code/100 == 4)
}

// confirm has the tracker expect each object as the API server has it now. It reports whether it got all answers in time.
func (e *Engine) confirm(ctx context.Context, objects []client.Object) bool {
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	for _, obj := range objects {
		if wait.PollUntilContextCancel(ctx, confirmEvery, true, func(ctx context.Context) (bool, error) {
			err := e.expectAsStored(ctx, obj)
			return err == nil || (refused(err) && !kube.Transient(err)), nil
		}) != nil {
			return false
		}
	}
	return true
}

func (e *Engine) expectAsStored(ctx context.Context, obj client.Object) error {
	kind, err := e.live.GroupVersionKindFor(obj)
	if err != nil {
		return err
	}
	// Whoever watches a kind may list it, but not always get it.
	found, err := kube.ListMetadata(ctx, e.live, kind, client.InNamespace(obj.GetNamespace()), client.MatchingFields{metav1.ObjectNameField: obj.GetName()})
	if err != nil {
		return err
	}
	if len(found) == 0 {
		e.expectDeletion(ctx, obj)
		return nil
	}
	stored := kube.Copy(obj)
	stored.SetResourceVersion(found[0].ResourceVersion)
	stored.SetLabels(found[0].Labels)
	if e.caches(stored) {
		e.tracker.wrote(stored)
	}
	return nil
}

// expectDeletion is for an object that is gone from the API server, and perhaps from the cache as well.
func (e *Engine) expectDeletion(ctx context.Context, obj client.Object) {
	e.tracker.expectDeletion(obj.GetUID())
	if !cachedAlive(ctx, e.cached, obj) {
		e.tracker.forgetDeletion(obj.GetUID())
	}
}
