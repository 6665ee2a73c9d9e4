package admission

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// A quotaChange is what a queue will be charged from a date on, or with a sign of -1 no longer.
type quotaChange struct {
	departure
	charged
	sign int
	// gang is the one that then ends, or nil.
	gang *api.PodGang
}

// quotaChanges are those that a pass knows of in one tree.
type quotaChanges struct {
	all []quotaChange
	// running says that those of the pods are among them. Most passes need none.
	running, sorted bool
	// lastArrival is the last date on which a charge begins.
	lastArrival int64
}

func (q *queue) expectChange(c quotaChange) {
	if c.queue == nil || !c.known() {
		return
	}
	changes := q.changes[c.queue.tree]
	if changes.all, changes.sorted = append(changes.all, c), false; c.sign > 0 {
		changes.lastArrival = max(changes.lastArrival, c.gone)
	}
	q.changes[c.queue.tree] = changes
}

// expectEnd is for pods that are given quota in this pass, and run until a time limit, which may be zero.
func (q *queue) expectEnd(g *gang, pods []*pod, limit time.Time) {
	if g.route.queue != nil && !limit.IsZero() {
		q.expectChange(quotaChange{lastToStop(pods, limit), charged{g.route.queue, usageOf(pods)}, -1, g.object})
	}
}

// changesIn returns them by date.
func (q *queue) changesIn(t *tree) quotaChanges {
	changes := q.changes[t]
	if !changes.running {
		changes.all, changes.running, changes.sorted = append(changes.all, q.endsIn(t)...), true, false
	}
	if !changes.sorted {
		slices.SortStableFunc(changes.all, func(a, b quotaChange) int { return cmp.Compare(a.gone, b.gone) })
		changes.sorted, q.capacity.effort = true, q.capacity.effort+len(changes.all)
	}
	q.changes[t] = changes
	return changes
}

// endsIn sums up the pods of a gang that leave together.
func (q *queue) endsIn(t *tree) (ends []quotaChange) {
	for c := range q.capacity.departures.during(0, math.MaxInt64) {
		if c.charged == nil || c.charged.queue == nil || c.charged.queue.tree != t {
			continue
		}
		end := quotaChange{c.departure, charged{queue: c.charged.queue}, -1, q.gangOf(*c)}
		if n := len(ends) - 1; n < 0 || ends[n].departure != end.departure || ends[n].queue != end.queue || ends[n].gang != end.gang {
			ends = append(ends, end)
		}
		last := &ends[len(ends)-1]
		last.usage = last.usage.Plus(c.charged.usage, 1)
	}
	return ends
}

// withQueueQuota returns the first slot, no earlier than a given one, from which a minimum has its queue's quota for its whole run.
// Spare is what is then left. The slot is the given one, or else has no nodes.
func (q *queue) withQueueQuota(r *request, from slot) (found slot, spare cohort.Usage, ok bool) {
	if r.offer == nil {
		return from, nil, true
	}
	queue := r.gang.route.queue
	own, changes, made := queue.at[atPresent], q.changesIn(queue.tree), 0
	defer func() {
		for _, c := range changes.all[:made] {
			c.queue.at[atPresent].Charge(c.usage, -c.sign)
		}
		q.capacity.effort += made * chargeEffort
	}()
	left, limited := r.gang.timeLeft()
	for at := from; ; {
		for ; made < len(changes.all) && changes.all[made].gone <= at.gone; made++ {
			c := &changes.all[made]
			c.queue.at[atPresent].Charge(c.usage, c.sign)
		}
		switch {
		case own.Lacks(r.offer.usage) != nil:
			ok = false
		case !ok:
			found, spare, ok = at, nil, true
			for _, a := range r.offer.usage {
				spare = spare.With(a.Pair, own.Available(a.Pair)-a.Value)
			}
		}
		if made == len(changes.all) || ok && at.gone >= changes.lastArrival {
			return found, spare, ok
		}
		at = firstEnd(changes.all[made:], queue)
		if ok && limited && at.gone >= max(found.gone, q.now.Unix())+int64(left/time.Second) {
			return found, spare, true
		}
	}
}

// firstEnd is the slot of the first date among some changes. It names a gang of the queue, if one then ends.
func firstEnd(changes []quotaChange, queue *clusterQueue) (s slot) {
	s.gone = changes[0].gone
	var last *quotaChange
	for i := 0; i < len(changes) && changes[i].gone == s.gone; i++ {
		c := &changes[i]
		s.ends = max(s.ends, c.ends)
		if c.gang != nil && (last == nil || c.queue == queue && last.queue != queue || (c.queue == queue) == (last.queue == queue) && c.gang.UID > last.gang.UID) {
			last, s.after = c, c.gang
		}
	}
	return s
}

// A loan is the quota of a reservation with a date, which gangs that leave in time may use.
type loan struct {
	*request
	// held is the part of the queue's that is not free for others until then, or nil. It shares its amounts with the pass's taking.
	held *taking
}

