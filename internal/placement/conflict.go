package placement

import (
	"slices"
	"strings"
)

// A conflict is a term that concerns the gang, with the number of
// pods in each domain that own it and that it matches.
type conflict struct {
	*podTerm
	*topology
	owners, matched []int32
	// merged has the keys of the terms that it stands for, if no member owns it. Only members then count as matched.
	merged map[string]bool
}

func (c *conflict) ownedBy(pod *Pod) bool {
	if c.merged == nil {
		return c.podTerm.ownedBy(pod)
	}
	return slices.ContainsFunc(pod.terms, func(own podTerm) bool { return c.merged[own.key] })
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

// findConflicts returns the conflicts of the terms that a member owns or is matched by, ordered by key.
func (c *Cluster) findConflicts(members []*Pod) []*conflict {
	relevant := map[string]*podTerm{}
	for _, pod := range members {
		for i := range pod.terms {
			relevant[pod.terms[i].key] = &pod.terms[i]
		}
	}
	var requirements, preferences []string
	for key, term := range c.terms {
		switch {
		case !slices.ContainsFunc(members, term.matches):
		case !term.required():
			preferences = append(preferences, key)
		case relevant[key] == nil:
			requirements = append(requirements, key)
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
	conflicts := c.mergedConflicts(requirements, members)
	for _, term := range relevant {
		conflicts = append(conflicts, c.newConflict(term))
	}
	slices.SortFunc(conflicts, func(a, b *conflict) int { return strings.Compare(a.key, b.key) })
	return conflicts
}

// mergedConflicts is for required terms that only occupants own. There may be any number, and none can be left
// out. But those that keep the same members from the same kind of domain are one, and one pass counts all owners.
func (c *Cluster) mergedConflicts(keys []string, members []*Pod) (conflicts []*conflict) {
	if len(keys) == 0 {
		return nil
	}
	type effect struct {
		reason               Reason
		topologyKey, matched string
	}
	byEffect, byKey := map[effect]*conflict{}, map[string]*conflict{}
	matched := make([]byte, len(members))
	slices.Sort(keys)
	for _, key := range keys {
		term := c.terms[key].podTerm
		clear(matched)
		for i, pod := range members {
			if term.matches(pod) {
				matched[i] = 1
			}
		}
		e := effect{term.reason, term.topologyKey, string(matched)}
		if byEffect[e] == nil {
			byEffect[e] = &conflict{podTerm: term, merged: map[string]bool{}}
		}
		byKey[key], byEffect[e].merged[key] = byEffect[e], true
	}
	for n, occupants := range c.occupants {
		for _, pod := range occupants {
			for i := range pod.terms {
				k := byKey[pod.terms[i].key]
				// A term closes nothing if its owner's node lacks the label, so made-up labels cost no topology.
				if _, labelled := domainName(c.nodes[n], pod.terms[i].topologyKey); k == nil || !labelled {
					continue
				}
				if k.topology == nil {
					conflicts = append(conflicts, k.over(c.topology(k.topologyKey)))
				}
				k.owners[k.domain[n]]++
			}
		}
	}
	return conflicts
}

// over gives the conflict its domains, all empty.
func (c *conflict) over(t *topology) *conflict {
	c.topology, c.owners, c.matched = t, make([]int32, len(t.size)), make([]int32, len(t.size))
	return c
}

func (c *Cluster) newConflict(term *podTerm) *conflict {
	t := c.topology(term.topologyKey)
	result := (&conflict{podTerm: term}).over(t)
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
