package workload

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// kaiGroup names a gang's PodGroup, and is empty for another back end. KAI tells PodGroups apart by name alone, and
// would merge two namespaces' gangs of one name. A gang keeps the group that it or its pods already have.
func (w Workload) kaiGroup(g *Gang) string {
	if w.Handover.Backend != podspec.KAI {
		return ""
	}
	if stored := w.Stored[g.Name]; stored != nil && stored.Labels[gangapi.LabelBackend] == string(podspec.KAI) {
		return stored.GroupName()
	}
	for _, set := range g.PodSets {
		if i := slices.IndexFunc(set.Pods, func(pod *corev1.Pod) bool { return podspec.BackendOf(pod) == podspec.KAI }); i >= 0 {
			return cmp.Or(set.Pods[i].Annotations[gangapi.AnnotationGroupName], g.Name)
		}
	}
	return g.Name + "." + w.Job.GetNamespace()
}

// nameGroup returns the annotation of a gang whose group object has a name of its own.
func (w Workload) nameGroup(g *Gang) map[string]string {
	if name := w.kaiGroup(g); name != "" && name != g.Name {
		return map[string]string{gangapi.AnnotationGroupName: name}
	}
	return nil
}

// kaiMarks returns what a pod set's new pods need for KAI, beyond their kind's marks: the name of their PodGroup,
// and pod affinities where KAI would let a required pack lapse.
//
// A scheduler looks for one pod that matches all the required affinities of another. So a pod is tied either to
// its own gang or to the base gang, and not to its own if its author has given it such an affinity.
func (w Workload) kaiMarks(g *Gang, set *PodSet) func(*corev1.Pod) {
	group := w.kaiGroup(g)
	if group == "" {
		return func(*corev1.Pod) {}
	}
	replicaKey, occupied := w.Topology.Key(g.ReplicaPack.Required), w.occupiedPacks(g, set)
	// KAI packs each gang by itself.
	followsBase := g.Base != "" && replicaKey != ""
	if followsBase && len(occupied) == 1 {
		// That is the replica's pack, to which the base gang holds the pod even if its peers go.
		occupied = nil
	}
	return func(pod *corev1.Pod) {
		// The cache keeps only our own annotations of a pod.
		pod.Annotations = kube.Merge(pod.Annotations, map[string]string{podspec.AnnotationKAIGroup: group, gangapi.AnnotationGroupName: group})
		switch {
		case len(occupied) > 0 && len(podspec.RequiredPodAffinity(&pod.Spec)) == 0:
			for _, packed := range occupied {
				podspec.TieToGang(&pod.Spec, g.Name, w.Topology.Key(packed.Pack.Required), packed.PodSets...)
			}
		case followsBase:
			podspec.TieToGang(&pod.Spec, g.Base, replicaKey)
		}
	}
}

// occupiedPacks returns the required packs around a pod set in which pods of its gang have nodes. KAI finds such
// a domain only by the running pods of the roles that lack one, so a role's only pod would come back anywhere.
func (w Workload) occupiedPacks(g *Gang, set *PodSet) []Group {
	packs := []Group{{Pack: g.ReplicaPack}}
	if g.Pack.Required != g.ReplicaPack.Required {
		packs = append(packs, Group{Pack: g.Pack})
	}
	return kube.Filter(append(packs, g.Groups...), func(packed Group) bool {
		covers := func(s *PodSet) bool { return packed.PodSets == nil || slices.Contains(packed.PodSets, s.Name) }
		return w.Topology.Key(packed.Pack.Required) != "" && covers(set) &&
			slices.ContainsFunc(kube.Pointers(g.PodSets), func(s *PodSet) bool { return covers(s) && slices.ContainsFunc(s.Pods, holdsNode) })
	})
}

func holdsNode(pod *corev1.Pod) bool {
	return pod.Spec.NodeName != "" && !kube.Deleting(pod) && !kube.PodFinished(pod)
}
