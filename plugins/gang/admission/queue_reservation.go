package admission

import (
	"fmt"
	"math"
	"slices"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// lacksQueueQuota returns what the accepted offer lacks at a horizon, or nil. A gang of no queue lacks nothing.
func (r *request) lacksQueueQuota(when horizon) *cohort.Amount {
	if r.offer == nil {
		return nil
	}
	return r.gang.route.queue.at[when].Lacks(r.offer.usage)
}

// queueQuotaWait leaves out how much is free, which would change the status of all that wait at each admission.
func (q *queue) queueQuotaWait(r *request, lack *cohort.Amount) *Wait {
	queue := r.gang.route.queue
	if over := queue.at[atPresent].NeverHas(r.offer.usage); over != nil {
		most := kube.QuantityOf(over.Resource, queue.at[atPresent].Maximum(over.Pair))
		return &Wait{Reason: api.ReasonExceedsMaxQuota, Message: fmt.Sprintf("%s, and ClusterQueue %s can have at most %s", needs(over), queue.Name, kube.Number(over.Resource, most))}
	}
	if r.offer.lacked != lack {
		r.offer.lacked, r.offer.message = lack, fmt.Sprintf("%s, which is more than ClusterQueue %s has free", needs(lack), queue.Name)
		if queue.Spec.CohortName != "" {
			r.offer.message += " or can borrow"
		}
	}
	return &Wait{Reason: api.ReasonWaitingForQueueQuota, Message: r.offer.message, Ahead: slices.Clip(q.line)}
}

func needs(a *cohort.Amount) string {
	return fmt.Sprintf("needs %s in flavor %s", kube.Amount(a.Resource, kube.QuantityOf(a.Resource, a.Value)), a.Flavor)
}

// waitForQueueQuota deals with a minimum that lacks it: it frees some, keeps some, or only says why.
func (q *queue) waitForQueueQuota(r *request, lack *cohort.Amount) {
	g := r.gang
	if g.Wait = q.queueQuotaWait(r, lack); g.Wait.Reason == api.ReasonExceedsMaxQuota {
		return
	}
	if never := q.neverFits(r); never != nil {
		g.Wait = never
		return
	}
	helped := q.reclaim(r)
	if !g.reserved {
		q.line = append(q.line, g.object)
	}
	switch {
	case helped:
		return
	case r.class == replacement && g.Status.WholeSince != nil:
		q.keepForReplacement(r)
	default:
		q.reserveQueueQuota(r, lack)
	}
	if !g.stalled {
		q.unplaced = append(q.unplaced, r)
	}
}

// reserveQueueQuota keeps quota for the first minimum of a queue: at once if
// time limits give it a date, and otherwise, once it has waited long enough, what comes free.
// It keeps no nodes from other queues, or one that has used up its quota could idle them.
func (q *queue) reserveQueueQuota(r *request, lack *cohort.Amount) {
	g, queue := r.gang, r.gang.route.queue
	if q.reserving.Has(queue) || g.quota.shortage(r, afterFiniteWork) != nil {
		return
	}
	later := r.reclaimsLater()
	if len(later) == 0 && r.lacksQueueQuota(afterFiniteWork) != nil {
		return
	}
	s, spare := q.findQuotaDate(r)
	if !s.known() && !g.hasWaited(ReserveAfter, q.now) {
		return
	}
	q.reserving.Insert(queue)
	present := queue.at[atPresent]
	inTheWay, idle := queue.tree.finite(), present.Available(lack.Pair) > 0
	if len(later) > 0 {
		// What is lent is idle for the queue's other gangs.
		inTheWay, idle = queue.finite, idle || present.Used(lack.Pair) < present.Nominal(lack.Pair)
	}
	if !s.known() && !g.keepsReservation(inTheWay, idle, q.now) {
		return
	}
	q.lent[queue] = lentQuota{g, later}
	if g.reservesOwnQuota = r.forOwnQuota; s.known() {
		g.recordDated(q.now)
		q.keepQuotaUntil(r, s, spare)
	} else {
		q.takeQuota(g, r.pods)
	}
	g.Wait.Message += "; the quota that it needs is being reserved for it as other jobs finish"
}

// reclaimsLater returns the amounts that a minimum would borrow now, if it can reclaim them once its queue's finite work has ended.
func (r *request) reclaimsLater() cohort.Usage {
	if !r.queue.reclaims() || r.queue.at[afterFiniteWork].Height(r.offer.usage) > 0 {
		return nil
	}
	return kube.Filter(r.offer.usage, func(a cohort.Amount) bool { return r.queue.at[afterTermination].Height(cohort.Usage{a}) > 0 })
}

// lentQuota is the part of a reservation that cannot be set aside, since other queues have borrowed it.
type lentQuota struct {
	gang  *gang
	usage cohort.Usage
}

// lentIsReserved reports whether a request would reclaim what a gang ahead in its queue waits for, and not give it back in time.
func (q *queue) lentIsReserved(r *request) bool {
	lent := q.lent[r.queue]
	return slices.ContainsFunc(lent.usage, func(a cohort.Amount) bool { return r.offer.usage.Has(a.Pair) }) && !q.leavesBy(r, lent.gang.slot.departure)
}

// findQuotaDate returns the slot at which a minimum has both its queue's quota and nodes, and the quota that others may have for good.
func (q *queue) findQuotaDate(r *request) (slot, cohort.Usage) {
	g, queue := r.gang, r.gang.route.queue
	if len(q.capacity.departures.dates) == 0 || q.dating.Has(queue) || g.quota.shortage(r, atPresent) != nil || g.leaves() || !g.mayReserveAtOnce(q.now) {
		return slot{}, nil
	}
	q.dating.Insert(queue)
	s, spare, ok := q.withQueueQuota(r, slot{})
	if ok && g.delegated == nil && !q.capacity.on(s.gone).Fits(r.search().Request) {
		if s, ok = q.withNodes(r, q.nodesOutside(&placement.Contested{}), math.MaxInt64); ok {
			s, spare, ok = q.withQueueQuota(r, s)
		}
	}
	if !ok || !s.known() || !g.isNear(s.gone, q.now) {
		return slot{}, nil
	}
	return s, spare
}

// hasQueueQuota reports whether a minimum would, if some stalled gangs gave up all that they have.
func (q *queue) hasQueueQuota(r *request, leaving []*gang) bool {
	account := func(sign int) {
		for _, t := range q.takings {
			if t.gang == r.gang || slices.Contains(leaving, t.gang) {
				t.charge(sign)
			}
		}
		for _, g := range leaving {
			for _, p := range kube.Filter(g.survivors, evictable) {
				p.charged.queue.at[afterTermination].Charge(p.charged.usage, sign)
			}
		}
	}
	account(-1)
	defer account(+1)
	return r.lacksQueueQuota(afterTermination) == nil
}
