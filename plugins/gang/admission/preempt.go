package admission

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// Eviction takes one pod off its node.
type Eviction struct {
	Pod *corev1.Pod
	// Gang is the pod's, or nil. Whole says that it loses all its pods.
	Gang   *api.PodGang
	Whole  bool
	Reason EvictionReason
}

// EvictionReason is why. Those of team queues are Kueue's.
type EvictionReason string

// The reasons.
const (
	HigherPodPriority             EvictionReason = "HigherPodPriority"
	InClusterQueue                EvictionReason = "InClusterQueue"
	InCohortReclamation           EvictionReason = "InCohortReclamation"
	InCohortReclaimWhileBorrowing EvictionReason = "InCohortReclaimWhileBorrowing"
	InCohortFairSharing           EvictionReason = "InCohortFairSharing"
	ClusterQueueStopped           EvictionReason = "ClusterQueueStopped"
	LocalQueueStopped             EvictionReason = "LocalQueueStopped"
)

// attempt is equal for requests that could evict the same pods to the same end.
type attempt struct {
	shapes
	priority int32
	tree     *tree
}

// rank is the priority below which the request may evict. The scheduler judges each pod by its own, so the lowest counts.
func (r *request) rank() int32 {
	lowest := int32(math.MaxInt32)
	for _, p := range r.pods {
		if ptr.Deref(p.Object.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
			return math.MinInt32
		}
		lowest = min(lowest, priorityOf(p.Pod))
	}
	return lowest
}

// reach is rank, but a team's gang that has been preempted spares what could evict another gang of its tree.
// That one might take this one's place by their queues' policies, and the three would go round for ever.
func (q *queue) reach(r *request) int32 {
	reach, tree := r.rank(), r.gang.tree()
	if tree == nil || r.gang.Status.PreemptedAt == nil || !q.outranks(reach) {
		return reach
	}
	spare := func(g *gang) {
		if priority := highestPriority(g.members); g != r.gang && len(g.members) > 0 && priority < reach {
			reach = priority + 1
		}
	}
	for _, queue := range tree.queues {
		for g := range queue.admitted {
			spare(g)
		}
	}
	for _, t := range q.takings {
		if t.gang.tree() == tree {
			spare(t.gang)
		}
	}
	return reach
}

// outranks lets a cluster without priorities skip all thought of preemption.
func (m *Model) outranks(priority int32) bool {
	for running := range m.preemptible {
		if running < priority {
			return true
		}
	}
	return false
}

// preempt evicts pods of lower priority if the minimum then fits. It reports whether it does.
func (q *queue) preempt(r *request) bool {
	g := r.gang
	if !q.outranks(r.podPriority) {
		return false
	}
	if r.rank() == math.MinInt32 {
		g.Wait.Message += "; its preemptionPolicy is Never"
	}
	r.futility = futility{}
	plan := q.findVictims(r)
	switch {
	case plan == nil:
		r.explainFutility()
		return false
	case r.standIns:
		// The evictions follow once the pods exist, and have been judged themselves.
		q.admitStandIns(r, plan.Nodes)
		return true
	case !g.writing:
		g.Evict = q.evict(plan.Evict)
	}
	// With team queues, pod priority does not keep it ahead of its victims.
	g.preempting = len(q.teams.queues) > 0
	q.keep(r, plan.Nodes, false)
	g.awaitVictims(nil, q.now)
	return true
}

// awaitVictims keeps the gang gated, since those of its pods whose nodes are free would otherwise start without the rest.
func (g *gang) awaitVictims(victims []*pod, now time.Time) {
	g.Wait = &Wait{Reason: api.ReasonPreempting, Message: "it starts once the preempted pods on its nodes have terminated", Ahead: g.Wait.Ahead}
	var last time.Time
	for _, p := range victims {
		last = kube.Latest(last, overdueAt(p))
	}
	// A command that reconciles stays for a usual grace period.
	if !last.IsZero() && last.Sub(now) < 2*BindTimeout {
		g.InFlight = true
		g.recheckAt(last)
	}
}

