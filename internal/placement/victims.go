package placement

import (
	"cmp"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Victim is occupants that can only be evicted together. An occupant may be in several victims.
type Victim struct{ Pods []Occupant }

// Occupant is a pod on its node.
type Occupant struct {
	*Pod
	Node string
	// Budget is what its eviction draws on, or nil.
	Budget *Budget
	// Work is what its eviction would lose, in any one unit.
	Work int64
}

// Budget is how many of some pods may be evicted.
type Budget struct{ Allowed int }

// A victim is a Victim within one Preempt.
type victim struct {
	pods []*victimPod
	cost cost
}

// priority is the highest of its pods.
func (v *victim) priority() int32 { return v.cost[0].priority }

// A victimPod is shared by the victims that have it.
type victimPod struct {
	Occupant
	// position is its place among the pods as they were given.
	position int
	priority int32
	// present is false for a pod that the cluster does not have on that node.
	present bool
	// takers counts its victims that are taken. While there is one, the pod is off its node.
	takers int
}

// A cost is what evicting some pods loses, highest priority first.
type cost []loss

type loss struct {
	priority int32
	work     int64
	pods     int
}

// compare orders costs by the highest priority at which they differ.
func (c cost) compare(other cost) int {
	return slices.CompareFunc(c, other, func(a, b loss) int {
		return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.work, b.work), cmp.Compare(a.pods, b.pods))
	})
}

func costOf(pods []*victimPod) cost {
	var c cost
	for _, pod := range pods {
		i, found := slices.BinarySearchFunc(c, pod.priority, func(l loss, priority int32) int { return cmp.Compare(priority, l.priority) })
		if !found {
			c = slices.Insert(c, i, loss{priority: pod.priority})
		}
		c[i].work = addCapped(c[i].work, max(0, pod.Work))
		c[i].pods++
	}
	return c
}

// podsOf lists each pod once, in the order given.
func podsOf(victims []*victim) []*victimPod {
	var pods []*victimPod
	for _, v := range victims {
		pods = append(pods, v.pods...)
	}
	slices.SortFunc(pods, func(a, b *victimPod) int { return cmp.Compare(a.position, b.position) })
	return slices.Compact(pods)
}

// newVictims returns the victims cheapest first, and otherwise in the order given.
func (c *Cluster) newVictims(given []Victim) []*victim {
	var victims []*victim
	shared := make(map[*Pod]*victimPod, len(given))
	for _, g := range given {
		v := &victim{}
		for _, o := range g.Pods {
			if shared[o.Pod] == nil {
				n, known := c.index[o.Node]
				shared[o.Pod] = &victimPod{
					Occupant: o, position: len(shared), priority: ptr.Deref(o.Object.Spec.Priority, 0),
					present: known && slices.Contains(c.occupants[n], o.Pod),
				}
			}
			v.pods = append(v.pods, shared[o.Pod])
		}
		if len(v.pods) > 0 {
			v.cost, victims = costOf(v.pods), append(victims, v)
		}
	}
	slices.SortStableFunc(victims, func(a, b *victim) int { return a.cost.compare(b.cost) })
	return victims
}

// byNodeCost puts first, within each priority, the victims on the nodes that cost least to clear.
func byNodeCost(victims []*victim, members []*Pod) []*victim {
	type price struct{ work, pods float64 }
	compare := func(a, b price) int { return cmp.Or(cmp.Compare(a.work, b.work), cmp.Compare(a.pods, b.pods)) }
	// A victim of many pods is cheap only to a gang that can use all their nodes.
	priceOf := func(v *victim) price {
		useful := float64(min(len(v.pods), len(members)))
		return price{float64(v.cost[0].work) / useful, float64(v.cost[0].pods) / useful}
	}
	type place struct {
		node     string
		priority int32
	}
	wanted := requestedResources(members)[0]
	priced, toClear := map[*victimPod]bool{}, map[place]price{}
	for _, v := range victims {
		for _, pod := range v.pods {
			if at := (place{pod.Node, v.priority()}); !priced[pod] && pod.requests.of(wanted) > 0 {
				priced[pod], toClear[at] = true, price{toClear[at].work + priceOf(v).work, toClear[at].pods + priceOf(v).pods}
			}
		}
	}
	prices := make(map[*victim]price, len(victims))
	for _, v := range victims {
		nodePrice := func(pod *victimPod) price { return toClear[place{pod.Node, v.priority()}] }
		cheapest := slices.MinFunc(v.pods, func(a, b *victimPod) int { return compare(nodePrice(a), nodePrice(b)) })
		prices[v] = slices.MaxFunc([]price{priceOf(v), nodePrice(cheapest)}, compare)
	}
	return slices.SortedStableFunc(slices.Values(victims), func(a, b *victim) int {
		return cmp.Or(cmp.Compare(a.priority(), b.priority()), compare(prices[a], prices[b]))
	})
}

// withoutLastSupporters drops the victims that would take from a domain its last pod that
// the members' affinity asks for. They are cheapest first, so the dearest is the one that stays.
func (c *Cluster) withoutLastSupporters(victims []*victim, members []*Pod) []*victim {
	for _, g := range c.affinityGroups(members) {
		for _, key := range g.topologyKeys {
			domain := c.topology(key).domain
			left, gone := map[int]int{}, map[*victimPod]bool{}
			for _, n := range g.settled {
				left[domain[n]]++
			}
			victims = slices.DeleteFunc(victims, func(v *victim) bool {
				pods := kube.Filter(v.pods, func(pod *victimPod) bool { return pod.present && !gone[pod] && pod.settled() && g.matches(pod.Pod) })
				taken := map[int]int{}
				for _, pod := range pods {
					d := domain[c.index[pod.Node]]
					if taken[d]++; d != noDomain && taken[d] == left[d] {
						return true
					}
				}
				for _, pod := range pods {
					gone[pod] = true
					left[domain[c.index[pod.Node]]]--
				}
				return false
			})
		}
	}
	return victims
}
