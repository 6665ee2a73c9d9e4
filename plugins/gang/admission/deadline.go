package admission

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// BindTimeout is how long a released gang may go without a further pod being bound.
	BindTimeout = time.Minute
	// RefusedTimeout replaces it once the scheduler has turned down a pod's assumed node.
	RefusedTimeout = 10 * time.Second

	// maxSkew is how far the clock of the last reconciler may be ahead of this one's.
	maxSkew = 10 * time.Minute
	// maxRoomWait caps the wait for victims to go, since whoever may edit the pod can write any time on it.
	maxRoomWait = time.Hour

	firstBackoff = 10 * time.Second
	lastBackoff  = 5 * time.Minute
)

// recordWhole keeps the status's memory of the gang's runs. A gang that has lost every node starts afresh.
func (g *gang) recordWhole(now time.Time) {
	status := &g.Status
	switch {
	case len(g.pick(bound)) == 0:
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
func (g *gang) minimumRequests(of func(*group) []*pod) (sum corev1.ResourceList) {
	for i := range g.groups {
		if pods := of(&g.groups[i]); len(pods) > 0 {
			each := quotav1.Add(quota.Requests(pods[0].Object), corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(1, resource.DecimalSI)})
			sum = quotav1.Add(sum, quota.Times(each, g.groups[i].minimum))
		}
	}
	return sum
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

// enforceDeadline takes back the releases that the scheduler has not honoured in time.
func (g *gang) enforceDeadline(now time.Time) {
	if retry := g.Status.RetryAfter; retry != nil && !now.Before(retry.Time) {
		g.Status.RetryAfter = nil
	}
	// Only pods that we found nodes for are ours to take back.
	ours := kube.Filter(g.pick(ungated), func(p *pod) bool { return p.release != nil && p.release.node != "" && !kube.Paused(p.Object) })
	var progress time.Time
	for _, p := range ours {
		// Whoever may edit the pod can write any time here, and must not keep a node or the turn by it.
		if p.release.at.Before(now.Add(maxSkew)) {
			progress = latest(progress, p.release.at)
		}
		progress = latest(progress, boundAt(p.Object))
	}
	switch {
	case len(ours) == 0:
	case g.Status.WholeSince == nil && !g.whole():
		g.rollBackIfLate(ours, progress, now)
	default:
		g.replaceLate(ours, progress, now)
	}
	if g.Status.RetryAfter != nil {
		g.recheckAt(g.Status.RetryAfter.Time)
	}
}

// rollBackIfLate undoes the release of a gang that has never been whole.
func (g *gang) rollBackIfLate(ours []*pod, progress, now time.Time) {
	due, culprit := progress.Add(BindTimeout), (*corev1.Pod)(nil)
	for _, p := range ours {
		if at := deadline(p, progress); p.Object.Spec.NodeName == "" && (culprit == nil || at.Before(due)) {
			due, culprit = at, p.Object
		}
	}
	if now.Before(due) {
		g.InFlight = true
		g.recheckAt(due)
		return
	}
	for _, p := range ours {
		g.Delete = append(g.Delete, p.Object)
	}
	for i := range g.groups {
		g.groups[i].bound, g.groups[i].released = nil, nil
	}
	g.backOff(now, "the pods were deleted to queue again, because "+complaint(culprit))
	g.Status.Rollbacks++
}

// replaceLate deletes the stragglers of a gang that runs. A pin cannot be undone, so only a new pod can go elsewhere.
func (g *gang) replaceLate(ours []*pod, progress, now time.Time) {
	for _, p := range ours {
		switch due := deadline(p, progress); {
		case p.Object.Spec.NodeName != "":
		case now.Before(due):
			g.InFlight = true
			g.recheckAt(due)
		case unpinned(p):
			// A new pod would fare no better.
			p.late = true
		case p.Object.Status.NominatedNodeName == "" || !p.release.roomBy.IsZero():
			g.Delete = append(g.Delete, p.Object)
			g.backOff(now, "a pod was deleted to be placed again, because "+complaint(p.Object))
		}
	}
}

func (g *gang) backOff(now time.Time, message string) {
	g.Status.RetryAfter = ptr.To(kube.Stamp(now.Add(min(firstBackoff<<min(max(g.Status.Rollbacks, 0), 8), lastBackoff))))
	g.Wait = &Wait{Reason: api.ReasonRolledBack, Message: message}
}

// deadline is when an unbound pod is late, given the last time that its gang made progress.
func deadline(p *pod, progress time.Time) time.Time {
	// Nothing is evicted for a gang that is not judged, and only one such has its turn at a time.
	if !p.release.roomBy.IsZero() && !unpinned(p) {
		return progress.Add(min(max(p.release.roomBy.Sub(progress), 0), maxRoomWait) + BindTimeout)
	}
	// A pod that is not pinned may be waiting for its peers, and a nominated one for its victims.
	if turnedDown(p) && !unpinned(p) && !p.AwaitsPeers() && p.Object.Status.NominatedNodeName == "" {
		return progress.Add(RefusedTimeout)
	}
	return progress.Add(BindTimeout)
}

func turnedDown(p *pod) bool { return kube.PodUnschedulable(p.Object) != nil }

func complaint(pod *corev1.Pod) string {
	if pod == nil {
		return "only part of the minimum could be released"
	}
	if refusal := kube.PodUnschedulable(pod); refusal != nil {
		return fmt.Sprintf("the scheduler refused pod %s: %s", pod.Name, refusal.Message)
	}
	return fmt.Sprintf("the scheduler did not bind pod %s within %s", pod.Name, BindTimeout)
}

func boundAt(pod *corev1.Pod) time.Time {
	if scheduled := kube.PodCondition(pod, corev1.PodScheduled); scheduled != nil && scheduled.Status == corev1.ConditionTrue {
		return scheduled.LastTransitionTime.Time
	}
	return time.Time{}
}

func latest(first time.Time, others ...time.Time) time.Time {
	for _, t := range others {
		if t.After(first) {
			first = t
		}
	}
	return first
}
