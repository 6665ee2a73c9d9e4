package workload

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// Topology is the ClusterTopologyBinding by which a job is packed, as far as the cluster has it.
type Topology struct {
	// Name is the one that the job gives, or else that of the cluster's only binding.
	Name string
	// Served says that the cluster has the kind.
	Served bool
	// Binding is nil if there is none to go by.
	Binding *topologyapi.ClusterTopologyBinding
	// NameField is where a job of this kind names its topology. It is set if the job must, and does not.
	NameField string
}

// ReadTopology looks a binding up. Neither its absence nor that of its kind is an error.
func ReadTopology(ctx context.Context, reader client.Reader, name string) (Topology, error) {
	binding := &topologyapi.ClusterTopologyBinding{}
	switch err := reader.Get(ctx, client.ObjectKey{Name: name}, binding); {
	case err == nil:
		return Topology{Name: name, Served: true, Binding: binding}, nil
	case meta.IsNoMatchError(err):
		return Topology{Name: name}, nil
	case apierrors.IsNotFound(err):
		return Topology{Name: name, Served: true}, nil
	default:
		return Topology{}, fmt.Errorf("read ClusterTopologyBinding %s: %w", name, err)
	}
}

// ReadAnnotatedTopology looks up the binding that a job's annotation names, or else the cluster's only one.
func ReadAnnotatedTopology(ctx context.Context, reader client.Reader, job client.Object) (Topology, error) {
	if name := job.GetAnnotations()[gangapi.AnnotationTopologyName]; name != "" {
		return ReadTopology(ctx, reader, name)
	}
	var list topologyapi.ClusterTopologyBindingList
	switch err := reader.List(ctx, &list); {
	case kube.Absent(err):
		return Topology{}, nil
	case err != nil:
		return Topology{}, fmt.Errorf("list ClusterTopologyBindings: %w", err)
	case len(list.Items) == 0:
		return Topology{Served: true}, nil
	case len(list.Items) == 1:
		return Topology{Name: list.Items[0].Name, Served: true, Binding: &list.Items[0]}, nil
	default:
		return Topology{Served: true, NameField: "the annotation " + gangapi.AnnotationTopologyName}, nil
	}
}

// Key is a level's node label, or "" if that is not known.
func (t Topology) Key(level string) string {
	if t.Binding == nil {
		return ""
	}
	return t.Binding.Key(level)
}

// Explain says why the levels have no node label, and what would give them one.
func (t Topology) Explain(levels ...string) (cause, remedy string) {
	switch {
	case t.NameField != "":
		return "the job does not name its topology", "set " + t.NameField + " to one from kubectl grove topology list"
	case !t.Served:
		return "the ClusterTopologyBinding CRD is not installed", "run kubectl grove install --enable topology"
	case t.Name == "":
		return "the cluster has no topology", "run kubectl grove topology create default --detect"
	case t.Binding == nil:
		return "ClusterTopologyBinding " + t.Name + " does not exist", "run kubectl grove topology create " + t.Name + " --detect"
	default:
		return fmt.Sprintf("ClusterTopologyBinding %s has no level %s, only %s", t.Name, strings.Join(levels, ", "), strings.Join(t.Binding.Domains(), ", ")),
			"choose one of those, or add the level with kubectl edit clustertopologybinding " + t.Name
	}
}
