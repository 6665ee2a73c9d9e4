package placement

import "slices"

const (
	// exactVictims is the most victims of which every choice is tried, and
	// exactSteps what those trials may cost: each looks at every node and victim.
	exactVictims = 16
	exactSteps   = 2_000_000
)

// Preemption is a placement, and the evictions that it needs.
type Preemption struct {
	Nodes []string
	// Evict is in the order of the victims.
	Evict []Occupant
}

// Preempt chooses victims whose eviction lets the request fit, and returns nil if
// it finds none. From the highest priority down, it loses the least work and then
// the fewest pods. Among many victims the choice is a good one, and among few the
// best. It leaves the cluster and the budgets unchanged.
func (c *Cluster) Preempt(req Request, given []Victim) *Preemption {
	req.Later = nil
	e := &preemption{cluster: c.clone(), request: req, spent: map[*Budget]int{}}
	victims := slices.DeleteFunc(c.newVictims(given), func(v *victim) bool { return overBudget(v.pods) })
	if nodes, _ := e.find(); nodes != nil {
		return &Preemption{Nodes: nodes}
	}
	victims = c.withoutLastSupporters(victims, req.Pods)
	e.take(victims...)
	nodes, _ := e.find()
	if e.spare(victims...); nodes == nil {
		return nil
	}
	e.greedy(victims)
	e.greedy(byNodeCost(victims, req.Pods))

	// A victim that costs more than the best choice cannot be part of a better one.
	victims = slices.DeleteFunc(victims, func(v *victim) bool { return e.best != nil && v.cost.compare(e.bestCost) >= 0 })
	if len(victims) <= exactVictims {
		e.trials = exactSteps / (len(c.nodes) + len(req.Pods) + len(podsOf(victims)))
		e.take(victims...)
		if nodes, _ := e.find(); nodes != nil {
			e.exact(victims, nil, nodes)
		}
	}
	return e.best
}

// A preemption is the working state of one Preempt, on its own copy of the cluster.
type preemption struct {
	cluster *Cluster
	request Request
	// spent counts the pods that are off their nodes, by budget.
	spent    map[*Budget]int
	trials   int
	best     *Preemption
	bestCost cost
}

func (e *preemption) find() (nodes []string, gaveUp bool) {
	return scope{cluster: e.cluster}.find(e.request)
}

func (e *preemption) take(victims ...*victim) {
	for _, v := range victims {
		for _, pod := range v.pods {
			if pod.takers++; pod.takers == 1 {
				e.cluster.Remove(pod.Pod, pod.Node)
				e.spent[pod.Budget]++
			}
		}
	}
}

func (e *preemption) spare(victims ...*victim) {
	for _, v := range victims {
		for _, pod := range v.pods {
			if pod.takers--; pod.takers == 0 {
				if e.spent[pod.Budget]--; pod.present {
					e.cluster.Add(pod.Pod, pod.Node)
				}
			}
		}
	}
}

func overBudget(pods []*victimPod) bool {
	spent := map[*Budget]int{}
	return slices.ContainsFunc(pods, func(pod *victimPod) bool {
		spent[pod.Budget]++
		return pod.Budget != nil && spent[pod.Budget] > pod.Budget.Allowed
	})
}

// offer records a choice if it is the best so far. It reports whether the budgets allow it.
func (e *preemption) offer(victims []*victim, nodes []string) bool {
	pods := podsOf(victims)
	if overBudget(pods) {
		return false
	}
	if total := costOf(pods); e.best == nil || total.compare(e.bestCost) < 0 {
		e.best, e.bestCost = &Preemption{Nodes: nodes}, total
		for _, pod := range pods {
			e.best.Evict = append(e.best.Evict, pod.Occupant)
		}
	}
	return true
}

// greedy takes victims in an order in which priority never falls. It settles the
// highest priority that it needs while all lower ones are free to take, then the next.
func (e *preemption) greedy(order []*victim) {
	var settled []*victim
	defer func() { e.spare(settled...) }()
	for len(order) > 0 {
		needed, nodes := e.takeFirst(order)
		if nodes != nil && !e.offer(slices.Concat(settled, needed), nodes) {
			order = e.withinBudgets(order, needed)
			if needed, nodes = e.takeFirst(order); nodes != nil {
				e.offer(slices.Concat(settled, needed), nodes)
			}
		}
		if len(needed) == 0 {
			return
		}
		highest := needed[0].priority()
		needed = slices.DeleteFunc(needed, func(v *victim) bool { return v.priority() < highest })
		e.take(needed...)
		settled = append(settled, needed...)
		order = order[:slices.IndexFunc(order, func(v *victim) bool { return v.priority() == highest })]
	}
}

// takeFirst finds the shortest prefix of the victims that lets the request fit. It
// returns the placement and, last first, the victims that this needs. It changes nothing.
func (e *preemption) takeFirst(victims []*victim) (needed []*victim, nodes []string) {
	taken := 0
	takeExactly := func(count int) {
		e.take(victims[min(taken, count):count]...)
		e.spare(victims[count:max(taken, count)]...)
		taken = count
	}
	low, high := 0, len(victims)+1
	for low < high {
		takeExactly((low + high) / 2)
		if found, _ := e.find(); found != nil {
			nodes, high = found, taken
		} else {
			low = taken + 1
		}
	}
	if nodes == nil {
		takeExactly(0)
		return nil, nil
	}
	takeExactly(high)
	needed = e.reprieve(victims[:high], nodes)
	e.spare(needed...)
	return needed, nodes
}

// withinBudgets keeps, in order, victims that the budgets allow all at once. The useful ones get their share first.
func (e *preemption) withinBudgets(victims, useful []*victim) []*victim {
	allowed := map[*victim]bool{}
	slices.Reverse(useful)
	for _, v := range slices.Concat(useful, victims) {
		if allowed[v] {
			continue
		}
		e.take(v)
		allowed[v] = !slices.ContainsFunc(v.pods, func(pod *victimPod) bool { return pod.Budget != nil && e.spent[pod.Budget] > pod.Budget.Allowed })
		if !allowed[v] {
			e.spare(v)
		}
	}
	victims = slices.DeleteFunc(slices.Clone(victims), func(v *victim) bool { return !allowed[v] })
	e.spare(victims...)
	return victims
}

// exact decides on each of the open victims, dearest first. They and the chosen
// ones are taken, which lets the request fit on these nodes.
func (e *preemption) exact(open, chosen []*victim, nodes []string) {
	if pods := podsOf(chosen); overBudget(pods) || e.best != nil && costOf(pods).compare(e.bestCost) >= 0 {
		return
	}
	if len(open) == 0 {
		e.offer(chosen, nodes)
		return
	}
	if e.trials--; e.trials < 0 {
		return
	}
	rest, v := open[:len(open)-1], open[len(open)-1]
	e.spare(v)
	if others, gaveUp := e.find(); others != nil {
		e.exact(rest, chosen, others)
	} else if gaveUp {
		e.trials = 0 // That one trial cost more than all may.
	}
	e.take(v)
	e.exact(rest, append(chosen, v), nodes)
}
