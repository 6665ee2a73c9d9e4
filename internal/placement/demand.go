package placement

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// A Demand is what a pod's claims ask of a node, beyond what its own spec says.
type Demand struct {
	// Key is equal for demands between which Filter makes no difference, so that
	// the search may swap their pods. It need not cover the other fields.
	Key string
	// Reason is VolumeClaim or DeviceClaim. A pod has at most one demand of each.
	Reason Reason
	// Selectors must each match the node.
	Selectors []*corev1.NodeSelector
	// Requests replace the pod's own of the same names, and zero drops one. What
	// can be counted belongs here, which gives a shortfall its numbers.
	Requests map[corev1.ResourceName]int64
	Shared   []Shared
	// Exclusive has the IDs of what only one pod in the cluster may hold.
	Exclusive []string
	// Filter judges what cannot be counted. It may be nil.
	Filter Filter
	// Data is the filter's own record of the pod.
	Data any

	// Problem is a setting that the user must mend. Like Awaits, it is worded to follow the name of the pod.
	Problem string
	// Awaits is what Kubernetes has yet to do before the pod can be scheduled.
	Awaits string
	// Provisions says that the scheduler will wait for a volume or a device before it binds the pod.
	Provisions bool
}

// Shared keeps all pods that have it, members and occupants, in one domain.
type Shared struct {
	ID string
	// TopologyKey is the label that names the domain. If it is empty, each node is one.
	TopologyKey string
}

// A Filter judges pods together on one node. It is pure, may memoise, and must be comparable.
type Filter interface {
	// Admits reports whether the members fit beside the occupants, and if not says
	// why, in a short phrase that names nothing of another namespace. The members
	// all have a filter of the same Reason. Fewer pods must fit wherever more do.
	// It neither keeps nor changes the slices.
	Admits(node *corev1.Node, occupants, members []*Pod) (ok bool, why string)
	// Version changes whenever an answer may have, so that a failed search is tried again.
	Version() uint64
}

// An Idealiser is a filter that counts things as taken which no occupant holds, and which may yet come free.
type Idealiser interface {
	// Ideal returns the filter for a cluster from [Cluster.Ideal].
	Ideal() Filter
}

// Demand returns the pod's demand of that reason, or nil. It must not be modified.
func (p *Pod) Demand(reason Reason) *Demand {
	for i := range p.demands {
		if p.demands[i].Reason == reason {
			return &p.demands[i]
		}
	}
	return nil
}

// Problem returns a setting that the user must mend before the pod can be placed, or "".
func (p *Pod) Problem() string {
	problem := p.problem
	for i := range p.demands {
		problem = cmp.Or(problem, p.demands[i].Problem)
	}
	return problem
}

// Awaits returns what Kubernetes has yet to do before the pod can be scheduled, or "".
func (p *Pod) Awaits() (awaited string) {
	for i := range p.demands {
		awaited = cmp.Or(awaited, p.demands[i].Awaits)
	}
	return awaited
}

// Provisions reports whether the scheduler will wait for a volume or a device before it binds the pod.
func (p *Pod) Provisions() bool {
	return slices.ContainsFunc(p.demands, func(d Demand) bool { return d.Provisions })
}

// addDemand is for a pod that is not finished yet.
func (p *Pod) addDemand(d Demand) {
	p.demands = append(slices.Clip(p.demands), d)
	for name, amount := range d.Requests {
		p.requests.set(name, min(amount, kube.MaxValue))
	}
	p.requests = slices.DeleteFunc(p.requests, func(r request) bool { return r.amount <= 0 })
	for _, shared := range d.Shared {
		p.holds = append(p.holds, hold{d.Reason, shared.ID, shared.TopologyKey})
	}
	for _, id := range d.Exclusive {
		p.holds = append(p.holds, hold{d.Reason, id, wholeCluster})
	}
	slices.SortFunc(p.holds, compareHolds)
	p.holds = slices.Compact(p.holds)
}

// A hold is a pod's use of something that is shared within a domain, or exclusive.
type hold struct {
	reason Reason
	id     string
	// topologyKey is wholeCluster for what is exclusive.
	topologyKey string
}

func (h hold) exclusive() bool { return h.topologyKey == wholeCluster }

func (h hold) String() string { return string(h.reason) + strconv.Quote(h.id) + h.topologyKey }

func compareHolds(a, b hold) int {
	return cmp.Or(cmp.Compare(a.reason, b.reason), cmp.Compare(a.id, b.id), cmp.Compare(a.topologyKey, b.topologyKey))
}

// term keeps the holders of something exclusive from each other.
func (h hold) term() *podTerm {
	return &podTerm{
		key: h.String(), reason: h.reason, topologyKey: wholeCluster, mutual: true,
		matches: func(other *Pod) bool { return slices.Contains(other.holds, h) },
	}
}

// contested returns the positions of the pods that have each hold, but for the
// holds of one pod alone, which most are.
func (c *Cluster) contested(pods []*Pod) map[hold][]int {
	holders := map[hold][]int{}
	for i, pod := range pods {
		for _, h := range pod.holds {
			holders[h] = append(holders[h], i)
		}
	}
	maps.DeleteFunc(holders, func(h hold, members []int) bool { return len(members)+len(c.holders[h]) < 2 })
	return holders
}

// sharedPacks returns a pack for each thing that the pods share with each other or with occupants.
func (c *Cluster) sharedPacks(pods []*Pod) (packs []Pack) {
	contested := c.contested(pods)
	for _, h := range slices.SortedFunc(maps.Keys(contested), compareHolds) {
		if !h.exclusive() {
			packs = append(packs, Pack{Key: h.topologyKey, Members: contested[h], Anchors: c.names(c.holders[h]), reason: h.reason})
		}
	}
	return packs
}
