package placement

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-grove/grove/internal/kube"
)

// A class is a set of members that the search cannot tell apart.
type class struct {
	*reach
	// members are positions in the request, ordered by the pods' names.
	members []int
	example *Pod
	// requests is indexed like search.resources.
	requests []int64
	// devices are the indexes of the devices among the requests.
	devices []int
	sides   []side
	// packs are the positions in the request of those that hold the members.
	packs []int

	// placed has a node for each of the first members.
	placed []int
}

// classify groups the members by shape, by their packs, and by the conflicts
// that repel them, which is all that their labels can change.
func (s *search) classify(packs []Pack) {
	type classKey struct{ shape, repelledBy, packs string }
	packsOf, packKeys := make([][]int, len(s.members)), make([]string, len(s.members))
	for p, pack := range packs {
		for _, i := range pack.Members {
			if i < len(s.members) && !slices.Contains(packsOf[i], p) {
				packsOf[i] = append(packsOf[i], p)
				packKeys[i] += strconv.Itoa(p) + " "
			}
		}
	}
	classes := map[classKey]*class{}
	reaches := map[string]*reach{}
	repelledBy := make([]byte, len(s.conflicts))
	for _, i := range byName(s.members) {
		pod := s.members[i]
		demands := pod.asMember()
		clear(repelledBy)
		for k, c := range s.conflicts {
			if c.repels(pod) {
				repelledBy[k] = 1
			}
		}
		key := classKey{demands.shape, string(repelledBy), packKeys[i]}
		if classes[key] == nil {
			rules := demands.rules
			if reaches[rules.key] == nil {
				reaches[rules.key] = newReach(rules, s.nodes)
			}
			classes[key] = s.newClass(pod, reaches[rules.key])
			classes[key].packs = packsOf[i]
			s.classes = append(s.classes, classes[key])
		}
		classes[key].members = append(classes[key].members, i)
	}
}

func (s *search) newClass(example *Pod, reach *reach) *class {
	c := &class{reach: reach, example: example, sides: sidesOf(example, s.conflicts)}
	for r, name := range s.resources {
		c.requests = append(c.requests, example.requests[name])
		if c.requests[r] > 0 && isDevice(name) {
			c.devices = append(c.devices, r)
		}
	}
	return c
}

// byName returns the positions of the pods in an order that is their own. Hostnames
// come first, so that neighbouring ranks get neighbouring nodes.
func byName(pods []*Pod) []int {
	order := make([]int, len(pods))
	for i := range order {
		order[i] = i
	}
	slices.SortFunc(order, func(i, j int) int {
		a, b := pods[i].Object, pods[j].Object
		if c := cmp.Or(strings.Compare(a.Namespace, b.Namespace), kube.ComparePods(a, b)); c != 0 {
			return c
		}
		return strings.Compare(pods[i].Shape(), pods[j].Shape())
	})
	return order
}

// sortLargestFirst puts classes with devices first, then those that take the
// largest share of a node: small pods fit into gaps, and large ones do not.
func (s *search) sortLargestFirst() {
	largest := make([]int64, len(s.resources))
	for n := range s.nodes {
		for r, amount := range s.allocatable.row(n) {
			largest[r] = max(largest[r], amount)
		}
	}
	share := func(c *class) (dominant float64) {
		for r, request := range c.requests {
			dominant = max(dominant, float64(request)/float64(max(1, largest[r])))
		}
		return dominant
	}
	slices.SortStableFunc(s.classes, func(a, b *class) int {
		return cmp.Or(cmp.Compare(len(b.devices), len(a.devices)), cmp.Compare(share(b), share(a)))
	})
}

// resembles reports whether the two classes want the same room on the same nodes.
func (c *class) resembles(other *class) bool {
	return c.reach == other.reach && slices.Equal(c.requests, other.requests)
}

// blocker returns a required conflict that keeps the class off node n, or nil.
func (c *class) blocker(n int) *conflict {
	for i := range c.sides {
		if side := &c.sides[i]; side.required() && side.opponents(n) > 0 {
			return side.conflict
		}
	}
	return nil
}

// usable reports whether nothing but resources could keep the class off node n.
func (c *class) usable(n int) bool {
	return c.accepts(n) && c.blocker(n) == nil
}
