package queue

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/queue/api"
)

// In a burst every queue's counts change all the time. These leave the agent's CPU and requests to admission.
const (
	statusPassesPerSecond, statusPassBurst  = 1, 10
	statusWritesPerSecond, statusWriteBurst = 10, 100
)

// statusWriter keeps the statuses and finalizers of all queues. Since they borrow from each other, it has one key.
type statusWriter struct {
	env            engine.Env
	passes, writes *rate.Limiter
	notBefore      time.Time

	mu sync.Mutex
	// gangs has those that are in a queue, which spares a pass the listing of all.
	gangs map[types.UID]*gangapi.PodGang
}

func statusController(env engine.Env) engine.Controller {
	s := &statusWriter{
		env: env, gangs: map[types.UID]*gangapi.PodGang{},
		passes: rate.NewLimiter(statusPassesPerSecond, statusPassBurst), writes: rate.NewLimiter(statusWritesPerSecond, statusWriteBurst),
	}
	all := func(context.Context, client.Object) []engine.Key { return []engine.Key{{}} }
	watches := []engine.Watch{{
		Object: &gangapi.PodGang{}, Observe: s.observe,
		Changed: engine.Compare(func(before, after *gangapi.PodGang) bool { return !kube.Same(before.Status.Queue, after.Status.Queue) }),
		Keys: func(ctx context.Context, obj client.Object) []engine.Key {
			if gang, ok := obj.(*gangapi.PodGang); ok && gang.Status.Queue == nil {
				return nil
			}
			return all(ctx, obj)
		},
	}}
	for _, kind := range []client.Object{&api.ClusterQueue{}, &api.LocalQueue{}, &api.Cohort{}, &api.ResourceFlavor{}, &api.Topology{}} {
		watches = append(watches, engine.Watch{Object: kind, Keys: all})
	}
	return engine.Controller{Name: "queue-status", Workers: 1, Watches: watches, Reconcile: s.reconcile}
}

func (s *statusWriter) observe(obj client.Object, deleted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if gang, ok := obj.(*gangapi.PodGang); ok && !deleted && gang.Status.Queue != nil {
		s.gangs[gang.UID] = gang
	} else {
		delete(s.gangs, obj.GetUID())
	}
}

func (s *statusWriter) count() *tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := newTally()
	for _, gang := range s.gangs {
		t.add(gang)
	}
	return t
}

func (s *statusWriter) reconcile(ctx context.Context, _ engine.Key) (engine.Result, error) {
	now := s.env.Clock.Now()
	// An on-demand run would end during the pause.
	if now.Before(s.notBefore) && !s.env.OnDemand {
		return engine.Result{RequeueAfter: s.notBefore.Sub(now)}, nil
	}
	objects, err := readQuota(ctx, s.env.Client)
	var locals api.LocalQueueList
	if err := errors.Join(err, s.env.Client.List(ctx, &locals)); err != nil {
		return engine.Result{}, err
	}
	counted := s.count()
	finalizers := planFinalizers(objects, counted, !s.env.OnDemand)
	statuses := planStatuses(objects, kube.Pointers(locals.Items), counted, now)
	// Finalizers go first, so that a queue that shows as active has one.
	err = errors.Join(
		kube.All(finalizers, func(change finalizerChange) error { return change.apply(ctx, s.env.Client) }),
		kube.All(statuses, func(change statusChange) error { return change.apply(ctx, s.env.Client) }),
	)
	now = s.env.Clock.Now()
	written := min(len(finalizers)+len(statuses), statusWriteBurst)
	s.notBefore = now.Add(max(s.passes.ReserveN(now, 1).DelayFrom(now), s.writes.ReserveN(now, written).DelayFrom(now)))
	return engine.Result{}, err
}

// statusChange holds the fields of a status that are this controller's, each of which it writes whole.
type statusChange struct {
	object client.Object
	fields map[string]any
}

// apply merges, and takes no lock, because the usage controller writes other fields of the same status.
func (c statusChange) apply(ctx context.Context, writer client.Client) error {
	err := writer.Status().Patch(ctx, kube.Copy(c.object), kube.MergePatch{"status": c.fields})
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("write the status of %s %s: %w", kube.KindOf(c.object), c.object.GetName(), err)
	}
	return nil
}
