package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// PodGangs returns the gangs as they are stored. They name the pods that are yet
// to be created as well, so that a gang is written once rather than once for each pod.
func (w Workload) PodGangs() []*gangapi.PodGang {
	labels := kube.Without(w.Job.GetLabels(), "grove.io/")
	annotations := kube.Merge(kube.Without(w.Job.GetAnnotations(), "grove.io/", "restarted-at.grove.io/", corev1.LastAppliedConfigAnnotation), w.Annotations)
	for _, key := range []string{gangapi.LabelArray, gangapi.LabelArrayIndex} {
		if value, ok := w.Job.GetLabels()[key]; ok {
			labels = kube.Merge(labels, map[string]string{key: value})
		}
	}
	for _, key := range []string{gangapi.AnnotationAdmission, podspec.AnnotationProvisioningClass, gangapi.AnnotationMaxParallel} {
		if value, ok := w.Job.GetAnnotations()[key]; ok {
			annotations = kube.Merge(annotations, map[string]string{key: value})
		}
	}
	backendLabels, backendAnnotations := w.Handover.GangMarks()

	gangs := make([]*gangapi.PodGang, len(w.Gangs))
	for i := range w.Gangs {
		g := &w.Gangs[i]
		gang := &gangapi.PodGang{ObjectMeta: w.gangMeta(g), Spec: w.gangSpec(g)}
		own := kube.Merge(w.constrain(&gang.Spec, g), w.checkBackend(g), w.nameGroup(g))
		if g.Held {
			own = kube.Merge(own, map[string]string{gangapi.AnnotationHeld: "true"})
		}
		// Our own are inherited too, so that they go when the job's settings do.
		kube.Inherit(&gang.ObjectMeta, kube.Merge(labels, backendLabels), kube.Merge(own, annotations, backendAnnotations))
		gangs[i] = gang
	}
	return gangs
}

func updatePodGang(live, wanted *gangapi.PodGang) {
	kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
	live.Spec = wanted.Spec
}

func (w Workload) gangMeta(g *Gang) metav1.ObjectMeta {
	labels := kube.JobLabels(kube.Abbreviate(w.Job.GetName(), validation.LabelValueMaxLength))
	labels[kube.LabelComponent] = "podgang"
	// A scheduler's name may be no label value, as GKE's is not.
	if name := cmp.Or(w.Handover.SchedulerName, w.SchedulerName, corev1.DefaultSchedulerName); len(validation.IsValidLabelValue(name)) == 0 {
		labels[gangapi.LabelSchedulerName] = name
	}
	if g.Base != "" {
		labels[gangapi.LabelBaseGang] = g.Base
	}
	return metav1.ObjectMeta{Namespace: w.Job.GetNamespace(), Name: g.Name, Labels: labels, OwnerReferences: kube.OwnedBy(w.Job, w.Kind)}
}

func (w Workload) gangSpec(g *Gang) gangapi.PodGangSpec {
	spec := gangapi.PodGangSpec{
		PriorityClassName: w.Handover.GroupPriority(w.PriorityClassName), PodGroups: []gangapi.PodGroup{},
		Finite: w.Finite, CreatedOnAdmission: w.CreatedOnAdmission, NeverRecreated: w.NeverRecreated,
	}
	templates := templateList{spec: &spec, stored: w.Stored[g.Name]}
	samples := make([]*corev1.Pod, len(g.PodSets))
	for i, set := range g.PodSets {
		if set.NewPod != nil {
			samples[i] = set.NewPod(Slot{})
			templates.labelled = templates.labelled || podspec.SelectsPods(&samples[i].Spec)
		}
	}
	for i := range g.PodSets {
		set := &g.PodSets[i]
		group := gangapi.PodGroup{
			Name: set.Name, MinReplicas: set.Minimum, PodReferences: []gangapi.NamespacedName{}, Selection: set.Selection,
			Rank: set.Rank, PodTemplate: templates.add(set, samples[i]),
		}
		for _, name := range set.names() {
			group.PodReferences = append(group.PodReferences, gangapi.NamespacedName{Namespace: w.Job.GetNamespace(), Name: name})
		}
		spec.PodGroups = append(spec.PodGroups, group)
	}
	return spec
}

// names are sorted, so that the list stays the same as the pods come to exist.
func (s *PodSet) names() []string {
	if s.Selection != nil {
		return nil
	}
	names := make([]string, 0, len(s.Pods)+len(s.Missing)+len(s.Blocked))
	for _, pod := range s.Pods {
		names = append(names, pod.Name)
	}
	for _, slot := range slices.Concat(s.Missing, s.Blocked) {
		names = append(names, slot.Name)
	}
	// Not kube.CompareNames, which would read numbers into random suffixes, and so have every stored gang rewritten.
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
	return names
}

// constrain adds the packs to a gang's spec as node labels. It returns the gang's
// annotations, which hold it back rather than let a requirement lapse.
func (w Workload) constrain(spec *gangapi.PodGangSpec, g *Gang) map[string]string {
	annotations := map[string]string{}
	var unmet []string
	constraint := func(pack Pack) *gangapi.TopologyConstraint {
		if pack.ByLabel {
			return &gangapi.TopologyConstraint{PackConstraint: &gangapi.PackConstraint{Required: pack.Required, Preferred: pack.Preferred}}
		}
		if pack != (Pack{}) && w.Topology.Name != "" {
			annotations[gangapi.AnnotationTopologyName] = w.Topology.Name
		}
		keys := gangapi.PackConstraint{Required: w.Topology.Key(pack.Required), Preferred: w.Topology.Key(pack.Preferred)}
		if pack.Required != "" && keys.Required == "" && !slices.Contains(unmet, pack.Required) {
			unmet = append(unmet, pack.Required)
		}
		if keys == (gangapi.PackConstraint{}) {
			return nil
		}
		return &gangapi.TopologyConstraint{PackConstraint: &keys}
	}
	spec.ReplicaTopologyConstraint, spec.TopologyConstraint = constraint(g.ReplicaPack), constraint(g.Pack)
	for _, group := range g.Groups {
		if c := constraint(group.Pack); c != nil {
			spec.TopologyConstraintGroupConfigs = append(spec.TopologyConstraintGroupConfigs,
				gangapi.TopologyConstraintGroupConfig{Name: group.Name, PodGroupNames: group.PodSets, TopologyConstraint: c})
		}
	}
	for i, set := range g.PodSets {
		spec.PodGroups[i].TopologyConstraint = constraint(set.Pack)
		for _, slice := range set.Slices {
			spec.PodGroups[i].Slices = append(spec.PodGroups[i].Slices, gangapi.Slice{Size: slice.Size, TopologyConstraint: constraint(slice.Pack)})
		}
	}
	if len(unmet) > 0 {
		cause, remedy := w.Topology.Explain(unmet...)
		annotations[gangapi.AnnotationBlocked] = fmt.Sprintf("it must be packed into one %s, but %s; %s", strings.Join(unmet, ", "), cause, remedy)
	}
	return annotations
}
