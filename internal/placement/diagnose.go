package placement

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// evidentShortfall checks conditions that any placement must meet, in the
// order in which their failure is best explained. It returns nil if all hold.
func (s *search) evidentShortfall() *Shortfall {
	var crowded *class
	for _, c := range s.classes {
		if !slices.ContainsFunc(c.candidates, func(at candidate) bool { return c.usable(at.node) }) {
			return s.shortfall(noNodeAccepts, []*class{c}, func(int) bool { return false })
		}
		if crowded == nil && s.capacity(c, 0, len(c.members)) < len(c.members) {
			crowded = c
		}
	}
	for r := range s.resources {
		users := slices.DeleteFunc(slices.Clone(s.classes), func(c *class) bool { return c.requests[r] == 0 })
		if supply := s.supply(users, r); supply.free < needed(users, r) {
			return s.resourceShortfall(users, r, supply)
		}
	}
	if crowded != nil {
		return s.classShortfall(crowded)
	}
	return nil
}

// classShortfall explains a class that would not fit even by itself.
func (s *search) classShortfall(c *class) *Shortfall {
	blamed := []*class{c}
	room := s.capacity(c, 0, len(c.members))
	for r, request := range c.requests {
		if request == 0 {
			continue
		}
		if supply := s.supply(blamed, r); supply.pieces < int64(len(c.members)) {
			short := s.resourceShortfall(blamed, r, supply)
			if short.Fragmented {
				short.Room = room
			}
			return short
		}
	}
	cause := tooFewPlaces
	if room == 0 {
		cause = noNodeAccepts
	}
	short := s.shortfall(cause, blamed, func(n int) bool { return c.accepts(n) && s.fits(c, n) })
	short.Room = room
	s.findLimits(short)
	if s.capacityUnder(nil, c, 0, len(c.members)) > room {
		for _, side := range c.sides {
			if side.exclusive && !slices.Contains(short.apart, side.reason) {
				short.apart = append(short.apart, side.reason)
			}
		}
	}
	return short
}

// jointShortfall explains classes that fit one by one but not together.
func (s *search) jointShortfall() *Shortfall {
	gaveUp := s.exhausted()
	short := s.shortfall(noArrangement, s.classes, func(n int) bool { return usableByAny(s.classes, n) })
	short.GaveUp = gaveUp
	s.findLimits(short)
	return short
}

// A supply is what the nodes usable by some classes have of one resource.
type supply struct {
	free, mostFree, mostAllocatable int64
	// perPod is the largest request, and pieces how many of it are free.
	perPod, pieces int64
}

func (s *search) supply(users []*class, r int) supply {
	var result supply
	for _, c := range users {
		result.perPod = max(result.perPod, c.requests[r])
	}
	for n := range s.nodes {
		if usableByAny(users, n) {
			free := s.free.row(n)[r]
			result.free = addCapped(result.free, free)
			result.pieces = addCapped(result.pieces, free/result.perPod)
			result.mostFree = max(result.mostFree, free)
			result.mostAllocatable = max(result.mostAllocatable, s.allocatable.row(n)[r])
		}
	}
	return result
}

func needed(classes []*class, r int) (total int64) {
	for _, c := range classes {
		count := int64(len(c.members))
		total = addCapped(total, count*min(c.requests[r], math.MaxInt64/count))
	}
	return total
}

func usableByAny(classes []*class, n int) bool {
	return slices.ContainsFunc(classes, func(c *class) bool { return c.usable(n) })
}

func (s *search) resourceShortfall(users []*class, r int, supply supply) *Shortfall {
	name, need := s.resources[r], needed(users, r)
	ceiling := supply.mostAllocatable
	if s.cluster.ideal {
		ceiling = supply.mostFree
	}
	cause := scattered
	switch {
	case ceiling > 0 && supply.perPod > ceiling:
		cause = podTooLarge
	case supply.free < need:
		cause = tooLittleFree
	}

	// The example is a pod with the largest request.
	slices.SortStableFunc(users, func(a, b *class) int { return cmp.Compare(b.requests[r], a.requests[r]) })
	short := s.newShortfall(cause, users)
	short.Resource, short.scarce = name, []corev1.ResourceName{name}
	short.Needed, short.PerPod = toQuantity(name, need), toQuantity(name, supply.perPod)
	short.Free, short.MostFree = toQuantity(name, supply.free), toQuantity(name, supply.mostFree)
	short.Fragmented = cause == scattered
	s.countNodes(short, func(n int) bool { return usableByAny(users, n) })
	return short
}

func (s *search) shortfall(cause cause, blamed []*class, usable func(n int) bool) *Shortfall {
	short := s.newShortfall(cause, blamed)
	s.countNodes(short, usable)
	return short
}

func (s *search) newShortfall(cause cause, blamed []*class) *Shortfall {
	short := &Shortfall{
		Pod:          blamed[0].example.Object.Name,
		Ideal:        s.cluster.ideal,
		LabelsMatter: s.labelsMatter(),
		cause:        cause,
		nodes:        s.nodes,
		blamed:       blamed,
	}
	for _, c := range blamed {
		short.Pods += len(c.members)
	}
	return short
}

func (s *search) labelsMatter() bool {
	return slices.ContainsFunc(s.conflicts, func(c *conflict) bool { return c.required() && c.reason == AntiAffinity })
}

// countNodes fills in Usable and Excluded, with the reasons of the example pod.
func (s *search) countNodes(short *Shortfall, usable func(n int) bool) {
	counts := map[Exclusion]int{}
	for _, node := range s.cluster.nodes {
		n, inScope := findNode(s.nodes, node.object.Name)
		switch {
		case inScope && usable(n):
			short.Usable++
		case short.Resource != "" && node.allocatable[short.Resource] == 0:
		case inScope:
			counts[s.exclusion(short.blamed[0], n)]++
		default:
			counts[Exclusion{Reason: OutOfScope}]++
		}
	}
	for exclusion, nodes := range counts {
		exclusion.Nodes = nodes
		short.Excluded = append(short.Excluded, exclusion)
	}
	slices.SortFunc(short.Excluded, func(a, b Exclusion) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Detail, b.Detail))
	})
}

// exclusion says why no member of the class fits on node n.
func (s *search) exclusion(c *class, n int) Exclusion {
	if why, refused := c.rules.refusal(s.nodes[n]); refused {
		return why
	}
	if conflict := c.blocker(n); conflict != nil {
		return Exclusion{Reason: conflict.reason}
	}
	_, limit := s.room(c, n)
	return Exclusion{Reason: Full, Detail: string(s.resources[limit])}
}

// findLimits records the resources that are the first to run out on some node.
func (s *search) findLimits(short *Shortfall) {
	limiting := make([]bool, len(s.resources))
	for _, c := range short.blamed {
		for _, at := range c.candidates {
			if _, r := s.room(c, at.node); r >= 0 && c.usable(at.node) {
				limiting[r] = true
			}
		}
	}
	for r, name := range s.resources {
		if limiting[r] {
			short.scarce = append(short.scarce, name)
		}
	}
}
