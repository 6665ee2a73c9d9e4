package training

import (
	"strings"

	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// Kind is one of Kubeflow's kinds as a kind of job.
func Kind(f api.Framework) workload.Kind {
	name := strings.ToLower(f.Kind)
	return workload.Kind{
		GroupVersionKind: api.GroupVersion().WithKind(f.Kind),
		Resource:         name + "s",
		Names:            []string{name, name + "s"},
		SuspendField:     []string{"spec", "runPolicy", "suspend"},
		CompletionField:  []string{"status", "completionTime"},
	}
}
