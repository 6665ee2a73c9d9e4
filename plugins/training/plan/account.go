package plan

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// firstSignalCode is the lowest exit code that says that a signal killed the program.
const firstSignalCode = 128

// incident is news of one replica.
type incident struct {
	kind incidentKind
	slot *Slot
	// pod is nil if it vanished unseen.
	pod *corev1.Pod
	at  time.Time
	// count is more than 1 only for container restarts.
	count int32
}

type incidentKind int

// Of incidents within one second, the earlier kind is the likelier cause of the later.
const (
	completion incidentKind = iota
	disrupted
	// retried has the pod replaced, while the kubelet has restarted a container already.
	retried
	restarted
	// tolerated ends only the replica, and fatal the job.
	tolerated
	fatal
)

// account compares each unfinished replica with what the status remembers of it.
func (p *Plan) account() {
	counted := map[types.UID]bool{}
	for _, uid := range p.Status.Replacing {
		counted[uid] = true
	}
	p.Status.Replacing = nil
	for _, slot := range p.Slots(Missing, Live) {
		switch pod := slot.Pod; {
		case pod == nil:
			p.accountForMissing(slot, counted)
		case counted[pod.UID]:
			p.Status.Replacing = append(p.Status.Replacing, pod.UID)
			if slot.State = Leaving; p.ofEarlierRun(pod) {
				slot.State = Outdated
			}
		case p.ofEarlierRun(pod):
			slot.State = Outdated
		default:
			p.accountForPod(slot)
		}
	}
}

func (p *Plan) accountForMissing(slot *Slot, counted map[types.UID]bool) {
	placed, last := slot.Role.placed[slot.Index], p.Observed.Ended[slot.Name]
	switch {
	case last != nil && !counted[last.UID] && !p.ofEarlierRun(last) && (FateOf(last) == Completed || (placed && FateOf(last) == Crashed)):
		p.accountForEnd(slot, last)
	case placed:
		p.note(disrupted, slot, nil)
	}
	slot.vacate()
}

func (p *Plan) accountForPod(slot *Slot) {
	pod, role := slot.Pod, slot.Role
	fate := FateOf(pod)
	if first := p.Observed.Ended[slot.Name]; first != nil && first.UID == pod.UID {
		fate = FateOf(first)
	}
	switch {
	case fate == Completed || fate == Crashed:
		p.accountForEnd(slot, pod)
	case p.awaitsRestart(slot):
		// The user asked for this, so it is no disruption, and must not look like one later.
		slot.State, p.Unrecorded = Outdated, p.Unrecorded || role.placed[slot.Index]
	case fate == Interrupted:
		// A pod that the queue takes back before the gang is whole has lost nothing.
		if slot.State = Leaving; role.placed[slot.Index] || !kube.Deleting(pod) {
			p.note(disrupted, slot, pod)
		}
	default:
		p.countRestarts(slot, pod)
		if gang := p.Gang(); pod.Spec.NodeName != "" && gang != nil && gang.Status.WholeSince != nil {
			role.placed[slot.Index] = true
		}
		return
	}
	slot.vacate()
}

func (p *Plan) accountForEnd(slot *Slot, pod *corev1.Pod) {
	role, code := slot.Role, mainExitCode(pod, p.Job.Framework().Container)
	p.countRestarts(slot, pod)
	switch permanent := role.RestartPolicy == api.RestartExitCode && code != nil && *code < firstSignalCode; {
	case pod.Status.Phase == corev1.PodSucceeded:
		slot.State, role.succeeded[slot.Index] = Succeeded, true
		p.note(completion, slot, pod)
	case !permanent && (role.RestartPolicy != api.RestartNever || api.RestartsWhole(p.Job)):
		if slot.Pod != nil {
			slot.State = Leaving
		}
		p.note(retried, slot, pod)
	case !permanent && p.framework.expendable(role.Role):
		slot.State, role.failed[slot.Index] = Failed, true
		p.note(tolerated, slot, pod)
	default:
		slot.State, role.failed[slot.Index] = Failed, true
		p.note(fatal, slot, pod)
	}
}

// countRestarts notes the restarts of the pod's containers that have not been counted.
func (p *Plan) countRestarts(slot *Slot, pod *corev1.Pod) {
	var restarts int32
	for _, c := range containerStatuses(pod) {
		if c.Name != podspec.Waiter && slot.Role.RestartPolicy != api.RestartNever {
			restarts += c.RestartCount
		}
	}
	key := itoa(slot.Index)
	if fresh := restarts - slot.Role.restarts[key]; fresh > 0 {
		slot.Role.restarts[key] = restarts
		// A pod that has succeeded in the end is no reason to give up on the job, or to start it over.
		if pod.Status.Phase == corev1.PodSucceeded {
			return
		}
		p.note(restarted, slot, pod)
		p.incidents[len(p.incidents)-1].count = fresh
	}
}

func (p *Plan) note(kind incidentKind, slot *Slot, pod *corev1.Pod) {
	i := incident{kind: kind, slot: slot, pod: pod, count: 1}
	switch {
	case pod == nil:
		// Nothing says when it vanished, so it gets the benefit of the doubt and comes first.
	case kind == disrupted:
		i.at = interruptedAt(pod, p.now)
	default:
		i.at = cmp.Or(endedAt(pod), p.now)
	}
	p.incidents, p.Unrecorded = append(p.incidents, i), true
}

// vacate forgets what was known of the replica's pod.
func (s *Slot) vacate() {
	delete(s.Role.placed, s.Index)
	delete(s.Role.restarts, itoa(s.Index))
}

func (p *Plan) ofEarlierRun(pod *corev1.Pod) bool {
	run, _ := strconv.ParseInt(pod.Annotations[api.AnnotationRun], 10, 32) // an adopted pod has none
	return int32(run) < p.Status.Run
}

// restartedAt is the latest restart that the user has asked of a role, or zero.
func (p *Plan) restartedAt(role *Role) time.Time {
	annotations := p.Job.GetAnnotations()
	return slices.MaxFunc([]time.Time{
		parseTime(annotations[api.AnnotationRestartedAt]), parseTime(annotations[api.AnnotationRestartedAt+"-"+role.Name]),
	}, time.Time.Compare)
}

func (p *Plan) awaitsRestart(slot *Slot) bool {
	return p.restartedAt(slot.Role).After(parseTime(slot.Pod.Annotations[api.AnnotationRestartedAt]))
}

// parseTime returns zero for what is no time.
func parseTime(text string) time.Time {
	if text == "" {
		return time.Time{}
	}
	t, _ := time.Parse(time.RFC3339Nano, text)
	return t
}
