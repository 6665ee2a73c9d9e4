package plan

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

const (
	resumed api.ConditionType = "Resumed"
	// maxDeadline is a century, and keeps a larger number of seconds from overflowing.
	maxDeadline = 100 * 365 * 24 * 60 * 60
)

// begin records that the job exists, and when its clock started.
func (p *Plan) begin() {
	conditions := &p.Status.Conditions
	conditions.Remove(api.Invalid)
	if conditions.Find(api.Created) == nil {
		p.set(api.Created, true, api.Created, "the job has been seen")
	}
	if p.Job.Policy().Suspend {
		return
	}
	if conditions.Is(api.Suspended) {
		p.set(api.Suspended, false, resumed, "the job was resumed")
		p.event(corev1.EventTypeNormal, p.reason(resumed), "the job queues again")
		p.Status.StartTime = nil
	}
	if p.Status.StartTime == nil {
		p.Status.StartTime = ptr.To(kube.Stamp(p.now))
	}
}

// judge draws the consequences of the incidents. It takes them in the order in which they happened,
// so that the verdict does not depend on how often a reconciler looks: workers often crash once their master is done.
func (p *Plan) judge() {
	slices.SortStableFunc(p.incidents, func(a, b incident) int { return cmp.Or(a.at.Compare(b.at), cmp.Compare(a.kind, b.kind)) })
	p.reportExits()
	succeeded, succeededAt := p.success()
	deadline := p.deadline()
	overdue := !deadline.IsZero() && !p.now.Before(deadline)
	if overdue && succeededAt.After(deadline) {
		succeeded = false
	}
	if succeeded {
		p.incidents = slices.DeleteFunc(p.incidents, func(i incident) bool { return !i.at.Before(succeededAt) })
	}

	switch failure := p.count(); {
	case failure != "":
		p.finish(api.Failed, failure)
	case succeeded:
		p.finish(api.Succeeded, "the job has succeeded")
	case overdue:
		p.Status.LastFailure = nil
		p.finish(api.Failed, fmt.Sprintf("the job was active for longer than its activeDeadlineSeconds, %d", *p.Job.Policy().ActiveDeadlineSeconds))
	case p.stranded():
		p.finish(api.Failed, "all workers have ended, and not all have succeeded: "+Describe(p.Status.LastFailure))
	case p.Job.Policy().Suspend:
		p.suspend()
	default:
		p.replace()
		p.recheckAt(deadline)
	}
}

func (p *Plan) deadline() time.Time {
	seconds := p.Job.Policy().ActiveDeadlineSeconds
	if seconds == nil || p.Job.Policy().Suspend {
		return time.Time{}
	}
	return p.Status.StartTime.Add(time.Duration(min(*seconds, maxDeadline)) * time.Second)
}

// success reports whether the deciding role has done its work, and when. An earlier pass's news counts as old.
func (p *Plan) success() (succeeded bool, at time.Time) {
	role := p.Deciding()
	if role == nil {
		return false, at
	}
	decisive := func(slot *Slot) bool { return role.Type == api.Worker && p.framework.decisive(slot.Index) }
	for _, i := range p.incidents {
		if i.kind == completion && i.slot.Role == role {
			if at = i.at; decisive(i.slot) {
				return true, at
			}
		}
	}
	done := role.In(Succeeded)
	// Where the first worker has failed for good, the others decide.
	survivors := len(done) > 0 && len(done)+len(role.In(Failed)) == len(role.Slots) && slices.ContainsFunc(role.In(Failed), decisive) && p.expendable(role)
	return len(done) == len(role.Slots) || slices.ContainsFunc(done, decisive) || survivors, at
}

func (p *Plan) expendable(role *Role) bool {
	return role.RestartPolicy == api.RestartNever && p.framework.expendable(role.Role)
}

// stranded reports whether nothing is left that could make the job succeed.
func (p *Plan) stranded() bool {
	role := p.Deciding()
	return role != nil && len(role.In(Succeeded, Failed)) == len(role.Slots)
}

// count adds the incidents to the totals, and says why the job has failed, if it has.
func (p *Plan) count() (failure string) {
	status, limit := &p.Status, p.Job.Policy().BackoffLimit
	spent := func() bool { return limit != nil && status.Failures > 0 && status.Failures >= *limit }
	for n, i := range p.incidents {
		if i.kind == completion {
			continue
		}
		if i.kind == disrupted {
			status.Disruptions++
		} else {
			status.LastFailure = FailureOf(i.pod, p.Job.Framework().Container)
			if i.kind != tolerated || ptr.Deref(limit, 1) == 0 {
				status.Failures += i.count
			}
		}
		if i.kind == fatal {
			return Describe(status.LastFailure) + ", and its restartPolicy, " + string(i.slot.Role.RestartPolicy) + ", does not retry that"
		}
		if spent() {
			break
		}
		if api.RestartsWhole(p.Job) {
			pardon(p.incidents[n+1:])
			break
		}
	}
	if spent() {
		return fmt.Sprintf("the job has reached its backoffLimit of %d: %s", *limit, Describe(status.LastFailure))
	}
	return ""
}

