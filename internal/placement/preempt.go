package placement

import (
	"cmp"
	"maps"
	"slices"
)

const (
	// exactVictims is the most victims of which every choice is tried, and
	// exactNodeVisits what those trials may cost: each looks at every node.
	exactVictims    = 16
	exactNodeVisits = 100_000
)

// Victim is occupants that can only be evicted together. An occupant may be in several victims.
type Victim struct {
	Pods     []Occupant
	Priority int32
}

// Occupant is a pod on its node.
type Occupant struct {
	*Pod
	Node string
	// Budget is what its eviction draws on, or nil.
	Budget *Budget
}

// Budget is how many of some pods may be evicted.
type Budget struct{ Allowed int }

// Preemption is a placement, and the evictions that make room for it.
type Preemption struct {
	Nodes []string
	Evict []Occupant
}

// Preempt looks for the fewest pods whose eviction lets the request fit, and
// returns nil if it finds none. It leaves the cluster and the budgets unchanged.
// Among many victims the choice is a good one, and among few the best.
func (c *Cluster) Preempt(req Request, victims []Victim) *Preemption {
	req.Later = nil
	e := &eviction{cluster: c.Without(func(*Pod) bool { return false }), request: req, victims: victims, takers: map[*Pod]int{}, spent: map[*Budget]int{}}
	bySize := slices.Clone(victims)
	slices.SortStableFunc(bySize, func(a, b Victim) int {
		return cmp.Or(cmp.Compare(len(a.Pods), len(b.Pods)), cmp.Compare(a.Priority, b.Priority))
	})
	e.take(victims...)
	nodes, _ := e.cluster.Place(req)
	if e.spare(victims...); nodes == nil {
		return nil
	}
	for _, order := range [][]Victim{bySize, byNodeCost(bySize, req.Pods)} {
		if !e.takeFirst(order) {
			e.takeFirst(e.affordable(order))
		}
	}
	if len(victims) <= exactVictims {
		e.trials = exactNodeVisits / max(1, len(c.nodes))
		e.take(victims...)
		e.tryAll(bySize, nodes, map[*Pod]bool{})
	}
	return e.best
}

// byNodeCost puts first the victims on the nodes that take the fewest evictions to clear.
func byNodeCost(victims []Victim, members []*Pod) []Victim {
	wanted := requestedResources(members)[0]
	// A victim of many pods is cheap only to a gang that can use all their room.
	price := func(v Victim) float64 { return max(1, float64(len(v.Pods))/float64(len(members))) }
	priced, nodeCost := map[*Pod]bool{}, map[string]float64{}
	for _, v := range victims {
		for _, o := range v.Pods {
			if !priced[o.Pod] && o.requests[wanted] > 0 {
				priced[o.Pod] = true
				nodeCost[o.Node] += price(v)
			}
		}
	}
	cost := func(v Victim) float64 {
		cheapest := slices.MinFunc(v.Pods, func(a, b Occupant) int { return cmp.Compare(nodeCost[a.Node], nodeCost[b.Node]) })
		return max(price(v), nodeCost[cheapest.Node])
	}
	return slices.SortedStableFunc(slices.Values(victims), func(a, b Victim) int { return cmp.Compare(cost(a), cost(b)) })
}

// An eviction is the working state of one Preempt.
type eviction struct {
	cluster *Cluster
	request Request
	victims []Victim
	// takers counts, for each pod that is off its node, the taken victims that have it.
	takers map[*Pod]int
	spent  map[*Budget]int
	trials int
	best   *Preemption
}

func (e *eviction) take(victims ...Victim) {
	for _, v := range victims {
		for _, o := range v.Pods {
			if e.takers[o.Pod]++; e.takers[o.Pod] == 1 {
				e.cluster.Remove(o.Pod, o.Node)
				e.spent[o.Budget]++
			}
		}
	}
}

func (e *eviction) spare(victims ...Victim) {
	for _, v := range victims {
		for _, o := range v.Pods {
			if e.takers[o.Pod]--; e.takers[o.Pod] == 0 {
				delete(e.takers, o.Pod)
				e.cluster.Add(o.Pod, o.Node)
				e.spent[o.Budget]--
			}
		}
	}
}

func (e *eviction) overdraws(v Victim) bool {
	return slices.ContainsFunc(v.Pods, func(o Occupant) bool {
		return o.Budget != nil && e.takers[o.Pod] > 0 && e.spent[o.Budget] > o.Budget.Allowed
	})
}

// affordable keeps, in order, the victims that the budgets allow all at once.
func (e *eviction) affordable(victims []Victim) []Victim {
	var kept []Victim
	for _, v := range victims {
		if e.take(v); e.overdraws(v) {
			e.spare(v)
		} else {
			kept = append(kept, v)
		}
	}
	e.spare(kept...)
	return kept
}

// offer records what is taken now, if that is the best so far. It reports whether the budgets allow it.
func (e *eviction) offer(nodes []string) bool {
	if slices.ContainsFunc(e.victims, e.overdraws) {
		return false
	}
	if e.best == nil || len(e.takers) < len(e.best.Evict) {
		e.best = &Preemption{Nodes: nodes}
		listed := map[*Pod]bool{}
		for _, v := range e.victims {
			for _, o := range v.Pods {
				if e.takers[o.Pod] > 0 && !listed[o.Pod] {
					listed[o.Pod], e.best.Evict = true, append(e.best.Evict, o)
				}
			}
		}
	}
	return true
}

// takeFirst takes as few of the first victims as make room, and then spares
// those that the placement does not need. It reports whether that was allowed.
func (e *eviction) takeFirst(victims []Victim) bool {
	var nodes []string
	low, high := 0, len(victims)+1
	for low < high {
		middle := (low + high) / 2
		e.take(victims[:middle]...)
		if found, short := e.cluster.Place(e.request); short == nil {
			nodes, high = found, middle
		} else {
			low = middle + 1
		}
		e.spare(victims[:middle]...)
	}
	if nodes == nil {
		return false
	}

	e.take(victims[:high]...)
	var needed []Victim
	members := e.cluster.arrive(e.request.Pods, nodes)
	for _, v := range slices.Backward(victims[:high]) {
		e.spare(v)
		if slices.ContainsFunc(v.Pods, func(o Occupant) bool { return e.takers[o.Pod] == 0 && members.hinderedBy(o) }) {
			e.take(v)
			needed = append(needed, v)
		}
	}
	members.leave()
	defer e.spare(needed...)
	return e.offer(nodes)
}

// tryAll decides on each of the victims, which are taken and make room for
// these nodes. The lost pods are those of the victims that it has decided to keep taken.
func (e *eviction) tryAll(victims []Victim, nodes []string, lost map[*Pod]bool) {
	if e.best != nil && len(lost) >= len(e.best.Evict) {
		return
	}
	if len(victims) == 0 {
		e.offer(nodes)
		return
	}
	if e.trials--; e.trials < 0 {
		return
	}
	rest, v := victims[:len(victims)-1], victims[len(victims)-1]
	e.spare(v)
	if others, short := e.cluster.Place(e.request); short == nil {
		e.tryAll(rest, others, lost)
	}
	e.take(v)
	lost = maps.Clone(lost)
	for _, o := range v.Pods {
		lost[o.Pod] = true
	}
	e.tryAll(rest, nodes, lost)
}
