package placement

import (
	"encoding/binary"
	"slices"
	"strconv"
)

// noTwin marks a candidate that is the first of its kind.
const noTwin = -1

// exact tries every arrangement, depth first, until one fits or the steps run
// out. It skips mirror images in two ways: the members of a class take
// candidates in order, and of two twin nodes the later never takes more.
// It places the classes on top of what is placed, or changes nothing.
func (s *search) exact(classes []*class) bool {
	if len(classes) == 0 {
		return true
	}
	if !s.promising(classes) {
		return false
	}
	c := classes[0]
	twin := s.twins(c, classes)
	taken := make([]int, len(c.candidates))

	var extend func(from int) bool
	extend = func(from int) bool {
		left := len(c.members) - len(c.placed)
		if left == 0 {
			return s.exact(classes[1:])
		}
		if s.capacity(c, from, left) < left {
			return false
		}
		for i := from; i < len(c.candidates) && !s.exhausted(); i++ {
			n := c.candidates[i].node
			if !s.fits(c, n) || twin[i] != noTwin && taken[i] == taken[twin[i]] {
				continue
			}
			s.put(c, n)
			taken[i]++
			if extend(i) {
				return true
			}
			taken[i]--
			s.takeBack(c)
		}
		return false
	}
	return extend(0)
}

// promising reports whether each class still fits by itself, and all of them
// into the sum of the gaps that are large enough for any.
func (s *search) promising(classes []*class) bool {
	for _, c := range classes {
		if s.capacity(c, 0, len(c.members)) < len(c.members) {
			return false
		}
	}
	open := make([]bool, len(s.nodes))
	for _, c := range classes {
		for _, at := range c.candidates {
			open[at.node] = open[at.node] || s.fits(c, at.node)
		}
	}
	free := make([]int64, len(s.resources))
	for n := range s.nodes {
		s.steps++
		if open[n] {
			for r, amount := range s.free.row(n) {
				free[r] = addCapped(free[r], amount)
			}
		}
	}
	for r := range s.resources {
		if needed(classes, r) > free[r] {
			return false
		}
	}
	return true
}

// twins returns, for each candidate, the nearest earlier one that could swap
// places with it without any member noticing.
func (s *search) twins(c *class, rest []*class) []int {
	var reaches []*reach
	for _, other := range rest {
		if !slices.Contains(reaches, other.reach) {
			reaches = append(reaches, other.reach)
		}
	}
	twin := make([]int, len(c.candidates))
	latest := map[string]int{}
	var state []byte
	for i, at := range c.candidates {
		state = s.appendState(state[:0], at.node, reaches)
		s.steps += len(s.resources) + len(reaches) + len(s.conflicts)
		twin[i] = noTwin
		if earlier, ok := latest[string(state)]; ok {
			twin[i] = earlier
		}
		latest[string(state)] = i
	}
	return twin
}

// appendState encodes all that decides which members can go on node n.
func (s *search) appendState(state []byte, n int, reaches []*reach) []byte {
	for _, free := range s.free.row(n) {
		state = binary.AppendVarint(state, free)
	}
	for _, r := range reaches {
		state = strconv.AppendBool(state, r.accepts(n))
	}
	for _, c := range s.conflicts {
		switch d := c.domain[n]; {
		case !c.required():
		case d != noDomain && c.size[d] == 1:
			// A domain of one node moves with it, so only its content matters.
			state = strconv.AppendBool(state, c.holders[d] > 0)
			state = strconv.AppendBool(state, c.repelled[d] > 0)
		default:
			state = binary.AppendVarint(append(state, '#'), int64(d))
		}
	}
	return state
}
