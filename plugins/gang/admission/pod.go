package admission

import (
	"cmp"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// pod is one that exists, or a stand-in for one that a gang's template describes.
type pod struct {
	*placement.Pod
	standIn bool

	// gang and group are those of a member. One that is terminating is none.
	gang  *gang
	group *group
	// release is what the pod records of it, or what a write under way will.
	release *release
	// confirmed says that this write has succeeded, though the object may not show it yet.
	confirmed bool
	// record is the api.AnnotationChargedTo that it was first seen released with, or will be.
	record string
	// evicted says that its eviction is planned or under way, and overdue that it should have terminated long ago.
	evicted, overdue bool
	standing

	charge charge
	// cost is what it uses of its namespace's quotas, or would.
	cost    quota.Cost
	charged charged
	// requested is nil until requests is called.
	requested cohort.Usage
}

// standing is what a gang's evaluation has found of a member.
type standing struct {
	rank int
	// discarded says that the gang deletes it, and stalled that it holds a node while the gang cannot run.
	discarded, stalled bool
	// withdrawable says that it is gated, and goes if its gang must wait.
	withdrawable bool
}

// charge is how a pod is entered in the model's sums.
type charge struct {
	digest *placement.Pod
	// node is where it runs, or is assumed.
	node                                  string
	quota, terminating, preemptible, tied bool
	// job is that of the pod's gang, if it has one.
	job types.UID
	// chargedTo is the record by which it counts in a team's queue, or empty.
	chargedTo string
	// yielding capacity is a stalled pod's or a reservation's.
	yielding bool
	// Where the departure is known, gang is set for a member, and charged for a pod that has been released.
	departure
	gang    *gang
	charged *charged
	// reservation is the one that it is part of. An overlap only takes back what that counts twice.
	reservation reservationSet
	overlap     bool
}

func (m *Model) observePod(object *corev1.Pod, deleted bool) {
	name := client.ObjectKeyFromObject(object)
	p := m.pods[name]
	if deleted || p == nil || !p.proceeds(object) {
		m.notifyGangsOf(object)
	}
	m.refusals.observePod(object)
	if p != nil {
		if !maps.Equal(p.Object.Labels, object.Labels) && !p.proceeds(object) {
			m.notifyGangsOf(p.Object)
		}
		m.selections.removePod(p)
		m.deletions.remove(p)
		m.nominees.Delete(p)
	}
	if p != nil && (deleted || p.Object.UID != object.UID) {
		m.enter(p, charge{})
		delete(m.pods, name)
		m.devices.untrack(p)
		m.storage.forget(reader{pod: p})
		p = nil
	}
	if deleted {
		return
	}
	if p == nil {
		p = &pod{}
		m.pods[name] = p
	}
	// While the pod is still gated, a release that it has is an assumed one.
	if !podspec.Gated(&object.Spec) {
		p.release, p.record = p.release.updated(object), cmp.Or(p.record, object.Annotations[api.AnnotationChargedTo])
	} else if object.Status.NominatedNodeName != "" {
		m.nominees.Insert(p)
	}
	m.digest(p, object)
	m.recharge(p)
	m.selections.addPod(p)
	m.deletions.add(p)
	m.noticeUnreachable(p)
}

// proceeds reports whether a pod only goes the way that is assumed of it. Its gang is evaluated
// once its writes are done: to do so for each pod would take the square of a large gang's size.
func (p *pod) proceeds(object *corev1.Pod) bool {
	return p.gang != nil && p.gang.writing && p.release != nil && p.Object.UID == object.UID && !kube.Deleting(object) && !kube.PodFinished(object)
}

func (m *Model) digest(p *pod, object *corev1.Pod) {
	m.devices.untrack(p)
	p.Pod, p.requested = m.newDigest(reader{pod: p}, object), nil
	m.devices.track(p)
}

func (m *Model) newDigest(r reader, object *corev1.Pod) *placement.Pod {
	return m.namespaces.label(placement.NewPod(object, append(m.storage.demands(r, object), m.devices.demands(object)...)...))
}

// recharge brings the sums up to date after any change of the pod.
func (m *Model) recharge(p *pod) {
	name := client.ObjectKeyFromObject(p.Object)
	if m.pods[name] != p {
		return
	}
	// The API server stops counting a pod that is stuck terminating. A gang that names it will need the quota for its successor.
	object, c := p.Object, charge{digest: p.Pod, quota: !p.withdrawable && (!p.overdue || len(m.namedBy[name]) > 0)}
	if p.gang != nil {
		c.job = p.gang.object.Job()
	}
	switch {
	case kube.PodFinished(object), podspec.IsPlaceholder(object):
	case object.Spec.NodeName != "" || p.assumedNode() != "":
		c.node, c.yielding = cmp.Or(object.Spec.NodeName, p.assumedNode()), p.stalled
		going := p.evicted || p.discarded || leaving(object)
		c.terminating = going && !p.overdue
		// Anybody can give a pod an owner, so that shields no member of a gang.
		c.tied = p.gang == nil && kube.TiedToNode(object)
		c.preemptible = !going && !c.tied && object.Namespace != kube.SystemNamespace
		if d := p.departure(); d.gone > m.capacity.departures.expired {
			c.departure, c.gang, c.charged = d, p.gang, &p.charged
		}
	case !podspec.Gated(&object.Spec):
		c.node = object.Status.NominatedNodeName
	}
	if c.chargedTo = m.chargedTo(p, c); c != p.charge {
		m.enter(p, c)
	}
}

// assumedNode believes only a gang's members, since anybody can annotate a pod, and none that no deadline applies to.
func (p *pod) assumedNode() string {
	if p.gang == nil || p.release == nil || kube.Paused(p.Object) {
		return ""
	}
	return p.release.node
}

// enter replaces the pod's charge.
func (m *Model) enter(p *pod, c charge) {
	m.changed = true
	m.charges++
	if p.gang != nil {
		p.gang.candidates = nil
	}
	m.account(p, -1)
	p.charge = c
	m.account(p, +1)
}

func (m *Model) account(p *pod, sign int) {
	c := p.charge
	if c.digest == nil {
		return
	}
	m.capacity.account(c, sign)
	m.teams.account(p, sign)
	if quotas := m.quotas[c.digest.Object.Namespace]; quotas != nil {
		quotas.account(p, sign)
	}
	if m.terminating.Delete(p); c.terminating && sign > 0 {
		m.terminating.Insert(p)
		m.nextDue = earliest(m.nextDue, overdueAt(p))
	}
	if priority := priorityOf(c.digest); c.preemptible {
		if m.preemptible[priority] += sign; m.preemptible[priority] == 0 {
			delete(m.preemptible, priority)
		}
	}
}

// finite reports whether a pod will leave by itself. A service never does.
func finite(object *corev1.Pod) bool {
	spec := &object.Spec
	return kube.Deleting(object) || spec.ActiveDeadlineSeconds != nil ||
		spec.RestartPolicy == corev1.RestartPolicyNever || spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

func priorityOf(p *placement.Pod) int32 { return ptr.Deref(p.Object.Spec.Priority, 0) }

func digests(pods []*pod) []*placement.Pod {
	all := make([]*placement.Pod, len(pods))
	for i, p := range pods {
		all[i] = p.Pod
	}
	return all
}
