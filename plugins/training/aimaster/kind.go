package aimaster

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/training"
	"github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// Kind is AIMaster's TFJob as a kind of job. It has the fields of Kubeflow's, which is its one part.
func Kind() workload.Kind {
	kind := training.Kind(trainingapi.TensorFlow())
	kind.Parts = []schema.GroupResource{{Group: kind.Group, Resource: kind.Resource}}
	kind.GroupVersionKind = api.GroupVersion().WithKind(api.Kind)
	kind.Names = append([]string{"aimaster"}, kind.Names...)
	return kind
}
