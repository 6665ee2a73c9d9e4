package state

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
	"github.com/kubectl-grove/grove/plugins/node/cgroup"
	"github.com/kubectl-grove/grove/plugins/node/watcher"
)

// Callback is told of a change. Those of one type run one after another, in the order in which they were
// registered, and the types run side by side. Changes that come meanwhile lead to one further call, with
// the state as it is by then. One that is registered late hears only of later changes.
//
// The arguments are shared, and must not be changed.
type Callback[T any] func(ctx context.Context, value T, snapshot Snapshot)

// Snapshot is what runs on the node at the time of a callback.
type Snapshot struct {
	Pods             []Pod
	HostApplications []api.HostApplication
	// Cgroups finds a host application's directory.
	Cgroups cgroup.Layout
}

// ErrNameTaken means that a callback of the same type has the name.
var ErrNameTaken = errors.New("a callback of that type has the name")

// OnNodeSLO calls back with the merged spec when a NodeSLO appears or its spec changes, and with the defaults when it goes.
func (i *Informer) OnNodeSLO(name string, callback Callback[api.NodeSLOSpec]) error {
	return i.onSLO.register(name, callback)
}

// OnPods calls back after every list from the kubelet, changed or not.
func (i *Informer) OnPods(name string, callback func(context.Context, Snapshot)) error {
	return i.onPods.register(name, func(ctx context.Context, _ struct{}, s Snapshot) { callback(ctx, s) })
}

// OnTopology calls back when the topology changes.
func (i *Informer) OnTopology(name string, callback Callback[*topology.NodeResourceTopology]) error {
	return i.onTopology.register(name, callback)
}

// OnNodeMetadata calls back when the Node appears, and when its labels or annotations change.
func (i *Informer) OnNodeMetadata(name string, callback Callback[*corev1.Node]) error {
	return i.onMetadata.register(name, callback)
}

func (i *Informer) startCallbacks(ctx context.Context, running *sync.WaitGroup) {
	running.Go(func() {
		i.onSLO.deliver(ctx, i, func() (api.NodeSLOSpec, bool) { return i.sloSpec().WithDefaults(), true })
	})
	running.Go(func() {
		i.onPods.deliver(ctx, i, func() (struct{}, bool) { return struct{}{}, true })
	})
	running.Go(func() {
		i.onTopology.deliver(ctx, i, func() (*topology.NodeResourceTopology, bool) { t := i.Topology(); return t, t != nil })
	})
	running.Go(func() {
		i.onMetadata.deliver(ctx, i, func() (*corev1.Node, bool) { node := i.Node(); return node, node != nil })
	})
}

func (i *Informer) sloSpec() api.NodeSLOSpec {
	if slo := i.slo.Get("", i.options.NodeName); slo != nil {
		return slo.Spec
	}
	return api.NodeSLOSpec{}
}

// snapshot copies no pod: that would double the agent's memory every ten seconds.
func (i *Informer) snapshot() Snapshot {
	i.mu.RLock()
	defer i.mu.RUnlock()
	return Snapshot{Pods: i.pods, HostApplications: i.sloSpec().HostApplications, Cgroups: i.layout}
}

// topic is the callbacks of one type.
type topic[T any] struct {
	due watcher.Signal

	mu          sync.Mutex
	subscribers []subscriber[T]
}

type subscriber[T any] struct {
	name     string
	callback Callback[T]
}

func (t *topic[T]) register(name string, callback Callback[T]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.ContainsFunc(t.subscribers, func(s subscriber[T]) bool { return s.name == name }) {
		return fmt.Errorf("register %q: %w", name, ErrNameTaken)
	}
	t.subscribers = append(t.subscribers, subscriber[T]{name, callback})
	return nil
}

func (t *topic[T]) deliver(ctx context.Context, i *Informer, current func() (value T, exists bool)) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.due:
		}
		value, exists := current()
		if !exists {
			continue
		}
		t.mu.Lock()
		subscribers := t.subscribers
		t.mu.Unlock()
		snapshot := i.snapshot()
		for _, s := range subscribers {
			func() {
				defer func() {
					if cause := recover(); cause != nil {
						i.options.Log.ErrorContext(ctx, "bug in the callback "+s.name, "panic", fmt.Sprint(cause), "stack", string(debug.Stack()))
					}
				}()
				s.callback(ctx, value, snapshot)
			}()
		}
	}
}
