package cliques

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// watchesBindings is false if the cluster lacked the kind when the engine started.
// Sets that have constraints then ask the server, and look again from time to time.
func (r *reconciler) watchesBindings() bool {
	return r.env.Watches(&topologyapi.ClusterTopologyBinding{})
}

func (r *reconciler) observeTopology(ctx context.Context, set *api.PodCliqueSet) (plan.Topology, error) {
	switch {
	case set.TopologyName() == "":
		return plan.Topology{Served: r.watchesBindings()}, nil
	case r.watchesBindings():
		return ReadTopology(ctx, r.env.Client, set.TopologyName())
	default:
		return ReadTopology(ctx, r.env.Live, set.TopologyName())
	}
}

// ReadTopology looks a binding up. Neither its absence nor that of its kind is an error.
func ReadTopology(ctx context.Context, reader client.Reader, name string) (plan.Topology, error) {
	binding := &topologyapi.ClusterTopologyBinding{}
	switch err := reader.Get(ctx, client.ObjectKey{Name: name}, binding); {
	case err == nil:
		return plan.Topology{Served: true, Binding: binding}, nil
	case meta.IsNoMatchError(err):
		return plan.Topology{}, nil
	case apierrors.IsNotFound(err):
		return plan.Topology{Served: true}, nil
	default:
		return plan.Topology{}, fmt.Errorf("read ClusterTopologyBinding %s: %w", name, err)
	}
}

// boundTo names the sets whose constraints go by a binding.
func (r *reconciler) boundTo(ctx context.Context, binding client.Object) []engine.Key {
	var sets api.PodCliqueSetList
	if err := r.env.Client.List(ctx, &sets); err != nil {
		// A cache fails only as it stops.
		return nil
	}
	var keys []engine.Key
	for _, set := range kube.Pointers(sets.Items) {
		if set.TopologyName() == binding.GetName() {
			keys = append(keys, client.ObjectKeyFromObject(set))
		}
	}
	return keys
}
