package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// checkBackend blocks a gang whose back end has changed under its pods, whose scheduler and group are for life.
func (w Workload) checkBackend(g *Gang) map[string]string {
	for _, set := range g.PodSets {
		if !w.Adopted && slices.ContainsFunc(set.Pods, func(pod *corev1.Pod) bool { return podspec.BackendOf(pod) != w.Handover.Backend }) {
			return map[string]string{gangapi.AnnotationBlocked: "the job's scheduler or its annotation " + podspec.KeyBackend +
				" has changed since the pods were created; suspend and resume the job to replace them"}
		}
	}
	return nil
}
