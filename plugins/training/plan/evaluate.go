package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// begin records that the job exists, and when its clock started.
func (p *Plan) begin() {
	conditions := &p.Status.Conditions
	conditions.Remove(api.Invalid)
	if conditions.Find(api.Created) == nil {
		p.set(api.Created, true, api.Created, "the job is created")
	}
	if p.Job.Policy().Suspend {
		return
	}
	if conditions.Is(api.Suspended) {
		p.resume()
	}
	if p.Status.StartTime == nil {
		p.Status.StartTime = ptr.To(kube.Stamp(p.now))
	}
}

// evaluate draws the consequences of the incidents. It takes them in the order in which they happened,
// so that the result does not depend on how often a reconciler looks: workers often crash once their master is done.
func (p *Plan) evaluate() {
	slices.SortStableFunc(p.incidents, func(a, b incident) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.kind, b.kind)) })
	p.reportExits()
	p.exemptFailures()
	succeeded, succeededAt := p.success()
	deadline := p.deadline()
	overdue := !deadline.IsZero() && !p.now.Before(deadline)
	if overdue && succeededAt.After(deadline) {
		succeeded = false
	}
	if exceeded := p.timeLimitExceeded(); exceeded != "" && !succeeded {
		p.failAtTimeLimit(exceeded)
		return
	}
	if succeeded {
		p.incidents = slices.DeleteFunc(p.incidents, func(i incident) bool { return !i.at.Before(succeededAt) })
	}

	switch failure := p.countIncidents(); {
	case failure != "":
		p.finish(api.Failed, failure)
	case succeeded:
		p.finish(api.Succeeded, "the job has succeeded")
	case overdue:
		p.Status.LastFailure = nil
		p.finish(api.Failed, fmt.Sprintf("the job was active for longer than its activeDeadlineSeconds, %d", *p.Job.Policy().ActiveDeadlineSeconds))
	case p.cannotSucceed():
		p.finish(api.Failed, "all workers have ended, and not all have succeeded: "+Describe(p.Status.LastFailure))
	case p.Job.Policy().Suspend:
		p.suspend()
	default:
		p.replace(p.applyEdit())
		p.recheckAt(deadline)
	}
}

func (p *Plan) finish(result api.ConditionType, message string) {
	conditions := &p.Status.Conditions
	conditions.Remove(api.Restarting)
	conditions.Remove(api.Waiting)
	p.stopRunning(result, message)
	p.set(result, true, result, message)
	eventType := corev1.EventTypeNormal
	if result == api.Failed {
		eventType = corev1.EventTypeWarning
	}
	p.event(eventType, p.reason(result), message)
	p.Status.CompletionTime, p.Status.Replacing, p.Unrecorded = ptr.To(kube.Stamp(p.now)), nil, true
	p.recordDuration(result)
	for _, slot := range p.Slots(Live) {
		slot.forgetPod()
	}
}

// recordDuration goes by the pods, since startTime includes the wait in the queue, and completionTime the wait for a reconciler.
func (p *Plan) recordDuration(result api.ConditionType) {
	start, end := kube.PodTimes(slices.Collect(maps.Values(p.Observed.Pods)))
	// A job that runs out of time, or whose containers restart in place, fails without an exit.
	if result == api.Failed && (p.Status.LastFailure == nil || end.IsZero()) {
		end = p.now
	}
	if !start.IsZero() && !end.IsZero() {
		p.Status.RunSeconds = ptr.To(int64(max(end.Sub(start), 0) / time.Second))
	}
}

func (p *Plan) stopRunning(word api.ConditionType, message string) {
	if p.Status.Conditions.Find(api.Running) != nil {
		p.set(api.Running, false, word, message)
	}
}

// reportExits makes one event for each exit code, since a large job's pods end by the thousand.
func (p *Plan) reportExits() {
	var codes []int32
	pods := map[int32][]string{}
	for _, i := range p.incidents {
		if i.pod == nil || i.kind == restarted {
			continue
		}
		if exit := mainExit(i.pod, p.main()); exit != nil {
			if pods[exit.ExitCode] = append(pods[exit.ExitCode], i.pod.Name); len(pods[exit.ExitCode]) == 1 {
				codes = append(codes, exit.ExitCode)
			}
		}
	}
	for _, code := range codes {
		p.event(corev1.EventTypeNormal, "ExitedWithCode", fmt.Sprintf("exited with code %d: %s", code, kube.Some(pods[code])))
	}
}
