package placement

import "slices"

// An arrival is a gang put on its nodes for a moment, to see which occupants it cannot live with.
type arrival struct {
	cluster *Cluster
	byNode  map[string][]*Pod
	// repelling says that some member has a repulsion.
	repelling bool
}

func (c *Cluster) arrive(members []*Pod, nodes []string) arrival {
	a := arrival{cluster: c, byNode: map[string][]*Pod{}}
	for i, pod := range members {
		c.Add(pod, nodes[i])
		a.byNode[nodes[i]] = append(a.byNode[nodes[i]], pod)
		a.repelling = a.repelling || len(pod.repulsions) > 0
	}
	return a
}

func (a arrival) leave() {
	for node, members := range a.byNode {
		for _, pod := range members {
			a.cluster.Remove(pod, node)
		}
	}
}

// hinderedBy reports whether the occupant leaves some member short of a resource, or must be apart from one.
func (a arrival) hinderedBy(o Occupant) bool {
	home := a.cluster.node(o.Node)
	if home == nil {
		return false
	}
	for name := range o.requests {
		if home.requested[name] > home.allocatable[name] &&
			slices.ContainsFunc(a.byNode[o.Node], func(member *Pod) bool { return member.requests[name] > 0 }) {
			return true
		}
	}
	if !a.repelling && len(o.repulsions) == 0 {
		return false
	}
	for name, members := range a.byNode {
		n := a.cluster.node(name)
		if slices.ContainsFunc(members, func(member *Pod) bool { return shutsOut(member, n, o.Pod, home) || shutsOut(o.Pod, home, member, n) }) {
			return true
		}
	}
	return false
}

// shutsOut reports whether a pod on one node forbids the other pod its node.
func shutsOut(pod *Pod, here *node, other *Pod, there *node) bool {
	return slices.ContainsFunc(pod.repulsions, func(r repulsion) bool {
		ours, labelled := domainOf(r.topologyKey, here.object)
		theirs, alsoLabelled := domainOf(r.topologyKey, there.object)
		return r.required() && labelled && alsoLabelled && ours == theirs && r.repels(other)
	})
}
