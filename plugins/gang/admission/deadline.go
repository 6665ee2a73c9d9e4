package admission

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// BindTimeout is how long a released gang may go without a further pod being bound.
	BindTimeout = time.Minute
	// RefusedTimeout replaces it once the scheduler has turned down a pod's assumed node.
	RefusedTimeout = 10 * time.Second
	// ProvisionTimeout replaces it for a pod with claims. So long does kube-scheduler wait for a volume or a device.
	ProvisionTimeout = 10 * time.Minute

	// maxSkew is how far the clock of the last reconciler may be ahead of this one's.
	maxSkew = time.Minute

	firstBackoff = 10 * time.Second
	lastBackoff  = 5 * time.Minute
)

// enforceDeadline takes back the releases that the scheduler has not honoured in time.
func (g *gang) enforceDeadline(now time.Time) {
	if retry := g.Status.RetryAfter; retry != nil && !now.Before(retry.Time) {
		g.Status.RetryAfter = nil
	}
	// Only pods that we found nodes for are ours to take back.
	ours := kube.Filter(g.pick(ungated), func(p *pod) bool { return p.assumedNode() != "" })
	var progress time.Time
	for _, p := range ours {
		if p.release.at.Before(now.Add(maxSkew)) {
			progress = kube.Latest(progress, p.release.at)
		}
		progress = kube.Latest(progress, kube.BoundAt(p.Object), p.release.victimSeen)
	}
	switch {
	case !slices.ContainsFunc(ours, unfinished), g.object.Spec.NeverRecreated:
	case g.staged() && !slices.ContainsFunc(ours, unbound):
		// The next stage takes as long as its pods' controller does.
	case g.Status.WholeSince == nil && !g.whole():
		g.rollBackIfLate(ours, progress, now)
	default:
		g.replaceLate(ours, progress, now)
	}
	if g.Status.RetryAfter != nil {
		g.recheckAt(g.Status.RetryAfter.Time)
	}
}

// mayStayPartial reports whether no deadline takes the gang's releases back, so that some of its pods can run without the others.
func (g *gang) mayStayPartial() bool { return g.delegated != nil || g.object.Spec.NeverRecreated }

// rollBackIfLate undoes the release of a gang that has never been whole.
func (g *gang) rollBackIfLate(ours []*pod, progress, now time.Time) {
	due, culprit := progress.Add(BindTimeout), (*pod)(nil)
	for _, p := range kube.Filter(ours, unbound) {
		if at := progress.Add(timeToBind(p)); culprit == nil || at.Before(due) {
			due, culprit = at, p
		}
	}
	if now.Before(due) {
		g.InFlight = true
		g.recheckAt(due)
		return
	}
	for _, p := range kube.Filter(ours, unfinished) {
		g.takeBack(p, now)
	}
	for i := range g.groups {
		g.groups[i].bound, g.groups[i].released = nil, nil
	}
	g.backOff(now, "the pods were deleted to queue again, because "+complaint(culprit))
	g.Status.Rollbacks++
	g.Status.Requeuing = true
}

// replaceLate deletes the stragglers of a gang that runs. A pin cannot be undone, so only a new pod can go elsewhere.
func (g *gang) replaceLate(ours []*pod, progress, now time.Time) {
	for _, p := range kube.Filter(ours, unbound) {
		if due := progress.Add(timeToBind(p)); now.Before(due) {
			g.InFlight = true
			g.recheckAt(due)
			continue
		}
		g.takeBack(p, now)
		g.backOff(now, "a pod was deleted to be placed again, because "+complaint(p))
	}
}

// noteVictims gives a nominated pod the time that the scheduler's own preemption takes.
func (m *Model) noteVictims(g *gang, now time.Time) {
	for _, p := range g.pick(released) {
		if node := p.assumedNode(); node != "" && p.Object.Status.NominatedNodeName == node && turnedDown(p) && now.Sub(p.release.at) < MaxGracePeriod {
			for _, victim := range m.terminatingOn(sets.New(node)) {
				if leaving(victim.Object) && priorityOf(victim.Pod) < priorityOf(p.Pod) {
					p.release.victimSeen = now
					g.recheckAt(now.Add(BindTimeout / 2))
				}
			}
		}
	}
}

// takeBack deletes a member whose release has failed, and remembers a node that the scheduler refused it.
func (g *gang) takeBack(p *pod, now time.Time) {
	g.discard(p)
	if schedulerRefusal(p.Object) != nil {
		g.recordRefusal(api.RefusedNode{Name: p.release.node, Reason: api.RefusedByScheduler, Message: complaint(p), Time: kube.Stamp(now)})
	}
}

// discard deletes a member, whose node counts as being freed from now on.
func (g *gang) discard(p *pod) { p.discarded, g.Delete = true, append(g.Delete, p.Object) }

func (g *gang) backOff(now time.Time, message string) {
	g.Status.RetryAfter = ptr.To(kube.Stamp(now.Add(min(firstBackoff<<min(max(g.Status.Rollbacks, 0), 8), lastBackoff))))
	g.Wait = &Wait{Reason: api.ReasonRolledBack, Message: message}
}

// timeToBind counts from the last time that the pod's gang made progress.
func timeToBind(p *pod) time.Duration {
	spec := &p.Object.Spec
	switch {
	case !turnedDown(p) && (len(spec.ResourceClaims) > 0 || slices.ContainsFunc(spec.Volumes, podspec.Claimed)):
		// Whether or not the claims are ready by now: the scheduler takes a moment to notice.
		return ProvisionTimeout
	case awaitsSharedVolume(p):
		return ProvisionTimeout
	case !turnedDown(p) || p.AwaitsPeers() || p.Object.Status.NominatedNodeName != "":
		// The scheduler may be waiting for its peers, or preempting a pod that has taken its node.
		return BindTimeout
	default:
		return RefusedTimeout
	}
}

func unbound(p *pod) bool { return p.Object.Spec.NodeName == "" }

func turnedDown(p *pod) bool { return kube.PodUnschedulable(p.Object) != nil }

// schedulerRefusal also returns a failure to bind, as when a policy forbids it or a volume cannot be provisioned.
func schedulerRefusal(pod *corev1.Pod) *corev1.PodCondition {
	if c := kube.PodCondition(pod, corev1.PodScheduled); c != nil && c.Reason == corev1.PodReasonSchedulerError && pod.Spec.NodeName == "" {
		return c
	}
	return kube.PodUnschedulable(pod)
}

func complaint(p *pod) string {
	if p == nil {
		return "only some of the gang's required pods could be released to the scheduler"
	}
	if refusal := schedulerRefusal(p.Object); refusal != nil {
		return fmt.Sprintf("the scheduler refused pod %s: %s", p.Object.Name, refusal.Message)
	}
	return fmt.Sprintf("the scheduler did not bind pod %s within %s", p.Object.Name, duration.HumanDuration(timeToBind(p)))
}
