package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// WantedGangs returns the PodGangs. They name the pods that PlanPods found
// missing as well, so that a gang is written once rather than once for each pod.
func (l *Layout) WantedGangs() []*gangapi.PodGang {
	// A job that is resumed queues afresh.
	if l.Set.Spec.Suspend {
		return nil
	}
	labels := kube.Without(l.Set.Labels, "grove.io/")
	annotations := kube.Without(l.Set.Annotations, "grove.io/", api.AnnotationRoleRestartedAt, corev1.LastAppliedConfigAnnotation)
	if mode, ok := l.Set.Annotations[gangapi.AnnotationAdmission]; ok {
		annotations[gangapi.AnnotationAdmission] = mode
	}
	var gangs []*gangapi.PodGang
	for _, g := range l.Gangs {
		gang := &gangapi.PodGang{
			ObjectMeta: l.childMeta(g.Name, "podgang", nil),
			Spec:       gangapi.PodGangSpec{PriorityClassName: l.Set.Spec.Template.PriorityClassName, PodGroups: []gangapi.PodGroup{}},
		}
		delete(gang.Labels, kube.LabelName)
		gang.Labels[gangapi.LabelSchedulerName] = l.Set.Spec.Template.Cliques[0].SchedulerName()
		if g.Base != nil {
			gang.Labels[gangapi.LabelBaseGang] = g.Base.Name
		}
		for _, c := range g.Cliques {
			gang.Spec.PodGroups = append(gang.Spec.PodGroups, l.podGroup(c))
		}
		l.handOver(gang, g, labels, kube.Merge(annotations, l.constrain(&gang.Spec, g)))
		gangs = append(gangs, gang)
	}
	return gangs
}

func (l *Layout) podGroup(c *Clique) gangapi.PodGroup {
	var names []string
	for _, pod := range c.Pods {
		names = append(names, pod.Name)
	}
	for _, slot := range c.Missing {
		names = append(names, slot.Name)
	}
	slices.Sort(names)
	group := gangapi.PodGroup{Name: c.Name, MinReplicas: c.Minimum, PodReferences: []gangapi.NamespacedName{}}
	for _, name := range names {
		group.PodReferences = append(group.PodReferences, gangapi.NamespacedName{Namespace: l.Set.Namespace, Name: name})
	}
	return group
}

// UpdateGang also drops the quota ticket of a gang whose minimum has come to exist some other way.
func (l *Layout) UpdateGang() func(live, wanted *gangapi.PodGang) {
	complete := map[string]bool{}
	for _, g := range l.Gangs {
		complete[g.Name] = g.HasMinimum()
	}
	return func(live, wanted *gangapi.PodGang) {
		kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
		if complete[live.Name] {
			delete(live.Annotations, quota.AnnotationTicket)
		}
		live.Spec = wanted.Spec
	}
}

// HasMinimum reports whether the pods of the gang's minimum exist.
func (g *Gang) HasMinimum() bool {
	return !slices.ContainsFunc(g.Cliques, func(c *Clique) bool { return len(c.Pods) < int(c.Minimum) })
}
