package admission

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// ReserveAfter is how long other gangs may pass a waiting one before capacity is kept for it.
	ReserveAfter = time.Minute
	// A reservation that makes no progress gives way after a fifth of the gang's wait so far, within these limits.
	// Each is thus about twice as patient as the last, until one outlasts the pods in its way.
	minPatience, maxPatience = time.Minute, time.Hour
	// givingWay is how many times its own length it then leaves to others.
	givingWay = 4
)

// reservation is the nodes for which a gang is first in line in this pass.
type reservation struct {
	nodes []string
	// gaveWay is when it did, or zero.
	gaveWay time.Time
}

// firstFree is the nodes that a request last chose, and the state for which it did.
type firstFree struct {
	lack  *failure
	later uint64
	nodes []string
}

// reserve keeps the nodes that come free for a minimum that has waited long enough, unless a gang ahead competes for them.
func (q *queue) reserve(r *request) {
	g, present := r.gang, q.capacity.at(atPresent)
	if q.keptElsewhere {
		g.Wait.Message += "; more is set aside for a gang ahead in the queue, which an agent or kubectl grove reconcile -A would start"
		return
	}
	later := viewKey{when: afterFiniteWork}
	for _, ahead := range q.reservations {
		switch {
		case !present.Accepts(r.search().Pods, ahead.nodes):
		case ahead.gaveWay.IsZero():
			g.Wait.Message += "; the free capacity is reserved for a gang ahead in the queue"
			return
		default:
			// The pods that have outlasted that reservation would outlast this one.
			later.boundAfter = max(later.boundAfter, ahead.gaveWay.Unix())
		}
	}
	if !g.hasWaited(ReserveAfter, q.now) {
		return
	}
	nodes := q.firstFree(r, later)
	if nodes == nil {
		return
	}
	inTheWay, idle := 0, false
	for node := range sets.New(nodes...) {
		inTheWay += len(kube.Filter(present.Occupants(node), func(o *placement.Pod) bool { return o.Object.Spec.NodeName != "" && finite(o.Object) }))
		idle = idle || present.Headroom(r.lacking(), node) > 0
	}
	if !g.keepsReservation(inTheWay, idle, q.now) {
		q.reservations = append(q.reservations, reservation{nodes, g.Status.Reservation.Until.Time})
		g.Wait.Message += "; its reservation made no progress, and gives way to other gangs for now"
		return
	}
	q.keep(r, nodes, true)
	q.reservations = append(q.reservations, reservation{nodes: nodes})
	g.Wait.Message += "; the capacity that it needs is kept for it as other work ends"
}

// firstFree places a minimum as if finite work had ended, on the nodes that are nearest to free now.
func (q *queue) firstFree(r *request, k viewKey) []string {
	later := q.capacity.view(k)
	// The gang's own members do not end while they wait for these.
	for _, p := range r.gang.pick(ungated) {
		if p.charge.node != "" && !k.counts(p.charge) {
			later.Add(p.Pod, p.charge.node)
			defer later.Remove(p.Pod, p.charge.node)
		}
	}
	if r.chosen.lack != r.lack || r.chosen.later != later.Fingerprint() || r.chosen.nodes == nil {
		r.chosen = firstFree{lack: r.lack, later: later.Fingerprint()}
		if _, lack := later.place(r.search()); lack == nil {
			r.chosen.nodes = later.PlaceOnFirst(r.search().Request, q.capacity.at(atPresent).ByHeadroom(r.lacking()), 1)
		}
	}
	return r.chosen.nodes
}

// lacking returns one of the pods that found no node.
func (r *request) lacking() *placement.Pod { return r.pods[max(r.lack.blamed(), 0)].Pod }

// keepsReservation times a reservation of nodes or of quota, and returns false while it gives way. One that leaves nothing idle is not timed.
func (g *gang) keepsReservation(inTheWay int, idle bool, now time.Time) bool {
	r := g.Status.Reservation
	if r != nil && !now.Before(r.Until.Time) {
		if resume := r.Until.Add(givingWay * r.Until.Sub(r.Since.Time)); now.Before(resume) {
			g.recheckAt(resume)
			return false
		}
		r = nil
	}
	patience := min(max(now.Sub(WaitingSince(g.object, now))/(givingWay+1), minPatience), maxPatience)
	renewed := &api.Reservation{Since: kube.Stamp(now), Until: kube.Stamp(now.Add(patience)), PodsInTheWay: int32(inTheWay)}
	switch {
	case r == nil && idle:
		r = renewed
	case r != nil && renewed.PodsInTheWay < r.PodsInTheWay:
		renewed.Since, r = r.Since, renewed
	}
	if g.Status.Reservation = r; r != nil {
		g.recheckAt(r.Until.Time)
	}
	return true
}

// reserveForReplacements comes at their priority's turn, since a reservation cannot be preempted.
func (q *queue) reserveForReplacements(downTo int32) {
	for ; len(q.replacements) > 0 && q.replacements[0].priority >= downTo; q.replacements = q.replacements[1:] {
		// Some of its pods may have been set nodes aside already.
		if r := q.replacements[0]; len(r.gang.Places) == 0 {
			q.reserve(r)
		}
	}
}
