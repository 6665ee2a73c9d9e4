package plan

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func (l *Layout) handover() (podspec.Handover, error) {
	template := &l.Set.Spec.Template
	roles := make([]podspec.Role, len(template.Cliques))
	for i := range template.Cliques {
		c := &template.Cliques[i]
		roles[i] = podspec.Role{
			Labels: c.Labels, Annotations: c.Annotations, SchedulerName: c.Spec.PodSpec.SchedulerName,
			PriorityClassName: cmp.Or(c.Spec.PodSpec.PriorityClassName, template.PriorityClassName),
		}
	}
	return podspec.ChooseBackend(l.Set, roles)
}

// handOver tells a gang who places it and who finds it nodes. The marks are
// inherited along with the given ones, so that they go when the set's settings do.
func (l *Layout) handOver(gang *gangapi.PodGang, g *Gang, labels, annotations map[string]string) {
	h, err := l.handover()
	gang.Labels[gangapi.LabelSchedulerName] = cmp.Or(h.SchedulerName, gang.Labels[gangapi.LabelSchedulerName])
	gang.Spec.PriorityClassName = cmp.Or(h.PriorityClassName, gang.Spec.PriorityClassName)

	own := map[string]string{}
	if class, ok := l.Set.Annotations[podspec.AnnotationProvisioningClass]; ok {
		own[podspec.AnnotationProvisioningClass] = class
	}
	if err = cmp.Or(err, g.madeFor(h.Backend)); err != nil {
		own[gangapi.AnnotationBlocked] = err.Error()
	}
	backendLabels, backendAnnotations := h.GangMarks()
	kube.Inherit(&gang.ObjectMeta, kube.Merge(labels, backendLabels), kube.Merge(annotations, backendAnnotations, own))
}

// madeFor fails if the back end has changed under the gang's pods, whose scheduler and group are for life.
func (g *Gang) madeFor(backend podspec.Backend) error {
	for _, c := range g.Cliques {
		for _, pod := range c.Pods {
			if podspec.BackendOf(pod) != backend {
				return fmt.Errorf("annotation %s has changed since the pods were made; suspend and resume the job to replace them", podspec.KeyBackend)
			}
		}
	}
	return nil
}

// joinBackend makes new pods of a clique members of the back end's group.
func (l *Layout) joinBackend(c *Clique, pods []*corev1.Pod) {
	h, _ := l.handover() // on an error handOver blocks the gang
	if h.Backend == "" {
		return
	}
	var replicaKey string
	if live := l.Observed.Gangs[c.Gang.Name]; live != nil && c.Gang.Base != nil {
		if constraint := live.Spec.ReplicaTopologyConstraint; constraint != nil && constraint.PackConstraint != nil {
			replicaKey = constraint.PackConstraint.Required
		}
	}
	for _, pod := range pods {
		h.MarkPod(pod, c.Gang.Name, c.Name)
		if replicaKey != "" {
			podspec.TieToGang(&pod.Spec, c.Gang.Base.Name, replicaKey)
		}
	}
}
