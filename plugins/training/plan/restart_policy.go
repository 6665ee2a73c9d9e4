package plan

import (
	"fmt"
	"slices"
	"strings"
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
func (p *Plan) applyRestartPolicy(slot *Slot, pod *corev1.Pod, outcome Outcome) {
	role, exit := slot.Role, mainExit(pod, p.main())
	p.countRestarts(slot, pod)
	switch permanent := role.RestartPolicy == api.RestartExitCode && exit != nil && exit.ExitCode < firstSignalCode; {
	case outcome == Completed:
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
	whole, cause := false, ""
	for _, i := range p.incidents {
		together := i.exemption == cascade || (i.exemption == notExempt && api.RestartsWhole(p.Job))
		if i.kind != retried && i.kind != disrupted && (i.kind != restarted || !together) {
			continue
		}
		whole = whole || together
		if i.slot.Pod != nil && p.ended(i.slot.Pod) && !slices.Contains(p.Status.Replacing, i.slot.Pod.UID) {
			p.Status.Replacing = append(p.Status.Replacing, i.slot.Pod.UID)
		}
		if cause == "" {
			cause = p.describe(i)
		}
	}
	if cause == "" {
		return
	}
	message := cause + ", so the pod is replaced"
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

func (p *Plan) describe(i incident) string {
	main := p.main()
	switch {
	case i.exemption == cascade:
		return Describe(FailureOf(i.pod, main)) + " after another pod of the job was lost"
	case i.exemption == premature:
		return Describe(FailureOf(i.pod, main)) + " before all pods of the gang had started"
	case i.kind != disrupted:
		return Describe(FailureOf(i.pod, main))
	case p.preempted(i.pod):
		return "pod " + i.slot.Name + " was preempted"
	case i.pod == nil || !stoppedByNode(i.pod):
		return "pod " + i.slot.Name + " was evicted, deleted or lost with its node"
	}
	verb := "stopped"
	message, rejected := strings.CutPrefix(i.pod.Status.Message, rejectionPrefix)
	if rejected || len(kube.ContainerStatuses(i.pod)) == 0 {
		verb = "rejected"
	}
	return fmt.Sprintf("node %s %s pod %s: %s", i.pod.Spec.NodeName, verb, i.pod.Name, &kube.Crash{Reason: i.pod.Status.Reason, Detail: message})
}

// preempted takes nil for a pod that is gone. Grove marks a victim's gang before the eviction, and the pod only after it.
func (p *Plan) preempted(pod *corev1.Pod) bool {
	if pod != nil {
		if c := kube.PodCondition(pod, corev1.DisruptionTarget); c != nil && c.Status == corev1.ConditionTrue && c.Reason == corev1.PodReasonPreemptionByScheduler {
			return true
		}
	}
	return p.Gang() != nil && p.Gang().Status.PreemptedAt != nil && (pod == nil || kube.Deleting(pod))
}

// ReplacedAt is when a pod that must go is deleted. One that failed soon after its start stays
// for a while, so that a job which always fails does not keep the API server busy.
func (p *Plan) ReplacedAt(slot *Slot) time.Time {
	beyond := p.Status.Failures + p.Status.Disruptions - promptRetries
	if beyond <= 0 || !p.ended(slot.Pod) || p.awaitsRestart(slot) {
		return time.Time{}
	}
	return slot.Pod.CreationTimestamp.Add(min(time.Second<<min(beyond, 10), longestPause))
}
