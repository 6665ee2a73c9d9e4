package admission

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	queueapi "github.com/kubectl-grove/grove/plugins/queue/api"
)

// StopGracePeriod is the longest that a pod may take to terminate at its time limit. Others may have been promised its node.
const StopGracePeriod = 30 * time.Second

// keepTime counts how long a gang with a time limit has run, and stops it at that limit.
// A run lasts from when the gang gets its nodes until it has none: if the loss of one pod stopped the clock, the others could run for ever.
func (m *Model) keepTime(g *gang, now time.Time) {
	before := api.RunRecordOf(g.object, g.object.Job())
	if exceeded := cmp.Or(g.object.Status.TimeLimitExceeded(), before.Exceeded); exceeded != "" {
		m.stop(g, exceeded, now)
		return
	}
	g.limit, g.timeWait = g.chooseLimit(g.queueTimes().DefaultTimeLimit, g.queueTimes().MaxTimeLimit)
	if g.limit == 0 && g.Status.RunTime == nil {
		return
	}
	run := ptr.Deref(g.Status.RunTime, api.RunTime{UsedSeconds: before.Seconds})
	run.LimitSeconds, g.Status.RunTime = int64(g.limit/time.Second), &run
	switch running := kube.Filter(g.pick(bound), unfinished); {
	case g.limit == 0:
		// What it has used counts again if it gets another limit.
		if run.UsedSeconds == 0 {
			g.Status.RunTime = nil
		}
		return
	case run.Since == nil && len(running) > 0 && (g.whole() || len(g.pick(released)) == 0 || g.mayStayPartial()):
		run.Since = ptr.To(kube.Stamp(earliest(kube.Latest(g.runStart(running, now), before.At.Time), now)))
	case run.Since != nil && len(running) == 0 && !slices.ContainsFunc(m.terminatingOf(g), g.outstays):
		run.UsedSeconds, run.Since = run.SecondsAt(g.runEnd(now)), nil
	}
	switch {
	case run.SecondsAt(now) < run.LimitSeconds:
		g.recheckAt(g.endsAt())
	case run.Since != nil || !g.whole():
		// One that has finished its work has not failed, however late that is seen.
		m.stop(g, "it has reached its time limit of "+duration.HumanDuration(g.limit), now)
	}
}

// chooseLimit returns the limit in force, or zero, and why the gang may not start.
func (g *gang) chooseLimit(byDefault, maximum time.Duration) (time.Duration, *Wait) {
	// It may have been let past others for its limit, and its replacements go before them.
	run := ptr.Deref(g.Status.RunTime, api.RunTime{})
	stored, holds := time.Duration(run.LimitSeconds)*time.Second, slices.ContainsFunc(g.pick(ungated), unfinished)
	started := holds || g.hasRun()
	switch fixed := cmp.Or(g.limit, stored); {
	case run.Since != nil && stored > 0:
		return stored, nil
	case holds && fixed > 0:
		return fixed, nil
	case started && fixed > 0:
		// Without pods it may have moved to another queue.
		return min(fixed, cmp.Or(maximum, fixed)), nil
	}
	asked, invalid := api.TimeLimitOf(g.object)
	limit := cmp.Or(asked, byDefault, maximum).Round(time.Second)
	switch tooLong := maximum > 0 && limit > maximum; {
	case tooLong && started:
		return maximum, nil
	case tooLong:
		return 0, &Wait{Reason: api.ReasonMisconfigured, Message: fmt.Sprintf("its time limit is %s, and its queue allows at most %s; set its label %s to %.0f or less",
			duration.HumanDuration(limit), duration.HumanDuration(maximum), queueapi.LabelTimeLimit, maximum.Seconds())}
	case invalid != nil && !started:
		return 0, &Wait{Reason: api.ReasonMisconfigured, Message: invalid.Error()}
	default:
		return limit, nil
	}
}

// runStart goes by the pods, since no reconciler may have been looking. A gang that ran before it had a limit counts from now.
func (g *gang) runStart(running []*pod, now time.Time) time.Time {
	start := now
	if stored := &g.object.Status; stored.WholeSince != nil && (stored.RunTime == nil || stored.RunTime.LimitSeconds == 0) {
		return start
	}
	for _, p := range running {
		if p.release != nil {
			start = earliest(start, kube.BoundAt(p.Object))
		}
	}
	return start
}

// runEnd is when the last member finished or got its successor, if the pods still tell.
func (g *gang) runEnd(now time.Time) time.Time {
	var end time.Time
	for _, p := range g.members {
		if unbound(p) {
			end = kube.Latest(end, p.Object.CreationTimestamp.Time)
		}
		for _, c := range p.Object.Status.ContainerStatuses {
			if c.State.Terminated != nil {
				end = kube.Latest(end, c.State.Terminated.FinishedAt.Time)
			}
		}
	}
	if g.absent > 0 || len(g.Delete) > 0 || end.Before(g.Status.RunTime.Since.Time) {
		return now
	}
	return earliest(end, now)
}

// terminatingOf returns the gang's former members that still have a node.
func (m *Model) terminatingOf(g *gang) []*pod {
	pods := kube.Filter(m.deletions[client.ObjectKeyFromObject(g.object)].UnsortedList(), func(p *pod) bool { return !unbound(p) && unfinished(p) })
	slices.SortFunc(pods, func(a, b *pod) int { return kube.ComparePods(a.Object, b.Object) })
	return pods
}

// outstays reports whether a terminating pod may run beyond the limit, as one that was deleted with a grace period of a year would.
func (g *gang) outstays(p *pod) bool {
	return LongGracePeriod(p.Object) && p.Object.DeletionTimestamp.After(g.endsAt())
}

// LongGracePeriod reports whether a pod has, or would get, more than StopGracePeriod to terminate.
func LongGracePeriod(pod *corev1.Pod) bool {
	return ptr.Deref(cmp.Or(pod.DeletionGracePeriodSeconds, pod.Spec.TerminationGracePeriodSeconds), 0) > int64(StopGracePeriod/time.Second)
}

// stop deletes every pod that has been released, paused or not, and keeps the gang out of the queue for good.
func (m *Model) stop(g *gang, message string, now time.Time) {
	g.timeWait = &Wait{Reason: api.ReasonTimeLimitExceeded, Message: message}
	for _, p := range kube.Filter(g.pick(ungated), unfinished) {
		g.discard(p)
	}
	for _, p := range m.terminatingOf(g) {
		if LongGracePeriod(p.Object) {
			g.Delete = append(g.Delete, p.Object)
		}
	}
	for i := range g.groups {
		g.groups[i].bound, g.groups[i].released = nil, nil
	}
	if run := g.Status.RunTime; run != nil {
		g.Status.RunTime = &api.RunTime{LimitSeconds: run.LimitSeconds, UsedSeconds: run.SecondsAt(now)}
	}
	g.Status.WholeSince, g.Status.Restarting, g.Status.Reservation = nil, false, nil
}

// timeLeft is how long the gang's next run may last, if it has a limit.
func (g *gang) timeLeft() (time.Duration, bool) {
	run := g.Status.RunTime
	if run == nil || run.LimitSeconds == 0 {
		return 0, false
	}
	return time.Duration(max(run.LimitSeconds-run.UsedSeconds, 0)) * time.Second, true
}

// endsAt is when the present run reaches its limit, or zero.
func (g *gang) endsAt() time.Time {
	left, limited := g.timeLeft()
	if !limited || g.Status.RunTime.Since == nil {
		return time.Time{}
	}
	return g.Status.RunTime.Since.Add(left)
}
