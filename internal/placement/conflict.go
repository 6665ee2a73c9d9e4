package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// noDomain is the domain of a node that lacks the topology key.
const noDomain = -1

// A topology numbers the domains into which one key divides a search's nodes.
type topology struct {
	ids map[string]int
	// domain is indexed by node, and size by domain.
	domain, size []int
}

func newTopology(key string, nodes []*node) *topology {
	t := &topology{ids: make(map[string]int, len(nodes)), domain: make([]int, len(nodes))}
	for i, n := range nodes {
		name, ok := domainOf(key, n.object)
		if !ok {
			t.domain[i] = noDomain
			continue
		}
		id, known := t.ids[name]
		if !known {
			id = len(t.size)
			t.ids[name] = id
			t.size = append(t.size, 0)
		}
		t.domain[i] = id
		t.size[id]++
	}
	return t
}

// A conflict is a repulsion that concerns the gang, with the number of pods in
// each domain that hold it and that it repels.
type conflict struct {
	*repulsion
	*topology
	holders, repelled []int32
}

// A side is the part that a class has in a conflict. A class that repels
// itself is on both sides.
type side struct {
	*conflict
	holds bool
	// exclusive is set if no two members of the class may share a domain.
	exclusive    bool
	ours, theirs []int32
}

// opponents counts the pods on the other side in the domain of node n.
func (s *side) opponents(n int) int32 {
	if d := s.domain[n]; d != noDomain {
		return s.theirs[d]
	}
	return 0
}

func (s *side) opposes(pod *Pod) bool {
	if s.holds {
		return s.repels(pod)
	}
	return s.heldBy(pod)
}

func sidesOf(pod *Pod, conflicts []*conflict) []side {
	var sides []side
	for _, c := range conflicts {
		holds, repelled := c.heldBy(pod), c.repels(pod)
		if holds {
			sides = append(sides, side{conflict: c, holds: true, exclusive: repelled && c.required(), ours: c.holders, theirs: c.repelled})
		}
		if repelled {
			sides = append(sides, side{conflict: c, ours: c.repelled, theirs: c.holders})
		}
	}
	return sides
}

// findConflicts returns a conflict for each repulsion that a member holds or is
// repelled by, ordered by key.
func findConflicts(cluster *Cluster, scope []*node, members []*Pod) []*conflict {
	relevant := map[string]*repulsion{}
	for _, pod := range members {
		for i := range pod.repulsions {
			relevant[pod.repulsions[i].key] = &pod.repulsions[i]
		}
	}
	for key, held := range cluster.repulsions {
		if slices.ContainsFunc(members, held.repels) {
			relevant[key] = held.repulsion
		}
	}

	var conflicts []*conflict
	topologies := map[string]*topology{}
	for _, key := range slices.Sorted(maps.Keys(relevant)) {
		r := relevant[key]
		if topologies[r.topologyKey] == nil {
			topologies[r.topologyKey] = newTopology(r.topologyKey, scope)
		}
		c := &conflict{repulsion: r, topology: topologies[r.topologyKey]}
		c.countOccupants(cluster)
		conflicts = append(conflicts, c)
	}
	return conflicts
}

// countOccupants visits all nodes, since a domain may reach beyond the scope.
func (c *conflict) countOccupants(cluster *Cluster) {
	c.holders, c.repelled = make([]int32, len(c.size)), make([]int32, len(c.size))
	for _, n := range cluster.nodes {
		d, ok := c.locate(n.object)
		if !ok {
			continue
		}
		for _, pod := range n.occupants {
			if c.heldBy(pod) {
				c.holders[d]++
			}
			if c.repels(pod) {
				c.repelled[d]++
			}
		}
	}
}

// locate returns the domain of any node, if it overlaps the search's scope.
func (c *conflict) locate(node *corev1.Node) (domain int, ok bool) {
	name, labelled := domainOf(c.topologyKey, node)
	domain, ok = c.ids[name]
	return domain, labelled && ok
}
