package plan

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// incident is something that has happened to one replica since the stored status.
type incident struct {
	kind incidentKind
	slot *Slot
	// pod is nil if it vanished unseen, or its node stopped responding.
	pod *corev1.Pod
	at  time.Time
	// count is more than 1 only for container restarts.
	count     int32
	exemption exemption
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

// collectIncidents compares each unfinished replica with what the status remembers of it.
func (p *Plan) collectIncidents() {
	counted := map[types.UID]bool{}
	for _, uid := range p.Status.Replacing {
		counted[uid] = true
	}
	p.Status.Replacing, p.whole = nil, p.wholeAt()
	for _, slot := range p.Slots(Missing, Live) {
		switch pod := slot.Pod; {
		case pod == nil:
			p.observeMissing(slot, counted)
		case counted[pod.UID]:
			p.Status.Replacing = append(p.Status.Replacing, pod.UID)
			if slot.State = Leaving; p.ofEarlierRun(pod) {
				slot.State = Outdated
			}
		case p.ofEarlierRun(pod):
			slot.State = Outdated
		default:
			p.observePod(slot)
		}
	}
	p.noteUnresponsive()
}

func (p *Plan) observeMissing(slot *Slot, counted map[types.UID]bool) {
	placed, last := slot.Role.placed[slot.Index], p.Observed.Ended[slot.Name]
	switch unseen := last != nil && !counted[last.UID] && !p.ofEarlierRun(last); {
	case unseen && p.outcomeOf(last) == Completed, unseen && p.outcomeOf(last) == Crashed && (placed || rejectedForItsSpec(last)):
		p.applyRestartPolicy(slot, last, p.outcomeOf(last))
	case placed:
		p.addIncident(disrupted, slot, nil)
	}
	slot.forgetPod()
}

func (p *Plan) observePod(slot *Slot) {
	pod, role := slot.Pod, slot.Role
	outcome := p.outcomeOf(pod)
	if first := p.Observed.Ended[slot.Name]; first != nil && first.UID == pod.UID {
		outcome = p.outcomeOf(first)
	}
	switch {
	case outcome == Completed || (outcome == Crashed && !p.awaitsRestart(slot)):
		p.applyRestartPolicy(slot, pod, outcome)
	case p.awaitsRestart(slot):
		// The user asked for this, so it is no disruption, and must not look like one later.
		slot.State, p.Unrecorded = Outdated, p.Unrecorded || role.placed[slot.Index]
	case outcome == Disrupted:
		// A pod that the queue takes back before the gang is whole has lost nothing.
		if slot.State = Leaving; role.placed[slot.Index] || !kube.Deleting(pod) {
			p.addIncident(disrupted, slot, pod)
		}
	default:
		p.countRestarts(slot, pod)
		if gang := p.Gang(); pod.Spec.NodeName != "" && gang != nil && gang.Status.WholeSince != nil {
			role.placed[slot.Index] = true
		}
		return
	}
	slot.forgetPod()
}

// countRestarts notes the restarts of the pod's containers that have not been counted.
func (p *Plan) countRestarts(slot *Slot, pod *corev1.Pod) {
	var restarts int32
	for _, c := range kube.ContainerStatuses(pod) {
		if c.Name != podspec.Waiter && slot.Role.RestartPolicy != api.RestartNever {
			restarts += c.RestartCount
		}
	}
	key := itoa(slot.Index)
	if fresh := restarts - slot.Role.restarts[key]; fresh > 0 {
		slot.Role.restarts[key] = restarts
		// A pod that has succeeded in the end is no reason to give up on the job, or to start it over.
		if p.outcomeOf(pod) == Completed {
			return
		}
		p.addIncident(restarted, slot, pod)
		p.incidents[len(p.incidents)-1].count = fresh
	}
}

func (p *Plan) addIncident(kind incidentKind, slot *Slot, pod *corev1.Pod) {
	i := incident{kind: kind, slot: slot, pod: pod, count: 1}
	switch {
	case pod == nil:
		// Nothing says when it vanished, so it comes first, and counts as the cause of other failures.
	case kind == disrupted:
		i.at = disruptedAt(pod, p.main())
	default:
		i.at = cmp.Or(endedAt(pod, p.main()), p.now)
	}
	p.incidents, p.Unrecorded = append(p.incidents, i), true
}

// forgetPod forgets what was known of the replica's pod.
func (s *Slot) forgetPod() {
	delete(s.Role.placed, s.Index)
	delete(s.Role.restarts, itoa(s.Index))
}
