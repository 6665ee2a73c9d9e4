package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// cascadeWindow is how long after a pod's loss its peers may fail because of it.
// PyTorch's collectives time out after 10 or 30 minutes, which may begin after a long grace period.
const cascadeWindow = time.Hour

// exemption says why a container's exit is not the job's own failure.
type exemption int

const (
	notExempt exemption = iota
	// cascade: a peer was lost before. The job evidently cannot go on without one, so all its
	// pods are replaced together. That ends the window: a disruption buys one restart at most.
	cascade
	// incidental: a peer was lost before, and only a sidecar or an init container was restarted, so the job goes on.
	incidental
	// premature: the gang had yet to be whole, so the pod waited for peers that had no node, or for a master that had not started.
	premature
)

// exemptFailures goes through the incidents in the order in which they happened.
func (p *Plan) exemptFailures() {
	until := ptr.Deref(p.Status.CascadeUntil, metav1.Time{}).Time
	lost := false
	for n := range p.incidents {
		switch i := &p.incidents[n]; {
		case i.kind == completion:
		case i.kind == disrupted:
			if !p.framework.toleratesFailure(i.slot.Role.Role) {
				until, lost = cmp.Or(i.at, p.now).Add(cascadeWindow), true
			}
		case rejectedForItsSpec(i.pod):
			// It never ran, so no peer is the cause.
		case i.at.Before(until) && i.kind == restarted && lastExit(i.pod, p.main()) == nil:
			i.exemption = incidental
		case i.at.Before(until):
			i.retry()
			i.exemption = cascade
		case p.whole.After(i.at) && p.whole.After(kube.BoundAt(i.pod)), p.gaveUpOnMaster(i.pod):
			// The time of its binding keeps a node whose clock is behind from exempting every crash.
			i.retry()
			i.exemption = premature
		}
	}
	if lost {
		if p.Status.CascadeUntil = nil; p.started() {
			p.Status.CascadeUntil = ptr.To(kube.Stamp(until))
		}
	}
}

// gaveUpOnMaster reports whether the init container gave up on a master that has yet to
// start. The master's name resolves only once its image is pulled, however long that takes.
func (p *Plan) gaveUpOnMaster(pod *corev1.Pod) bool {
	exit, master := lastExit(pod, podspec.Waiter), p.Deciding()
	return exit != nil && exit.ExitCode != 0 && master != nil && slices.ContainsFunc(master.In(Live), func(slot *Slot) bool {
		return slot.Pod.Status.Phase == corev1.PodPending
	})
}

// retry lets a replica run again that its restartPolicy would have ended.
func (i *incident) retry() {
	if i.kind != fatal && i.kind != tolerated {
		return
	}
	i.kind, i.slot.State = retried, Missing
	if delete(i.slot.Role.failed, i.slot.Index); i.slot.Pod != nil {
		i.slot.State = Leaving
	}
}

// wholeAt is when the minimum of this run got its nodes. It is zero if the status has that already, and
// far ahead if it has yet to happen. The PodGang knows only when a reconciler saw it, which may be much later.
func (p *Plan) wholeAt() (whole time.Time) {
	if slices.ContainsFunc(p.Roles, func(r *Role) bool { return len(r.placed) > 0 }) {
		return whole
	}
	p.shareMinimum()
	var last []time.Time
	for _, role := range p.Roles {
		var bound []time.Time
		for _, slot := range role.In(Live) {
			if pod := slot.Pod; pod.Spec.NodeName != "" && !p.ofEarlierRun(pod) && p.outcomeOf(pod) != Disrupted {
				bound = append(bound, kube.BoundAt(pod))
			}
		}
		if len(bound) < int(role.Minimum) {
			return p.now.AddDate(1, 0, 0)
		}
		slices.SortFunc(bound, time.Time.Compare)
		last = append(last, bound[:role.Minimum]...)
	}
	return slices.MaxFunc(append(last, whole), time.Time.Compare)
}

// noteUnresponsive takes the pods of a node that has stopped responding for lost, once another
// pod fails. Kubernetes evicts them only after five minutes, and their peers may not wait that long.
func (p *Plan) noteUnresponsive() {
	if !slices.ContainsFunc(p.incidents, func(i incident) bool { return i.kind >= retried }) {
		return
	}
	for _, slot := range p.Slots(Live) {
		if unresponsive(slot.Pod) && !p.framework.toleratesFailure(slot.Role.Role) {
			p.addIncident(disrupted, slot, nil)
			slot.State = Leaving
			slot.forgetPod()
		}
	}
}

// unresponsive knows the mark of the node controller, which unlike a kubelet gives no reason, and leaves the containers ready.
func unresponsive(pod *corev1.Pod) bool {
	ready, containers := kube.PodCondition(pod, corev1.PodReady), pod.Status.ContainerStatuses
	return ready != nil && ready.Status == corev1.ConditionFalse && ready.Reason == "" &&
		len(containers) > 0 && !slices.ContainsFunc(containers, func(c corev1.ContainerStatus) bool { return !c.Ready })
}
