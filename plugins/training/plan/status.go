package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

func running(slot *Slot) bool {
	return slot.Pod != nil && slot.Pod.Status.Phase == corev1.PodRunning && !kube.Deleting(slot.Pod)
}

// summarise writes the roles' records back, and says whether the job runs. A finished job gets it one last time.
func (p *Plan) summarise() {
	p.Status.ReplicaStatuses = map[api.ReplicaType]api.ReplicaStatus{}
	for _, role := range p.Roles {
		p.Status.ReplicaStatuses[role.Type] = p.replicaStatus(role)
	}
	deciding := p.Deciding()
	if p.Active() && !p.Unrecorded && len(p.Slots(Leaving, Outdated)) > 0 && p.Status.Conditions.Is(api.Restarting) {
		return
	}
	restarting := slices.ContainsFunc(p.Events, func(e Event) bool { return e.Reason == p.reason(api.Restarting) })
	if p.Active() && !restarting && deciding != nil && slices.ContainsFunc(deciding.In(Live), running) {
		p.Status.Conditions.Remove(api.Restarting)
		p.set(api.Running, true, api.Running, "the job is running")
	}
}

func (p *Plan) replicaStatus(role *Role) api.ReplicaStatus {
	status := api.ReplicaStatus{SucceededIndexes: role.succeeded.String(), FailedIndexes: role.failed.String(), PlacedIndexes: role.placed.String()}
	if len(role.restarts) > 0 {
		status.Restarts = role.restarts
	}
	if p.Job.Framework().Kind == api.KindPyTorchJob {
		status.Selector = labels.FormatLabels(p.roleLabels(role))
	}
	for _, slot := range role.Slots {
		switch pod := slot.Pod; {
		case slot.State == Succeeded, running(slot) && p.Status.Conditions.Is(api.Succeeded):
			status.Succeeded++
		case slot.State == Failed:
			status.Failed++
		case pod == nil || p.Job.Policy().Suspend:
		case pod.Status.Phase == corev1.PodFailed, pod.Status.Phase == corev1.PodRunning && kube.Deleting(pod):
			status.Failed++
		}
	}
	return status
}

// countActive is the one count that still follows the pods once the job has ended.
func (p *Plan) countActive() {
	for _, role := range p.Roles {
		status, ok := p.Status.ReplicaStatuses[role.Type]
		status.Active = 0
		for _, slot := range role.In(Live) {
			if running(slot) && !p.Job.Policy().Suspend && !p.Status.Conditions.Is(api.Succeeded) {
				status.Active++
			}
		}
		if ok {
			p.Status.ReplicaStatuses[role.Type] = status
		}
	}
}

// FirstProblem returns it under the reason that a training job gives, or nil.
func FirstProblem(problems []workload.Problem) *workload.Problem {
	if len(problems) == 0 {
		return nil
	}
	problem := problems[0]
	if problem.Reason == workload.ReasonRefused {
		problem.Reason = api.ReasonChildRefused
	}
	return &problem
}

// ReportWait says in the status why pods do not exist, given this pass's problem or nil, or why they have no node.
func (p *Plan) ReportWait(problem *workload.Problem) {
	conditions, warn := &p.Status.Conditions, problem != nil
	if gang := p.Gang(); problem == nil && gang != nil && gang.Obstacle() != nil {
		problem = &workload.Problem{Reason: gang.Obstacle().Reason, Message: gang.Obstacle().Message}
		warn = gangapi.Reason(problem.Reason).Quota()
	}
	if old := conditions.Find(api.Waiting); warn && (old == nil || old.Reason != problem.Reason) {
		p.event(corev1.EventTypeWarning, problem.Reason, problem.Message)
	}
	if problem == nil || !p.Active() {
		conditions.Remove(api.Waiting)
		return
	}
	conditions.Set(api.Waiting, true, problem.Reason, kube.Shorten(problem.Message), kube.Stamp(p.now))
}

// MarkInvalid says in a status why the job is not reconciled.
func MarkInvalid(status *api.JobStatus, kind string, generation int64, cause error, now time.Time) {
	status.ObservedGeneration = generation
	status.Conditions.Remove(api.Waiting)
	status.Conditions.Set(api.Invalid, true, kind+string(api.Invalid), kube.Shorten(cause.Error()), kube.Stamp(now))
}
