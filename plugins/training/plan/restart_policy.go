package plan

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

const (
	// firstSignalCode is the lowest exit code that says that a signal killed the program.
	firstSignalCode = 128
	// promptRetries is how many incidents of a job are retried without a pause. After
	// that a pod lives for at least a time that doubles from 2 s to longestPause.
	promptRetries = 3
	longestPause  = time.Minute
)

// applyRestartPolicy records what follows for a replica whose pod has ended by itself.
func (p *Plan) applyRestartPolicy(slot *Slot, pod *corev1.Pod) {
	role, code := slot.Role, mainExitCode(pod, p.Job.Framework().Container)
	p.countRestarts(slot, pod)
	switch permanent := role.RestartPolicy == api.RestartExitCode && code != nil && *code < firstSignalCode; {
	case pod.Status.Phase == corev1.PodSucceeded:
		slot.State, role.succeeded[slot.Index] = Succeeded, true
		p.addIncident(completion, slot, pod)
	case !permanent && (role.RestartPolicy != api.RestartNever || api.RestartsWhole(p.Job)):
		if slot.Pod != nil {
			slot.State = Leaving
		}
		p.addIncident(retried, slot, pod)
	case !permanent && p.framework.toleratesFailure(role.Role):
		slot.State, role.failed[slot.Index] = Failed, true
		p.addIncident(tolerated, slot, pod)
	default:
		slot.State, role.failed[slot.Index] = Failed, true
		p.addIncident(fatal, slot, pod)
	}
}

// replace lines up the pods that are to be made anew. Edited says that a new spec replaces all of them already.
func (p *Plan) replace(edited bool) {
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
	}
	if whole || edited {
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

// ReplacedAt is when a pod that must go is deleted. One that failed soon after its start stays
// for a while, so that a job which always fails does not keep the API server busy.
func (p *Plan) ReplacedAt(slot *Slot) time.Time {
	beyond := p.Status.Failures + p.Status.Disruptions - promptRetries
	if beyond <= 0 || !kube.PodFinished(slot.Pod) || p.awaitsRestart(slot) {
		return time.Time{}
	}
	return slot.Pod.CreationTimestamp.Add(min(time.Second<<min(beyond, 10), longestPause))
}
