package placement

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// explain says why the search found nothing for a request.
func (sc scope) explain(req Request, gaveUp bool) *Shortfall {
	req = sc.complete(req).required()
	s := newSearch(sc, req.Pods)
	evident := s.evidentShortfall()
	short := evident
	if slices.ContainsFunc(req.Packs, req.hasPodsIn) {
		short = newPacking(sc, req).explainPacks(evident)
	} else if evident == nil {
		short = s.jointShortfall()
	}
	short.GaveUp, short.LabelsMatter = gaveUp && evident == nil, slices.ContainsFunc(req.Pods, (*Pod).coupled)
	short.conflicted = short.LabelsMatter || slices.ContainsFunc(req.Pods, func(p *Pod) bool { return len(p.holds) > 0 || p.filtered() })
	for _, c := range s.conflicts {
		if c.required() {
			short.conflicted = true
			short.LabelsMatter = short.LabelsMatter || c.reason == AntiAffinity
		}
	}
	return short
}

// evidentShortfall checks conditions that any placement must meet, and returns nil if
// all hold. The most lasting come first, so that other pods seldom change the message.
func (s *search) evidentShortfall() *Shortfall {
	rejected := slices.IndexFunc(s.classes, func(c *class) bool { return len(c.feasible.candidates) == 0 })
	if rejected < 0 {
		rejected = slices.IndexFunc(s.classes, func(c *class) bool {
			return !slices.ContainsFunc(c.feasible.candidates, func(at candidate) bool { return c.blocker(at.node) == nil && s.unsuited(c, at.node) == nil })
		})
	}
	if rejected >= 0 {
		return s.newShortfall(noNodeAccepts, s.classes[rejected:rejected+1], make([]bool, len(s.cluster.nodes)), "")
	}
	unfit := s.firstUnfit(s.classes)
	for r := range s.resources {
		users := slices.DeleteFunc(slices.Clone(s.classes), func(c *class) bool { return c.requests[r] == 0 })
		if supply := s.supply(users, r); supply.free < needed(users, r) {
			return s.resourceShortfall(users, r, supply)
		}
		if unfit != nil && unfit.requests[r] > 0 {
			if supply := s.supply([]*class{unfit}, r); supply.pieces < int64(len(unfit.members)) {
				return s.resourceShortfall([]*class{unfit}, r, supply)
			}
		}
	}
	if unfit != nil {
		return s.classShortfall(unfit)
	}
	return nil
}

// classShortfall explains a class that would not fit even by itself, though no one resource is short.
func (s *search) classShortfall(c *class) *Shortfall {
	capacity := s.capacity(c, 0, len(c.members))
	cause := tooFewPlaces
	if capacity == 0 {
		cause = noNodeAccepts
	}
	open := make([]bool, len(s.cluster.nodes))
	for _, at := range c.feasible.candidates {
		open[at.node] = s.fits(c, at.node)
	}
	short := s.newShortfall(cause, []*class{c}, open, "")
	short.Capacity, short.insufficient = capacity, s.limitingResources(short.blamed)
	if pickable, why := s.pickable(c, 0, capacity+1); pickable == capacity {
		short.limits = append(short.limits, *why)
	}
	unlimited := s.capacityUnder(nil, c, 0, len(c.members))
	for _, limit := range c.limits() {
		if s.capacityUnder(&limit, c, 0, unlimited) < unlimited && !slices.Contains(short.limits, limit.why()) {
			short.limits = append(short.limits, limit.why())
		}
	}
	if why := s.limitingFilter(c); why != nil && len(short.limits) == 0 {
		short.limits = append(short.limits, *why)
	}
	return short
}

// limitingFilter returns the refusal on the first node that takes some members, but fewer than its resources would.
func (s *search) limitingFilter(c *class) *Exclusion {
	for _, at := range c.feasible.candidates {
		if !c.filtered || !s.fits(c, at.node) {
			continue
		}
		most, _ := s.nodeCapacity(c, at.node, len(c.members))
		if admitted := s.admitted(c, at.node, most); admitted < most {
			return s.refusal(c, at.node, admitted+1)
		}
	}
	return nil
}

// jointShortfall explains classes that fit one by one but not together.
func (s *search) jointShortfall() *Shortfall {
	short := s.newShortfall(noArrangement, s.classes, s.usable(s.classes), "")
	short.insufficient = s.limitingResources(s.classes)
	for _, c := range s.classes {
		for _, rule := range c.rules {
			if part, spread := rule.(spreadPart); (!spread || part.required) && !slices.Contains(short.limits, rule.exclusion()) {
				short.limits = append(short.limits, rule.exclusion())
			}
		}
	}
	return short
}

