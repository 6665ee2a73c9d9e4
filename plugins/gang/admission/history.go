package admission

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// recordWhole keeps the status's memory of the gang's runs. A gang that has lost every node starts afresh.
func (g *gang) recordWhole(now time.Time) {
	status := &g.Status
	if g.whole() {
		status.Requeued = nil
	}
	switch {
	// What has finished must not make the rest of a preempted gang replacements, which would take the nodes back.
	case len(g.pick(bound)) == 0, status.PreemptedAt != nil && !g.whole() && !slices.ContainsFunc(g.pick(bound), unfinished):
		status.Restarting = (status.Restarting || status.WholeSince != nil) && status.PreemptedAt == nil && !g.whole() && !g.grown()
		status.WholeSince = nil
	case !g.whole():
	case status.WholeSince == nil:
		status.WholeSince, status.Restarting, status.PreemptedAt = ptr.To(kube.Stamp(now)), false, nil
	case status.PreemptedAt != nil:
		// The mark comes before the evictions, which may never have followed.
		if expiry := status.PreemptedAt.Add(BindTimeout); now.Before(expiry) {
			g.recheckAt(expiry)
		} else {
			status.PreemptedAt = nil
		}
	}
}

// grown keeps an edit from turning a small gang's place at the head of the queue into a large one's.
func (g *gang) grown() bool {
	placed := g.Status.PlacedRequests
	return placed != nil && len(quotav1.IsNegative(quotav1.Subtract(placed, g.minimumRequests(pending)))) > 0
}

// minimumRequests takes the first of some pods of each group for all of its minimum.
func (g *gang) minimumRequests(of func(*group) []*pod) corev1.ResourceList {
	var sum cohort.Usage
	for i := range g.groups {
		if pods := of(&g.groups[i]); len(pods) > 0 {
			sum = sum.Plus(pods[0].requests(), g.groups[i].minimum)
		}
	}
	return sum.ByFlavor()[""]
}

// recordPlaced keeps what the minimum has had, and the most pods that each group with extras has. Pods that were preempted are owed none.
func (g *gang) recordPlaced() {
	if g.whole() {
		g.Status.PlacedRequests = g.minimumRequests(bound)
	}
	before := g.Status.PlacedReplicas
	g.Status.PlacedReplicas = nil
	for i := range g.groups {
		r := &g.groups[i]
		placed := int32(len(r.bound))
		if g.Status.WholeSince != nil {
			placed += int32(len(r.released))
		}
		if g.Status.PreemptedAt == nil {
			placed = min(max(placed, before[r.name]), int32(r.size))
		}
		if g.hasRun() && int(placed) > r.minimum {
			if g.Status.PlacedReplicas == nil {
				g.Status.PlacedReplicas = map[string]int32{}
			}
			g.Status.PlacedReplicas[r.name] = placed
		}
	}
}

// WaitingSince is when the gang last lost its minimum or its nodes, or else when it was created.
func WaitingSince(g *api.PodGang, now time.Time) time.Time {
	switch c := meta.FindStatusCondition(g.Status.Conditions, api.ConditionScheduled); {
	case c == nil:
		return g.CreationTimestamp.Time
	case c.Status == metav1.ConditionFalse:
		return c.LastTransitionTime.Time
	default:
		return now
	}
}

// hasWaited reports whether the gang has been without its minimum for so long, and else has it looked at again by then.
//
//nolint:unparam // ReserveAfter and RequeueAfter only happen to be equal
func (g *gang) hasWaited(d time.Duration, now time.Time) bool {
	since := WaitingSince(g.object, now)
	if g.gaveWay() {
		since = kube.Latest(since, g.Status.Requeued.Time.Time)
	}
	due := since.Add(d)
	if now.Before(due) {
		g.recheckAt(due)
	}
	return !now.Before(due)
}
