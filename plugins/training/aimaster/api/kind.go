package api

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-grove/grove/internal/workload"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// JobKind is AIMaster's TFJob as a kind of job. It has the fields of Kubeflow's, which is its one part.
func JobKind() workload.Kind {
	kind := trainingapi.TensorFlow().JobKind()
	kind.Parts = []schema.GroupResource{{Group: kind.Group, Resource: kind.Resource}}
	kind.GroupVersionKind = GroupVersion().WithKind(Kind)
	kind.Names = append([]string{"aimaster"}, kind.Names...)
	return kind
}
