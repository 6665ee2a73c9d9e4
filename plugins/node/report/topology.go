package report

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
	"github.com/kubectl-grove/grove/plugins/node/numa"
	"github.com/kubectl-grove/grove/plugins/node/state"
	"github.com/kubectl-grove/grove/plugins/node/watcher"
)

// Topology keeps the node's NodeResourceTopology as the informer has it.
type Topology struct {
	options  state.Options
	informer *state.Informer
	stored   watcher.Watch[topology.NodeResourceTopology]
	built    atomic.Pointer[topology.NodeResourceTopology]
	due      watcher.Signal
}

// NewTopology registers a reporter with the informer, which was made with these options.
func NewTopology(o state.Options, informer *state.Informer) (*Topology, error) {
	r := &Topology{options: o, informer: informer, due: watcher.NewSignal()}
	r.stored = watcher.Watch[topology.NodeResourceTopology]{
		Cluster: o.Cluster, Resource: topology.GroupVersion().WithResource(topology.Resource), Name: o.NodeName,
		Changed: func(_, _ *topology.NodeResourceTopology) { r.due.Send() },
	}
	return r, informer.OnTopology("topology reporter", func(_ context.Context, built *topology.NodeResourceTopology, _ state.Snapshot) {
		r.built.Store(built)
		r.due.Send()
	})
}

// Run reports until ctx ends.
func (r *Topology) Run(ctx context.Context) {
	var watching sync.WaitGroup
	defer watching.Wait()
	watching.Go(func() { r.stored.Run(ctx) })
	whenDue(ctx, r.options.Clock, r.due, time.Second, func(limited context.Context) error {
		err := r.write(limited)
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			// The watch is behind, and will call for another try when it has caught up.
			return nil
		}
		r.options.Faults.Record(ctx, "write the NodeResourceTopology", err)
		return err
	})
}

func (r *Topology) write(ctx context.Context) error {
	built, node, stored := r.built.Load(), r.informer.Node(), r.stored.Get("", r.options.NodeName)
	if built == nil || node == nil || (stored != nil && (kube.Paused(stored) || kube.Deleting(stored))) {
		return nil
	}
	wanted := built.DeepCopy()
	if stored == nil {
		wanted.OwnerReferences = ownedBy(node)
	} else if wanted = numa.Overlay(stored, built); equality.Semantic.DeepEqual(wanted, stored) {
		return nil
	}
	obj, err := encode(wanted)
	if err != nil {
		return err
	}
	resource := r.options.Client.Resource(r.stored.Resource)
	if stored == nil {
		_, err = resource.Create(ctx, obj, metav1.CreateOptions{})
	} else {
		_, err = resource.Update(ctx, obj, metav1.UpdateOptions{})
	}
	if err == nil {
		r.options.Log.DebugContext(ctx, "wrote the NodeResourceTopology")
	}
	return err
}