// pardon lets the replicas run again whose failures were only the effect of what restarts the whole gang.
func pardon(effects []incident) {
	for n, i := range effects {
		if i.kind == fatal {
			effects[n].kind, i.slot.State = retried, Missing
			if delete(i.slot.Role.failed, i.slot.Index); i.slot.Pod != nil {
				i.slot.State = Leaving
			}
		}
	}
}

// Describe puts a failure in a few words.
func Describe(f *api.Failure) string {
	if f == nil {
		return "a pod failed"
	}
	text := "pod " + f.Pod + " failed"
	if f.Container != "" {
		text = fmt.Sprintf("container %s of pod %s exited with code %d", f.Container, f.Pod, f.ExitCode)
	}
	if f.Reason != "" && f.Reason != "Error" {
		text += " (" + f.Reason + ")"
	}
	return text
}

func (p *Plan) finish(verdict api.ConditionType, message string) {
	conditions := &p.Status.Conditions
	conditions.Remove(api.Restarting)
	conditions.Remove(api.Waiting)
	p.stopRunning(verdict, message)
	p.set(verdict, true, verdict, message)
	eventType := corev1.EventTypeNormal
	if verdict == api.Failed {
		eventType = corev1.EventTypeWarning
	}
	p.event(eventType, p.reason(verdict), message)
	p.Status.CompletionTime, p.Status.Replacing, p.Unrecorded = ptr.To(kube.Stamp(p.now)), nil, true
	for _, slot := range p.Slots(Live) {
		slot.vacate()
	}
}

func (p *Plan) stopRunning(word api.ConditionType, message string) {
	if p.Status.Conditions.Find(api.Running) != nil {
		p.set(api.Running, false, word, message)
	}
}

func (p *Plan) suspend() {
	if p.Status.Conditions.Is(api.Suspended) {
		return
	}
	if slices.ContainsFunc(p.Roles, func(r *Role) bool { return len(r.placed) > 0 }) {
		p.Status.Disruptions++
	}
	p.startOver()
	const message = "the job is suspended"
	p.Status.Conditions.Remove(api.Restarting)
	p.stopRunning(api.Suspended, message)
	p.set(api.Suspended, true, api.Suspended, message)
	p.event(corev1.EventTypeNormal, p.reason(api.Suspended), message)
}

// startOver makes every unfinished replica's pod one of an earlier run.
func (p *Plan) startOver() {
	p.Status.Run++
	p.Unrecorded = true
	for _, slot := range p.Slots(Live, Leaving) {
		slot.State = Outdated
		slot.vacate()
	}
}

// replace lines up the pods that are to be made anew.
func (p *Plan) replace() {
	whole, cause := api.RestartsWhole(p.Job), ""
	for _, i := range p.incidents {
		if i.kind != retried && i.kind != disrupted && (i.kind != restarted || !whole) {
			continue
		}
		if i.slot.Pod != nil && kube.PodFinished(i.slot.Pod) && !slices.Contains(p.Status.Replacing, i.slot.Pod.UID) {
			p.Status.Replacing = append(p.Status.Replacing, i.slot.Pod.UID)
		}
		if cause == "" {
			cause = i.describe(p.Job.Framework().Container)
		}
	}
	if cause == "" {
		return
	}
	message := cause + ", and is replaced"
	if whole {
		p.startOver()
		message = cause + ", so all pods are replaced"
	}
	p.Status.Conditions.Remove(api.Running)
	p.set(api.Restarting, true, api.Restarting, message)
	p.event(corev1.EventTypeWarning, p.reason(api.Restarting), message)
}

func (i incident) describe(main string) string {
	if i.kind == disrupted {
		return "pod " + i.slot.Name + " was evicted, deleted or lost with its node"
	}
	return Describe(FailureOf(i.pod, main))
}

// reportExits makes one event for each exit code, since a large job's pods end by the thousand.
func (p *Plan) reportExits() {
	var codes []int32
	pods := map[int32][]string{}
	for _, i := range p.incidents {
		if i.pod == nil || i.kind == restarted {
			continue
		}
		if code := mainExitCode(i.pod, p.Job.Framework().Container); code != nil {
			if pods[*code] = append(pods[*code], i.pod.Name); len(pods[*code]) == 1 {
				codes = append(codes, *code)
			}
		}
	}
	for _, code := range codes {
		p.event(corev1.EventTypeNormal, "ExitedWithCode", fmt.Sprintf("exited with code %d: %s", code, kube.Some(pods[code])))
	}
}
