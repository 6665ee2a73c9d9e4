package placement

import (
	"maps"
	"slices"
)

// A conflict is a term that concerns the gang, with the number of
// pods in each domain that own it and that it matches.
type conflict struct {
	*podTerm
	*topology
	owners, matched []int32
}

// A side is the part that a class has in a conflict. A class whose term
// matches itself is on both sides.
type side struct {
	*conflict
	owns bool
	// both is set on the side that owns a term if the class is on the other too.
	both bool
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
	if s.owns {
		return s.matches(pod)
	}
	return s.ownedBy(pod)
}

func sidesOf(pod *Pod, conflicts []*conflict) []side {
	var sides []side
	for _, c := range conflicts {
		owns, matched := c.ownedBy(pod), c.matches(pod)
		if owns {
			sides = append(sides, side{conflict: c, owns: true, both: matched, exclusive: matched && c.required(), ours: c.owners, theirs: c.matched})
		}
		if matched {
			sides = append(sides, side{conflict: c, ours: c.matched, theirs: c.owners})
		}
	}
	return sides
}

// findConflicts returns a conflict for each term that a member owns or is matched by, ordered by key.
func (c *Cluster) findConflicts(members []*Pod) []*conflict {
	relevant := map[string]*podTerm{}
	for _, pod := range members {
		for i := range pod.terms {
			relevant[pod.terms[i].key] = &pod.terms[i]
		}
	}
	var preferences []string
	for key, term := range c.terms {
		switch {
		case !slices.ContainsFunc(members, term.matches):
		case term.required():
			relevant[key] = term.podTerm
		default:
			preferences = append(preferences, key)
		}
	}
	// Any tenant's pods may state preferences about all others, and must not slow their searches by it.
	slices.Sort(preferences)
	for _, key := range preferences[:min(len(preferences), maxTerms)] {
		relevant[key] = c.terms[key].podTerm
	}
	for h := range c.contested(members) {
		if h.exclusive() {
			term := h.term()
			relevant[term.key] = term
		}
	}
	var conflicts []*conflict
	for _, key := range slices.Sorted(maps.Keys(relevant)) {
		conflicts = append(conflicts, c.newConflict(relevant[key]))
	}
	return conflicts
}

func (c *Cluster) newConflict(term *podTerm) *conflict {
	t := c.topology(term.topologyKey)
	result := &conflict{term, t, make([]int32, len(t.size)), make([]int32, len(t.size))}
	for n, d := range t.domain {
		if d == noDomain {
			continue
		}
		for _, pod := range c.occupants[n] {
			if term.ownedBy(pod) {
				result.owners[d]++
			}
			if term.matches(pod) {
				result.matched[d]++
			}
		}
	}
	return result
}