// keepQuotaUntil reserves a minimum's quota for a slot, but for what it will leave spare.
func (q *queue) keepQuotaUntil(r *request, s slot, spare cohort.Usage) {
	g := r.gang
	g.setReservedSlot(s, q.now)
	if g.route.queue == nil && g.quota == nil || g.funded.Has(r.pods[0]) {
		return
	}
	g.spare = spare
	q.takeQuota(g, r.pods)
	l := loan{request: r}
	if queue := g.route.queue; queue != nil {
		l.held = new(q.takings[len(q.takings)-1])
		q.expectChange(quotaChange{s.departure, charged{queue, l.held.at[atPresent]}, -1, nil})
		q.expectChange(quotaChange{s.departure, charged{queue, r.offer.usage}, +1, nil})
	}
	q.loans = append(q.loans, l)
}

// loansFor returns those that a minimum could use, and would give back in time.
func (q *queue) loansFor(r *request) []loan {
	g, leaves := r.gang, r.departureIfAdmitted(q.now)
	return kube.Filter(q.loans, func(l loan) bool {
		return leaves.by(l.gang.slot.departure) && (l.held != nil && l.gang.tree() == g.tree() || g.quota != nil && l.gang.quota == g.quota)
	})
}

func (l loan) charge(sign int) {
	if l.held != nil {
		l.held.charge(sign)
	}
	if n := l.gang.quota; n != nil {
		n.taken = n.taken.Plus(l.cost, sign)
		clear(n.left[:])
	}
}

// backfillsQuota reports whether a minimum can start now on reserved quota, and then accepts those flavors.
// Nobody is evicted for such a one, since it could miss its time while they terminate.
func (q *queue) backfillsQuota(r *request) bool {
	g, wanted := r.gang, r.offer
	hasQuota := func() bool { return r.lacksQueueQuota(atPresent) == nil && g.quota.shortage(r, atPresent) == nil }
	hasNodes := func() bool { return g.delegated != nil || q.openTo(r).lack(r.search()) == nil }
	if len(q.loans) == 0 || hasQuota() && (!r.hasChoice || hasNodes()) {
		return false
	}
	loans := q.loansFor(r)
	if len(loans) == 0 {
		return false
	}
	for _, l := range loans {
		l.charge(-1)
		defer l.charge(+1)
	}
	if !r.hasChoice {
		return hasQuota() && hasNodes()
	}
	search := &flavorSearch{request: r, teams: &q.teams}
	for o := search.next(); o != nil; o = search.next() {
		if r.accept(o); hasQuota() && hasNodes() {
			return true
		}
		if !search.strike(o, nil) {
			break
		}
	}
	r.accept(wanted)
	return false
}

// drawOnLoans takes what a backfilled minimum uses out of the reservations, or their queues would seem to borrow it.
func (q *queue) drawOnLoans(r *request) {
	if r.offer == nil || !r.gang.onLoan {
		return
	}
	for _, a := range r.offer.usage {
		for _, l := range q.loansFor(r) {
			if l.held == nil || l.gang.tree() != r.gang.tree() {
				continue
			}
			l.held.charge(-1)
			drawn := min(a.Value, l.held.at[atPresent].Of(a.Pair))
			for _, usage := range l.held.at[:afterFiniteWork] {
				if i := slices.IndexFunc(usage, func(held cohort.Amount) bool { return held.Pair == a.Pair }); i >= 0 {
					usage[i].Value = max(usage[i].Value-drawn, 0)
				}
			}
			l.held.charge(+1)
			a.Value -= drawn
		}
	}
}

// delaysOwnQueue reports whether a minimum on these nodes would keep a gang that waits for their queue's quota from starting at its date.
func (q *queue) delaysOwnQueue(r *request, nodes []string) bool {
	i := slices.IndexFunc(q.loans, func(l loan) bool { return l.held != nil && l.lack == nil && l.gang.route.queue == r.gang.route.queue })
	if i < 0 || q.loans[i].gang.delegated != nil || q.leavesBy(r, q.loans[i].gang.slot.departure) {
		return false
	}
	then, ahead := q.capacity.on(q.loans[i].gang.slot.gone), q.loans[i].search().Request
	if !then.Fits(ahead) {
		// Another queue has taken its nodes in this pass.
		return false
	}
	for j, p := range r.pods {
		then.Add(p.Pod, nodes[j])
		defer then.Remove(p.Pod, nodes[j])
	}
	return !then.Fits(ahead)
}

func (q *queue) waitForOwnQueue(g *gang) {
	g.Wait = &Wait{Reason: api.ReasonWaitingForCapacity, Message: "the nodes that it fits on are reserved for a gang ahead in its ClusterQueue", Ahead: slices.Clip(q.line)}
	q.line = append(q.line, g.object)
}