// findVictims returns nil if no evictions would do.
func (q *queue) findVictims(r *request) *placement.Preemption {
	s, tree, reach := r.search(), r.gang.tree(), q.reach(r)
	// Nothing is evicted for a gang that could not be released once they are gone.
	if !r.gang.inScope || !q.outranks(reach) || q.awaitsBase(r) {
		return nil
	}
	// Most gangs fail here, and are parked.
	if _, lack := q.capacity.view(viewKey{when: afterPreemption, priority: reach}).place(s); lack != nil && !s.NeedsOccupants() {
		return nil
	}
	candidates, key := q.victims().below(reach, r), attempt{s.shapes, reach, tree}
	if !q.futile.Has(key) && len(candidates) > 0 {
		if plan := q.capacity.at(afterTermination).Preempt(s.Request, candidates); plan != nil && len(plan.Evict) > 0 && !q.wantedAhead(tree, plan.Nodes) {
			return plan
		}
		q.futile.Insert(key)
	}
	r.futility.budgeted = slices.ContainsFunc(candidates, budgeted)
	return nil
}

// wantedAhead reports whether a gang of the tree has found no nodes, and might take these from a preemptor by its queue's policies.
func (q *queue) wantedAhead(t *tree, nodes []string) bool {
	return t != nil && slices.ContainsFunc(q.unplaced, func(ahead *request) bool {
		return ahead.gang.tree() == t && ahead.lack != nil && ahead.queue.preempts() && q.capacity.at(atPresent).Accepts(ahead.search().Pods, nodes)
	})
}

// futility is why a search found no victims.
type futility struct {
	// protectedUntil is when a candidate reaches its queue's minimum run time, or zero.
	protectedUntil time.Time
	budgeted       bool
	// reserved says that what it could reclaim is kept for another gang.
	reserved bool
}

// protects reports whether a gang that has pods released is within its queue's minimum run time, and notes when that ends.
func (f *futility) protects(g *gang, now time.Time) bool {
	if g.queueTimes().MinRunTime == 0 {
		return false
	}
	until := g.runsSince(now).Add(g.queueTimes().MinRunTime)
	if !now.Before(until) {
		return false
	}
	f.protectedUntil = earliest(f.protectedUntil, until)
	return true
}

// runsSince is now for a gang that is about to be whole. It is zero for one that may never be, and has no node.
func (g *gang) runsSince(now time.Time) (since time.Time) {
	switch {
	case g.Status.WholeSince != nil:
		return g.Status.WholeSince.Time
	case !g.mayStayPartial():
		return now
	}
	for _, p := range g.pick(bound) {
		since = earliest(since, kube.BoundAt(p.Object))
	}
	return since
}

func (r *request) explainFutility() {
	g := r.gang
	if r.futility.reserved {
		g.Wait.Message += "; its queue's quota is reserved for a gang ahead of it"
	}
	if r.futility.budgeted {
		g.Wait.Message += "; preemption cannot free enough without violating a PodDisruptionBudget"
	}
	if !r.futility.protectedUntil.IsZero() {
		g.Wait.Message += "; some gangs cannot be preempted until they reach their queue's minimum run time"
		g.recheckAt(r.futility.protectedUntil)
	}
}

// evict counts the pods as terminating for the rest of the pass.
func (q *queue) evict(victims []placement.Occupant) []Eviction {
	first := len(q.evicted)
	q.era++
	for _, o := range victims {
		p := q.pods[client.ObjectKeyFromObject(o.Object)]
		p.evicted, q.evicted = true, append(q.evicted, p)
		if q.recharge(p); o.Budget != nil {
			o.Budget.Allowed--
		}
	}
	var evictions []Eviction
	ends := map[*gang]bool{}
	for _, p := range q.evicted[first:] {
		e := Eviction{Pod: p.Object, Reason: HigherPodPriority}
		if g := p.gang; g != nil {
			if _, known := ends[g]; !known {
				ends[g] = !slices.ContainsFunc(g.pick(ungated), func(p *pod) bool { return !p.evicted && p.charge.node != "" })
			}
			e.Gang, e.Whole, g.evicted = g.object, ends[g], true
		}
		evictions = append(evictions, e)
	}
	return evictions
}

func budgeted(v placement.Victim) bool {
	return slices.ContainsFunc(v.Pods, func(o placement.Occupant) bool { return o.Budget != nil })
}
