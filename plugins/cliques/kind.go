package cliques

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// Kind is PodCliqueSet as a kind of job.
func Kind() workload.Kind {
	return workload.Kind{
		GroupVersionKind: api.GroupVersion().WithKind(api.KindSet),
		Resource:         "podcliquesets",
		Names:            []string{"podcliqueset", "podcliquesets", "pcs"},
		SuspendField:     []string{"spec", "suspend"},
		Parts: []schema.GroupResource{
			{Group: api.Group, Resource: "podcliquescalinggroups"},
			{Group: api.Group, Resource: "podcliques"},
			{Group: autoscalingv2.GroupName, Resource: "horizontalpodautoscalers"},
		},
	}
}
