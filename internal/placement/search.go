package placement

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// stepBudget bounds the greedy retries, and again the exact search. A step is
// about one look at one node; a clock would make answers differ between runs.
const stepBudget = 3_000_000

// A search is the working state of one Place. It refers to nodes and resources
// by their index, and changes only its own copy of what is free.
type search struct {
	cluster *Cluster
	// nodes are those in scope, sorted by name.
	nodes   []*node
	members []*Pod
	// resources are those that some member requests, devices first.
	resources         []corev1.ResourceName
	allocatable, free table

	conflicts []*conflict
	classes   []*class
	steps     int
	// queue is kept between fills for its memory.
	queue rankQueue
}

// A table has an amount for each node and resource.
type table struct {
	width int
	cells []int64
}

func newTable(nodes, resources int) table {
	return table{resources, make([]int64, nodes*resources)}
}

func (t table) row(n int) []int64 {
	return t.cells[n*t.width : (n+1)*t.width]
}

func newSearch(cluster *Cluster, scope []*node, members []*Pod, packs ...Pack) *search {
	s := &search{
		cluster:   cluster,
		nodes:     scope,
		members:   members,
		resources: requestedResources(members),
		conflicts: findConflicts(cluster, scope, members),
	}
	s.allocatable, s.free = newTable(len(scope), len(s.resources)), newTable(len(scope), len(s.resources))
	for i, n := range scope {
		allocatable, free := s.allocatable.row(i), s.free.row(i)
		for r, name := range s.resources {
			allocatable[r] = n.allocatable[name]
			// An overcommitted node still takes a pod that requests none.
			free[r] = max(0, allocatable[r]-n.requested[name])
		}
	}
	s.classify(packs)
	s.sortLargestFirst()
	return s
}

// requestedResources lists devices first, since of several shortages theirs is
// the one to report.
func requestedResources(pods []*Pod) []corev1.ResourceName {
	rank := map[corev1.ResourceName]int{}
	for _, pod := range pods {
		for name := range pod.requests {
			if isDevice(name) {
				rank[name] = 0
			} else {
				rank[name] = 1
			}
		}
	}
	return slices.SortedFunc(maps.Keys(rank), func(a, b corev1.ResourceName) int {
		return cmp.Or(cmp.Compare(rank[a], rank[b]), cmp.Compare(a, b))
	})
}

// fits reports whether one more member fits on n, a candidate of the class.
func (s *search) fits(c *class, n int) bool {
	s.steps += 1 + len(c.sides)
	for r, free := range s.free.row(n) {
		if free < c.requests[r] {
			return false
		}
	}
	return c.blocker(n) == nil
}

// room returns how many members the free resources of node n would hold, up to
// the size of the gang, and the resource that allows no more, or -1.
func (s *search) room(c *class, n int) (members, limit int) {
	members, limit = len(s.members), -1
	for r, free := range s.free.row(n) {
		if request := c.requests[r]; request > 0 && free/request < int64(members) {
			members, limit = int(free/request), r
		}
	}
	return members, limit
}

// capacity is an upper bound on how many more members fit on the candidates
// from the given position on. It stops counting at enough.
func (s *search) capacity(c *class, from, enough int) int {
	bound := s.capacityUnder(nil, c, from, enough)
	for i := range c.sides {
		if side := &c.sides[i]; side.exclusive {
			bound = s.capacityUnder(side.topology, c, from, bound)
		}
	}
	return bound
}

// capacityUnder counts one member for each domain of apart, which may be nil.
func (s *search) capacityUnder(apart *topology, c *class, from, enough int) int {
	total := 0
	taken := map[int]bool{}
	for i := from; i < len(c.candidates) && total < enough; i++ {
		n := c.candidates[i].node
		switch {
		case !s.fits(c, n):
		case apart == nil || apart.domain[n] == noDomain:
			room, _ := s.room(c, n)
			total += room
		case !taken[apart.domain[n]]:
			taken[apart.domain[n]] = true
			total++
		}
	}
	return min(total, enough)
}

// put places the next member of the class on node n.
func (s *search) put(c *class, n int) {
	c.placed = append(c.placed, n)
	s.account(c, n, +1)
}

// takeBack undoes the last put of the class.
func (s *search) takeBack(c *class) {
	last := len(c.placed) - 1
	s.account(c, c.placed[last], -1)
	c.placed = c.placed[:last]
}

func (s *search) account(c *class, n int, sign int32) {
	free := s.free.row(n)
	for r, request := range c.requests {
		free[r] -= int64(sign) * request
	}
	for i := range c.sides {
		if side := &c.sides[i]; side.domain[n] != noDomain {
			side.ours[side.domain[n]] += sign
		}
	}
}

func (s *search) exhausted() bool { return s.steps >= stepBudget }

func (s *search) assignment() []string {
	names := make([]string, len(s.members))
	for _, c := range s.classes {
		for i, member := range c.members {
			names[member] = s.nodes[c.placed[i]].object.Name
		}
	}
	return names
}
