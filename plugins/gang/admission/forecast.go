package admission

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// exactPlaces is how far from the head of the line the status has the exact place.
const exactPlaces = 20

// Forecast is a waiting minimum's place in line, and when it should start. The status has what the gang's tenant may see of it.
type Forecast struct {
	// Place counts from 1 among the gangs of its ClusterQueue, or among those of none. It is 0 for a gang that is not in line.
	Place int
	// Start is zero unless time limits tell.
	Start time.Time
	// After is the gang whose end lets it start. It is nil without a Start, and for a pod of no gang.
	After *api.PodGang
}

// estimates follows when they were last made.
type estimates struct {
	wanted, stale bool
}

// Estimate has the next Plan bring every forecast up to date, as the first does. Any other looks only at the gangs that have
// a reservation or a decision anyway, so that an admission does not wait for the whole line to be planned, nor move it.
func (m *Model) Estimate() {
	m.estimates.wanted, m.changed = true, m.changed || m.estimates.stale
}

// EstimatesStale reports whether Estimate could change a forecast.
func (m *Model) EstimatesStale() bool { return m.estimates.stale }

// A notice is the part of a forecast that the status has.
type notice struct {
	place int
	start time.Time
	after string
}

func (g *gang) notice() notice {
	n := notice{place: roughPlace(g.Forecast.Place), start: g.Forecast.Start}
	if after := g.Forecast.After; after != nil && after.Namespace == g.object.Namespace {
		n.after = cmp.Or(kube.JobOf(after), after.Name)
	}
	return n
}

// roughPlace rounds to tens, and from 1,000 on to two digits, so that few statuses change as the line moves.
func roughPlace(place int) int {
	if place <= exactPlaces {
		return place
	}
	unit := 10
	for place >= 100*unit {
		unit *= 10
	}
	return (place + unit - 1) / unit * unit
}

// publishForecast is called for each decision that Plan returns.
func (g *gang) publishForecast() {
	if g.told, g.Status.Forecast = g.notice(), nil; g.told.place == 0 {
		return
	}
	g.Status.Forecast = &api.Forecast{Place: int32(g.told.place), After: g.told.after}
	if !g.told.start.IsZero() {
		g.Status.Forecast.StartTime = ptr.To(kube.Stamp(g.told.start))
	}
}

// hasNewForecast reports whether that alone calls for a decision.
func (m *Model) hasNewForecast(g *gang) bool {
	return (m.estimates.wanted || g.slot.known()) && g.notice() != g.told
}

// setReservedSlot records the date of the gang's reservation.
func (g *gang) setReservedSlot(s slot, now time.Time) {
	g.slot, g.estimate = s, s
	g.recheckAt(s.overdue())
	if ends := time.Unix(s.ends, 0); now.Before(ends) {
		g.recheckAt(ends)
	}
}

// start is when the pods in the way are told to end, since most then do at once. Once they have been, it is when they must be gone.
func (s slot) start(now time.Time) time.Time {
	switch {
	case !s.known():
		return time.Time{}
	case now.Unix() < s.ends:
		return time.Unix(s.ends, 0)
	default:
		return time.Unix(s.gone, 0)
	}
}

// inLine reports whether the gang's minimum waits for others to leave it nodes or quota.
func (g *gang) inLine() bool {
	if g.Wait == nil || g.assured() {
		return false
	}
	reason := g.Wait.Reason
	return reason.InLine() || reason == api.ReasonWaitingForQuota || reason == api.ReasonPreempting
}

// forecast is given the requests in the order in which they have had their turn.
func (q *queue) forecast(requests []*request) {
	var heads []*request
	places := make([]int, len(q.teams.queues)+1)
	for _, r := range requests {
		switch g := r.gang; {
		case r.passedOver && r.kind.inLine:
			places[r.queue.number()]++
		case !r.passedOver && r.mode == allOrNothing && g.inLine():
			places[r.queue.number()]++
			if g.Forecast.Place = places[r.queue.number()]; q.estimates.wanted && g.Forecast.Place <= estimateDepth {
				heads = append(heads, r)
			}
		}
	}
	if q.estimates.wanted {
		for _, g := range q.queued {
			g.estimate = g.slot
		}
		q.planAhead(heads)
	}
	for _, g := range q.queued {
		if g.Forecast.Place == 0 {
			g.estimate = slot{}
		}
		g.Forecast.Start, g.Forecast.After = g.estimate.start(q.now), g.estimate.after
	}
	q.estimates.stale = !q.estimates.wanted && (slices.Max(places) > 0 || q.refused > q.alwaysLookedAt)
}
