package placement

import (
	"cmp"
	"container/heap"
	"math/bits"
	"slices"
)

// ordersPerStrategy is how many orders of the classes each strategy tries.
const ordersPerStrategy = 4

// A rank says how good a node is for the next member. Lower is better, and
// earlier fields outweigh later ones.
type rank struct {
	softTaints int32
	// penalty is preferred anti-affinity less preferred node affinity.
	penalty int64
	// idleDevices counts the node's kinds of device that the pod has no use
	// for, and could strand by taking the CPU and memory beside them.
	idleDevices int32
	fit         float64
}

type strategy func(*class, candidate) rank

// greedy places class after class, each member on its best node. When a class
// does not fit it goes first in the next attempt. The later strategies give
// up preferences for the sake of fitting at all.
func (s *search) greedy(classes []*class) bool {
	for _, strategy := range []strategy{s.preferred, s.tightest, s.emptiest} {
		order := slices.Clone(classes)
		for range ordersPerStrategy {
			stuck := slices.IndexFunc(order, func(c *class) bool { return !s.fill(c, strategy) })
			if stuck < 0 {
				return true
			}
			s.forgetAll(classes)
			if s.exhausted() {
				return false
			}
			if stuck == 0 {
				break
			}
			order = slices.Concat(order[stuck:stuck+1], order[:stuck], order[stuck+1:])
		}
	}
	return false
}

// preferred stands in for kube-scheduler's scoring, which a pinned pod forgoes.
// It packs devices, so that whole nodes stay free, and spreads other pods.
func (s *search) preferred(c *class, at candidate) rank {
	result := rank{
		softTaints:  at.softTaints,
		penalty:     -int64(at.preference),
		idleDevices: s.cluster.deviceKinds[at.node] - int32(len(c.devices)),
	}
	for i := range c.sides {
		// Growing only as the count doubles, this seldom outdates the ranks of
		// a whole domain.
		side := &c.sides[i]
		result.penalty += side.weight * int64(bits.Len32(uint32(side.opponents(at.node))))
	}
	if len(c.devices) == 0 {
		result.fit = -s.slack(c, at.node)
	}
	for _, r := range c.devices {
		result.fit += s.shareLeft(c, at.node, r)
	}
	return result
}

func (s *search) tightest(c *class, at candidate) rank { return rank{fit: s.slack(c, at.node)} }

func (s *search) emptiest(c *class, at candidate) rank { return rank{fit: -s.slack(c, at.node)} }

// slack sums the shares that a member would leave of the resources it uses.
func (s *search) slack(c *class, n int) (sum float64) {
	for r, request := range c.requests {
		if request > 0 {
			sum += s.shareLeft(c, n, r)
		}
	}
	return sum
}

func (s *search) shareLeft(c *class, n, r int) float64 {
	return float64(s.free[r][n]-c.requests[r]) / float64(s.allocatable[r][n])
}

// fill places all members of the class, or as many as it can and returns false.
func (s *search) fill(c *class, rankOf strategy) bool {
	queue := s.shortlist(c, rankOf)
	heap.Init(queue)
	// Placing a member can only worsen the ranks of other nodes, so it is enough
	// to bring the best one up to date before using it.
	for len(c.placed) < len(c.members) && queue.Len() > 0 {
		best := &(*queue)[0]
		at := c.feasible.candidates[best.candidate]
		if !s.fits(c, at.node) {
			heap.Pop(queue)
		} else if current := rankOf(c, at); current != best.rank {
			best.rank = current
			heap.Fix(queue, 0)
		} else {
			s.assume(c, at.node)
		}
	}
	return len(c.placed) == len(c.members)
}

// shortlist ranks the candidates that fit. Without conflicts, a member changes
// no node but its own, so k members need no more than the best k, unless a filter refuses those.
func (s *search) shortlist(c *class, rankOf strategy) *rankQueue {
	keep := len(c.members)
	if len(c.sides) > 0 || c.filtered {
		keep = len(c.feasible.candidates)
	}
	list := slices.Grow(s.queue[:0], min(2*keep, len(c.feasible.candidates)))
	var cutoff ranked
	trimmed := false
	for i, at := range c.feasible.candidates {
		if !s.fitsUnfiltered(c, at.node) {
			continue
		}
		if next := (ranked{rankOf(c, at), i}); !trimmed || compareRanked(next, cutoff) < 0 {
			list = append(list, next)
		}
		if len(list) == 2*keep {
			slices.SortFunc(list, compareRanked)
			list, cutoff, trimmed = list[:keep], list[keep-1], true
		}
	}
	s.queue = list
	return &s.queue
}

type ranked struct {
	rank
	candidate int
}

// rankQueue is a heap with the best candidate on top.
type rankQueue []ranked

func (q *rankQueue) Len() int      { return len(*q) }
func (q *rankQueue) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *rankQueue) Push(x any)    { *q = append(*q, x.(ranked)) } //nolint:forcetypeassert // heap.Push is given nothing else

func (q *rankQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}

func (q *rankQueue) Less(i, j int) bool { return compareRanked((*q)[i], (*q)[j]) < 0 }

func compareRanked(a, b ranked) int {
	switch {
	case a.softTaints != b.softTaints:
		return cmp.Compare(a.softTaints, b.softTaints)
	case a.penalty != b.penalty:
		return cmp.Compare(a.penalty, b.penalty)
	case a.idleDevices != b.idleDevices:
		return cmp.Compare(a.idleDevices, b.idleDevices)
	case a.fit != b.fit:
		return cmp.Compare(a.fit, b.fit)
	default:
		return cmp.Compare(a.candidate, b.candidate)
	}
}
