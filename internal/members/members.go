// Package members says which pods belong to a gang. A pod that a gang names is a member for as long as it
// exists. Any other goes to the oldest gang that selects it, and there to the first group, while it is Selectable.
package members

import (
	"iter"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Selectable reports whether a pod counts for a group that selects it. One that has failed or is terminating
// gets a successor of another name, whereas nothing replaces one that has succeeded.
func Selectable(pod *corev1.Pod) bool {
	return !kube.Deleting(pod) && pod.Status.Phase != corev1.PodFailed
}

// Named yields the pods that a gang names and may have, which are those of its own namespace.
func Named(g *gangapi.PodGang) iter.Seq[client.ObjectKey] {
	return func(yield func(client.ObjectKey) bool) {
		for i := range g.Spec.PodGroups {
			for _, ref := range g.Spec.PodGroups[i].PodReferences {
				if counts(g, i, ref) && !yield(client.ObjectKey(ref)) {
					return
				}
			}
		}
	}
}

func counts(g *gangapi.PodGang, group int, ref gangapi.NamespacedName) bool {
	return g.Spec.PodGroups[group].Selection == nil && ref.Namespace == g.Namespace
}
