package placement

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The oracle restates kube-scheduler's filters as plainly as it can, for the
// rules that the fixtures produce. It shares no code with the search.

type binding struct {
	pod  *corev1.Pod
	node *corev1.Node
}

func (s scene) node(name string) *corev1.Node {
	return s.nodes[slices.IndexFunc(s.nodes, func(n *corev1.Node) bool { return n.Name == name })]
}

func (s scene) bindings() []binding {
	var bound []binding
	for _, pod := range s.occupants {
		bound = append(bound, binding{pod.Object, s.node(pod.Object.Spec.NodeName)})
	}
	return bound
}

// allows reports whether every member can be bound to its node in turn.
func (s scene) allows(nodes []string) bool {
	if len(nodes) != len(s.gang) {
		return false
	}
	bound := s.bindings()
	for i, pod := range s.gang {
		next := binding{pod.Object, s.node(nodes[i])}
		if !s.accepts(next, bound) {
			return false
		}
		bound = append(bound, next)
	}
	return true
}

// solvable tries every node for every member.
func (s scene) solvable(members []*Pod, bound []binding) bool {
	return len(members) == 0 || slices.ContainsFunc(s.nodes, func(n *corev1.Node) bool {
		next := binding{members[0].Object, n}
		return s.accepts(next, bound) && s.solvable(members[1:], append(bound, next))
	})
}

func (s scene) accepts(b binding, bound []binding) bool {
	return suitsNode(b) && hasCapacity(b, bound) && hasSlots(b, bound) &&
		!slices.ContainsFunc(bound, func(other binding) bool {
			return sharesPort(b, other) || cannotShareClaim(b, other) || shuns(b, other) || shuns(other, b)
		})
}

func suitsNode(b binding) bool {
	tolerated := func(key string) bool {
		return slices.ContainsFunc(b.pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == key })
	}
	for _, taint := range b.node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerated(taint.Key) {
			return false
		}
	}
	for _, volume := range b.pod.Spec.Volumes {
		if zone, zonal := strings.CutPrefix(volume.Name, "in-"); zonal && zone != b.node.Labels["zone"] {
			return false
		}
	}
	return hasLabels(b.node.Labels, b.pod.Spec.NodeSelector) &&
		(!b.node.Spec.Unschedulable || tolerated(corev1.TaintNodeUnschedulable))
}

func hasCapacity(b binding, bound []binding) bool {
	neighbours := slices.DeleteFunc(slices.Clone(bound), func(other binding) bool { return other.node != b.node })
	for name, request := range b.pod.Spec.Containers[0].Resources.Requests {
		total := request.DeepCopy()
		for _, other := range neighbours {
			total.Add(other.pod.Spec.Containers[0].Resources.Requests[name])
		}
		if !request.IsZero() && total.Cmp(b.node.Status.Allocatable[name]) > 0 {
			return false
		}
	}
	return int64(len(neighbours)) < b.node.Status.Allocatable.Pods().Value()
}

func mounts(pod *corev1.Pod, claim string) (times int) {
	for _, volume := range pod.Spec.Volumes {
		if volume.Name == claim {
			times++
		}
	}
	return times
}

func hasSlots(b binding, bound []binding) bool {
	disks := mounts(b.pod, "disk")
	for _, other := range bound {
		if disks > 0 && other.node == b.node {
			disks += mounts(other.pod, "disk")
		}
	}
	return disks <= len(b.node.Labels["slots"])
}

func cannotShareClaim(a, b binding) bool {
	both := func(claim string) bool { return mounts(a.pod, claim) > 0 && mounts(b.pod, claim) > 0 }
	return both("pod-a") || both("node-a") && a.node != b.node
}

func sharesPort(a, b binding) bool {
	for _, p := range a.pod.Spec.Containers[0].Ports {
		for _, q := range b.pod.Spec.Containers[0].Ports {
			if a.node == b.node && p.HostPort == q.HostPort && p.Protocol == q.Protocol &&
				(p.HostIP == q.HostIP || p.HostIP == "" || q.HostIP == "") {
				return true
			}
		}
	}
	return false
}

func shuns(a, b binding) bool {
	for _, term := range a.pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		domain := a.node.Labels[term.TopologyKey]
		if domain != "" && domain == b.node.Labels[term.TopologyKey] &&
			(term.NamespaceSelector != nil || a.pod.Namespace == b.pod.Namespace) &&
			hasLabels(b.pod.Labels, term.LabelSelector.MatchLabels) {
			return true
		}
	}
	return false
}

func hasLabels(labels, want map[string]string) bool {
	for key, value := range want {
		if labels[key] != value {
			return false
		}
	}
	return true
}
