package cli

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
)

// addTree adds the roles, and the pods under them by rank. Unless the job is active, it wants no pods.
func addTree(j *view.Job, w workload.Workload, pods []*corev1.Pod, active bool) {
	setOf := finder(w)
	j.RoleOf = func(pod *corev1.Pod) string { return ptr.Deref(setOf(pod), workload.PodSet{}).Role }
	bySet := map[*workload.PodSet][]*corev1.Pod{}
	for _, pod := range pods {
		set := setOf(pod)
		bySet[set] = append(bySet[set], pod)
	}

	var top []*view.Node
	for _, gang := range w.Gangs {
		var roles []*view.Node
		for _, set := range kube.Pointers(gang.PodSets) {
			node := setNode(set, bySet[set], active)
			roles = mergeNode(roles, node)
			i := slices.IndexFunc(j.Roles, func(role view.Role) bool { return role.Name == set.Role })
			if i < 0 {
				i, j.Roles = len(j.Roles), append(j.Roles, view.Role{Name: set.Role, Fixed: true})
			}
			j.Roles[i].Pods = view.Count{Ready: j.Roles[i].Pods.Ready + node.Pods.Ready, Wanted: j.Roles[i].Pods.Wanted + node.Pods.Wanted}
		}
		// A gang of one pod needs no line of its own.
		if len(w.Gangs) == 1 || len(gang.PodSets) == 1 && len(gang.PodSets[0].Pods)+len(gang.PodSets[0].Missing) <= 1 {
			for _, role := range roles {
				top = mergeNode(top, role)
			}
			continue
		}
		node := &view.Node{Name: "podgang/" + gang.Name}
		node.Append(roles...)
		top = append(top, node)
	}
	j.Tree.Append(top...)
	slices.SortFunc(bySet[nil], kube.ComparePods)
	for _, pod := range bySet[nil] {
		j.Tree.Append(podNode(pod))
	}
}

// finder returns a function that gives a pod's pod set, or nil. It also places the pods that are no members any more.
func finder(w workload.Workload) func(*corev1.Pod) *workload.PodSet {
	var index members.Index[*workload.PodSet]
	for _, gang := range w.Gangs {
		for _, set := range kube.Pointers(gang.PodSets) {
			for _, pod := range set.Pods {
				index.AddName(pod.Name, set)
			}
			if set.Selection != nil {
				index.AddSelector(set.Selection.MatchLabels, set)
			}
		}
	}
	return func(pod *corev1.Pod) *workload.PodSet {
		set, _ := index.Find(pod)
		return set
	}
}

func setNode(set *workload.PodSet, pods []*corev1.Pod, active bool) *view.Node {
	slices.SortFunc(pods, func(a, b *corev1.Pod) int {
		return cmp.Or(cmp.Compare(set.Rank.Position(a), set.Rank.Position(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), kube.ComparePods(a, b))
	})
	node := &view.Node{Name: set.Role}
	for _, pod := range pods {
		node.Append(podNode(pod))
	}
	if active {
		node.Pods.Wanted += int32(len(set.Missing))
	}
	return node
}

// mergeNode adds a role's node to a list, or its pods to the node of that role which the list has.
func mergeNode(nodes []*view.Node, node *view.Node) []*view.Node {
	i := slices.IndexFunc(nodes, func(other *view.Node) bool { return other.Name == node.Name })
	if i < 0 {
		return append(nodes, node)
	}
	wanted := nodes[i].Pods.Wanted + node.Pods.Wanted
	nodes[i].Append(node.Children...)
	nodes[i].Pods.Wanted = wanted
	return nodes
}

// podNode does not want a terminating pod either, since its successor has another name.
func podNode(pod *corev1.Pod) *view.Node {
	node := view.BatchPodNode(pod)
	if kube.Deleting(pod) {
		node.Pods = view.Count{}
	}
	return node
}
