package admission

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// ReserveAfter is how long smaller gangs may pass a waiting one before capacity is kept for it.
	ReserveAfter = 5 * time.Minute
	// ReserveFor is when such a reservation expires. The others then get ReserveAfter to pass again.
	ReserveFor = time.Hour
)

// reservationDue goes by the time alone, so that no reservation is stored and none can leak.
func (q *queue) reservationDue(g *gang) bool {
	const cycle = ReserveAfter + ReserveFor
	since := WaitingSince(g.object)
	start := since.Add(max(q.now.Sub(since), 0) / cycle * cycle)
	if due := start.Add(ReserveAfter); q.now.Before(due) {
		g.recheckAt(due)
		return false
	}
	g.recheckAt(start.Add(cycle))
	return true
}

// reserve keeps the nodes that a minimum would use once finite work has ended, if it has waited long enough.
func (q *queue) reserve(r *request) {
	switch g := r.gang; {
	case q.keptElsewhere:
		g.Wait.Message += "; more is set aside for a gang ahead in the queue, which an agent or kubectl grove reconcile -A would start"
	case q.reserving:
		g.Wait.Message += "; capacity is being kept for a gang ahead in the queue"
	case q.reservationDue(g):
		if nodes := q.placeAfterFiniteWork(r); nodes != nil {
			q.capacity.take(r.pods, nodes)
			g.takeQuota(r.pods)
			q.reserving = true
			g.Wait.Message += "; the capacity that it needs is kept for it as other work ends"
		}
	}
}

func (q *queue) placeAfterFiniteWork(r *request) []string {
	later := q.capacity.at(afterFiniteWork)
	// The gang's own members do not end while they wait for these.
	for _, p := range r.gang.pick(ungated) {
		if p.charge.node != "" && finite(p.Object) {
			later.Add(p.Pod, p.charge.node)
			defer later.Remove(p.Pod, p.charge.node)
		}
	}
	nodes, _ := later.place(r.search())
	return nodes
}

// reserveForReplacements comes at their priority's turn, since a reservation cannot be preempted.
func (q *queue) reserveForReplacements(downTo int32) {
	for ; len(q.unplaced) > 0 && q.unplaced[0].priority >= downTo; q.unplaced = q.unplaced[1:] {
		// Some of its pods may have been set nodes aside already.
		if r := q.unplaced[0]; len(r.gang.Places) == 0 {
			q.reserve(r)
		}
	}
}

// WaitingSince is when the gang last lost its minimum, or else when it was created.
func WaitingSince(g *api.PodGang) time.Time {
	if c := meta.FindStatusCondition(g.Status.Conditions, api.ConditionScheduled); c != nil && c.Status == metav1.ConditionFalse {
		return c.LastTransitionTime.Time
	}
	return g.CreationTimestamp.Time
}