// usable marks the nodes that nothing but resources could close to all of the classes.
func (s *search) usable(classes []*class) []bool {
	usable := make([]bool, len(s.cluster.nodes))
	// A gang of many sizes has many classes with the same nodes.
	var marked *feasibleNodes
	for _, c := range classes {
		if c.feasible == marked {
			continue
		}
		for _, at := range c.feasible.candidates {
			usable[at.node] = usable[at.node] || c.blocker(at.node) == nil && s.unsuited(c, at.node) == nil
		}
		if c.independent() && !c.filtered {
			marked = c.feasible
		}
	}
	return usable
}

// A supply is what the nodes usable by some classes have of one resource.
type supply struct {
	usable                          []bool
	free, mostFree, mostAllocatable int64
	// perPod is the largest request, and pieces how many of it are free.
	perPod, pieces int64
}

func (s *search) supply(users []*class, r int) supply {
	result := supply{usable: s.usable(users)}
	for _, c := range users {
		result.perPod = max(result.perPod, c.requests[r])
	}
	for n, usable := range result.usable {
		if !usable {
			continue
		}
		free := s.free[r].on(n)
		result.free, result.mostFree = addCapped(result.free, free), max(result.mostFree, free)
		result.mostAllocatable = max(result.mostAllocatable, s.allocatable[r][n])
		if free >= result.perPod {
			result.pieces = addCapped(result.pieces, free/result.perPod)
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

func (s *search) resourceShortfall(users []*class, r int, supply supply) *Shortfall {
	name, need := s.resources[r], needed(users, r)
	ceiling := supply.mostAllocatable
	if s.cluster.ideal {
		ceiling = supply.mostFree
	}
	cause := fragmented
	switch {
	case ceiling > 0 && supply.perPod > ceiling:
		cause = podTooLarge
	case supply.free < need:
		cause = tooLittleFree
	}

	// The example is a pod with the largest request.
	slices.SortStableFunc(users, func(a, b *class) int { return cmp.Compare(b.requests[r], a.requests[r]) })
	short := s.newShortfall(cause, users, supply.usable, name)
	short.insufficient = []corev1.ResourceName{name}
	short.Needed, short.PerPod = kube.QuantityOf(name, need), kube.QuantityOf(name, supply.perPod)
	short.Free, short.MostFree = kube.QuantityOf(name, supply.free), kube.QuantityOf(name, supply.mostFree)
	if cause == fragmented {
		short.Capacity = int(supply.pieces)
	}
	return short
}

// newShortfall counts the nodes, and gives the reasons of the first blamed pod for those that are not usable.
func (s *search) newShortfall(cause cause, blamed []*class, usable []bool, resource corev1.ResourceName) *Shortfall {
	short := &Shortfall{
		Pod:      blamed[0].example.Object.Name,
		Pods:     headcount(blamed),
		Resource: resource,
		Ideal:    s.cluster.ideal,
		cause:    cause,
		blamed:   blamed,
		nodeSet:  s.cluster.nodeSet,
	}
	r := slices.Index(s.resources, resource)
	counts := map[Exclusion]int{}
	for n := range usable {
		if usable[n] {
			short.Usable++
		} else if s.contains(n) && (r < 0 || s.allocatable[r][n] > 0) {
			counts[s.exclusion(blamed[0], n)]++
		}
	}
	for exclusion, nodes := range counts {
		exclusion.Nodes = nodes
		short.Excluded = append(short.Excluded, exclusion)
	}
	slices.SortFunc(short.Excluded, func(a, b Exclusion) int {
		return cmp.Or(cmp.Compare(b.Nodes, a.Nodes), cmp.Compare(a.Reason, b.Reason), cmp.Compare(a.Detail, b.Detail))
	})
	return short
}

// exclusion says why no member of the class fits on node n.
func (s *search) exclusion(c *class, n int) Exclusion {
	if why := c.feasible.rejected[n]; why != nil {
		return *why
	}
	if blocker := c.blocker(n); blocker != nil {
		return blocker.exclusion()
	}
	if why := s.unsuited(c, n); why != nil {
		return *why
	}
	if members, limit := s.nodeCapacity(c, n, len(s.members)); members == 0 {
		return Exclusion{Reason: Full, Detail: string(s.resources[limit])}
	}
	return *s.refusal(c, n, 1)
}

// limitingResources returns those that are the first to run out on some node.
func (s *search) limitingResources(classes []*class) (names []corev1.ResourceName) {
	limiting := make([]bool, len(s.resources))
	for _, c := range classes {
		for _, at := range c.feasible.candidates {
			if _, r := s.nodeCapacity(c, at.node, len(s.members)); r >= 0 && c.blocker(at.node) == nil {
				limiting[r] = true
			}
		}
	}
	for r, name := range s.resources {
		if limiting[r] {
			names = append(names, name)
		}
	}
	return names
}
