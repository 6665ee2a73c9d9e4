package placement

import (
	"cmp"
	"slices"
	"strings"
	"unique"

	"github.com/kubectl-grove/grove/internal/kube"
)

// A class is a set of members that the search cannot tell apart.
type class struct {
	// feasible narrows as packs confine the class to a domain.
	feasible *feasibleNodes
	// members are positions in the request, ordered by the pods' names.
	members []int
	example *Pod
	// requests is indexed like search.resources.
	requests []int64
	// devices are the indexes of the devices among the requests.
	devices []int
	// share is the largest part that a member takes of any resource of the largest node.
	share float64
	sides []side
	// filtered says that a filter judges the members, and id then tells the class from others.
	filtered bool
	id       uint64
	// picks says that one of their filters is a Picker.
	picks bool
	// packs are the positions in the request of those that hold the members.
	packs []int

	// placed has a node for each of the first members.
	placed []int
}

// classify groups the members by shape, by their packs, and by the terms that
// match them, which is all that their labels can change.
func (s *search) classify(packs []Pack) {
	type classKey struct {
		shape     unique.Handle[string]
		matchedBy string
		packs     *packSet
	}
	packsOf := packSets(packs, len(s.members))
	classes := map[classKey]*class{}
	feasible := map[unique.Handle[string]]*feasibleNodes{}
	matchedBy := make([]byte, len(s.conflicts))
	for _, i := range byName(s.members) {
		pod := s.members[i]
		keys := pod.memberKeys()
		clear(matchedBy)
		for k, c := range s.conflicts {
			if c.matches(pod) {
				matchedBy[k] = 1
			}
		}
		key := classKey{keys.shape, string(matchedBy), packsOf[i]}
		c := classes[key]
		if c == nil {
			if feasible[keys.rules] == nil {
				feasible[keys.rules] = s.feasibleFor(pod, keys.rules)
			}
			c = s.newClass(pod, feasible[keys.rules], packsOf[i].packs)
			classes[key], s.classes = c, append(s.classes, c)
		}
		c.members = append(c.members, i)
	}
}

// A packSet is shared by the members that are in the same packs.
type packSet struct{ packs []int }

func packSets(packs []Pack, members int) []*packSet {
	sets := slices.Repeat([]*packSet{{}}, members)
	// extended has, for each set, the one that also has the current pack.
	extended := map[*packSet]*packSet{}
	for p, pack := range packs {
		clear(extended)
		for _, i := range pack.Members {
			if i >= members || slices.Contains(sets[i].packs, p) {
				continue
			}
			if extended[sets[i]] == nil {
				extended[sets[i]] = &packSet{append(slices.Clip(sets[i].packs), p)}
			}
			sets[i] = extended[sets[i]]
		}
	}
	return sets
}

func (s *search) newClass(example *Pod, feasible *feasibleNodes, packs []int) *class {
	c := &class{feasible: feasible, example: example, requests: make([]int64, len(s.resources)), sides: sidesOf(example, s.conflicts), packs: packs}
	if c.filtered = !s.ignoreOthers && example.filtered(); c.filtered {
		c.id, s.filtered = hash(len(s.classes)), true
		c.picks = slices.ContainsFunc(example.demands, func(d Demand) bool { _, picks := d.Filter.(Picker); return picks })
	}
	for r, name := range s.resources {
		c.requests[r] = example.requests.of(name)
		if c.requests[r] > 0 && isDevice(name) {
			c.devices = append(c.devices, r)
		}
		if column, known := s.cluster.columns[name]; known {
			c.share = max(c.share, float64(c.requests[r])/float64(s.cluster.largest[column]))
		} else {
			c.share = max(c.share, float64(c.requests[r]))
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
	slices.SortStableFunc(s.classes, func(a, b *class) int {
		return cmp.Or(cmp.Compare(len(b.devices), len(a.devices)), cmp.Compare(b.share, a.share))
	})
}

// resembles reports whether the two classes request the same of the same nodes.
func (c *class) resembles(other *class) bool {
	return c.feasible == other.feasible && slices.Equal(c.requests, other.requests)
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
