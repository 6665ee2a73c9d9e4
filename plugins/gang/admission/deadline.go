package admission

import (
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// BindTimeout is how long a released gang may go without a further pod being bound.
	BindTimeout = time.Minute
	// RefusedTimeout replaces it once the scheduler has turned down a pod's promised node.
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
	case len(g.members(bound)) == 0:
		status.Restarting = (status.Restarting || status.WholeSince != nil) && status.PreemptedAt == nil && !g.whole()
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

// enforceDeadline takes back the promises that the scheduler has not honoured in time.
func (g *gang) enforceDeadline(now time.Time) {
	if retry := g.Status.RetryAfter; retry != nil && !now.Before(retry.Time) {
		g.Status.RetryAfter = nil
	}
	// Only pods that we released are ours to take back.
	var ours []*placement.Pod
	var progress time.Time
	for _, pod := range g.members(ungated) {
		if promise, ok := promiseOf(pod.Object); ok && !kube.Paused(pod.Object) {
			ours = append(ours, pod)
			// Whoever may edit the pod can write any time here, and must not keep a node or the turn by it.
			if promise.at.Before(now.Add(maxSkew)) {
				progress = latest(progress, promise.at)
			}
			progress = latest(progress, boundAt(pod.Object))
		}
	}
	switch {
	case len(ours) == 0:
	case g.Status.WholeSince == nil && !g.whole():
		g.rollBackIfLate(ours, progress, now)
	default:
		g.replaceLate(ours, progress, now)
	}
}

// rollBackIfLate undoes the release of a gang that has never been whole.
func (g *gang) rollBackIfLate(ours []*placement.Pod, progress, now time.Time) {
	due, culprit := progress.Add(BindTimeout), (*corev1.Pod)(nil)
	for _, pod := range ours {
		if at := deadline(pod.Object, progress); pod.Object.Spec.NodeName == "" && (culprit == nil || at.Before(due)) {
			due, culprit = at, pod.Object
		}
	}
	if now.Before(due) {
		g.InFlight = true
		g.recheckAt(due)
		return
	}
	for _, pod := range ours {
		g.Delete = append(g.Delete, pod.Object)
	}
	for i := range g.groups {
		g.groups[i].bound, g.groups[i].released = nil, nil
	}
	g.backOff(now, "the pods were deleted to queue again, because "+complaint(culprit))
	g.Status.Rollbacks++
}

// replaceLate deletes the stragglers of a gang that runs. A pin cannot be undone, so only a new pod can go elsewhere.
func (g *gang) replaceLate(ours []*placement.Pod, progress, now time.Time) {
	for _, member := range ours {
		pod := member.Object
		promise, _ := promiseOf(pod)
		switch due := deadline(pod, progress); {
		case pod.Spec.NodeName != "":
		case now.Before(due):
			g.InFlight = true
			g.recheckAt(due)
		case promise.notJudged != "":
			// It has no pin to a node, so a new pod would fare no better. Only the room is taken back.
			delete(g.promised, member)
		case pod.Status.NominatedNodeName == "" || !promise.roomBy.IsZero():
			g.Delete = append(g.Delete, pod)
			g.backOff(now, "a pod was deleted to be placed again, because "+complaint(pod))
		}
	}
}

func (g *gang) backOff(now time.Time, message string) {
	g.Status.RetryAfter = ptr.To(kube.Stamp(now.Add(min(firstBackoff<<min(max(g.Status.Rollbacks, 0), 8), lastBackoff))))
	g.Wait = &Wait{Reason: api.ReasonRolledBack, Message: message}
}

// deadline is when an unbound pod is late, given the last time that its gang made progress.
func deadline(pod *corev1.Pod, progress time.Time) time.Time {
	promise, _ := promiseOf(pod)
	// Nothing is evicted for a gang that is not judged, and only one such has its turn at a time.
	if !promise.roomBy.IsZero() && promise.notJudged == "" {
		return progress.Add(min(max(promise.roomBy.Sub(progress), 0), maxRoomWait) + BindTimeout)
	}
	// A pod that is not pinned may be waiting for its peers, and a nominated one for its victims.
	if refusal := kube.PodUnschedulable(pod); refusal != nil && promise.notJudged == "" && pod.Status.NominatedNodeName == "" {
		return progress.Add(RefusedTimeout)
	}
	return progress.Add(BindTimeout)
}

func turnedDown(pod *placement.Pod) bool { return kube.PodUnschedulable(pod.Object) != nil }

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
