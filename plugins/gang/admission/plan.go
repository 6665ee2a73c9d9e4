// Package admission decides which gangs are released to the scheduler, and why the others wait.
// It has no client and no clock: the reconciler feeds a Model and applies its decisions, and job why prints them.
package admission

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// Decision is what to do about one gang, in this order: nominate, evict, release, write Status, withdraw.
// Pods to Delete come alone, after Status.
type Decision struct {
	Gang   *api.PodGang
	Status api.PodGangStatus
	// Delete lists released pods that the scheduler has not bound in time, or whose gang queues again or has reached its time limit.
	Delete []*corev1.Pod
	// ForceDelete lists pods that are stuck terminating on unreachable nodes.
	ForceDelete []*corev1.Pod
	// Withdraw lists gated pods that are deleted, since they would hold quota while they wait.
	Withdraw []*corev1.Pod
	Evict    []Eviction
	Nominate []Nomination
	Release  []Release
	// Places has the node of each pending pod that has one, by name, whether or not it is released yet.
	Places map[string]string
	// ExtrasWait is why pods above the minimum cannot start, even while Wait is about the minimum.
	ExtrasWait *Wait
	// Admitted says that Release completes a minimum.
	Admitted bool
	// staging says that it has those pods of a minimum which exist, and that capacity is set aside for the others.
	staging bool
	// Wait is why pods have no node, or nil if all have.
	Wait *Wait
	// Turn is the place, from 1, of the gang's first request in the queue, and Priority that request's. Turn is 0 without one.
	Turn     int
	Priority int32
	Forecast Forecast
	// InFlight says that the gang is between two states, and must be watched until Recheck.
	InFlight bool
	// Recheck is when the decision may change though nothing else does, or zero.
	Recheck time.Time
}

// Wait is why some of a gang's pods have no node.
type Wait struct {
	Reason api.Reason
	// Message names nothing outside the gang's namespace.
	Message string
	// Shortfall is set if nodes are what it lacks.
	Shortfall *placement.Shortfall
	// Quota and Resource are set if a ResourceQuota is what it lacks.
	Quota    string
	Resource corev1.ResourceName
	// Ahead lists the gangs without nodes that come earlier in the queue. It is complete in a pass that brings the forecasts up to date.
	Ahead []*api.PodGang
}

// Acts reports whether the decision changes pods.
func (d *Decision) Acts() bool { return d.Writes() > 0 }

// Writes counts its changes of pods.
func (d *Decision) Writes() int {
	return len(d.Release) + len(d.Delete) + len(d.ForceDelete) + len(d.Withdraw) + len(d.Evict) + len(d.Nominate)
}

func (d *Decision) recheckAt(t time.Time) { d.Recheck = earliest(d.Recheck, t) }

// earliest takes zero for never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// outcome tells whether a gang that is left waiting has anything new to say.
type outcome struct {
	reason                       api.Reason
	message                      string
	recheck                      time.Time
	inFlight, eventful           bool
	needsNominations, preempting bool
	funding                      funding
}

func (g *gang) outcome() outcome {
	o := outcome{recheck: g.Recheck, inFlight: g.InFlight, needsNominations: g.Status.NeedsNominations, preempting: g.staysFirst()}
	o.eventful = g.Acts() || len(g.admitted) > 0 || g.Status.ExpectedSince != nil || g.Status.Reservation != g.object.Status.Reservation
	if g.Wait != nil {
		o.funding = g.fundingSummary()
		o.reason, o.message = g.Wait.Reason, g.Wait.Message
	}
	return o
}

// Plan returns, oldest gang first, the decisions that may differ from the last that it returned: at first,
// all. It leaves out the gangs that are out of scope, paused, being deleted or being written to.
// Its work is in proportion to the gangs that have changed or wait, and not to the cluster.
func (m *Model) Plan(now time.Time) []Decision {
	m.advance(now)
	m.expireDepartures(now)
	if !m.changed {
		return nil
	}
	m.refreshQueues()
	m.refreshNamespaces()
	m.refusals.expire(now)
	m.refreshVolumes()
	m.refreshDevices()
	evaluated := m.dirty
	m.dirty = sets.New[*gang]()
	m.evaluateAll(evaluated, now)
	if turned := m.arrays.shareTurns(evaluated, now); len(turned) > 0 {
		m.evaluateAll(turned, now)
		maps.Copy(evaluated, turned)
	}

	q := newQueue(m, now)
	q.run()
	var news []*gang
	for g := range evaluated {
		if m.conclude(g, now, true) {
			news = append(news, g)
		}
	}
	for _, g := range m.queued {
		if !evaluated.Has(g) && m.conclude(g, now, false) {
			news = append(news, g)
		}
	}
	slices.SortFunc(news, compareAge)
	decisions := make([]Decision, len(news))
	for i, g := range news {
		decisions[i] = g.finish(now)
	}
	q.end()
	m.changed, m.estimates.wanted = false, false
	return decisions
}

func (m *Model) evaluateAll(gangs sets.Set[*gang], now time.Time) {
	m.queued = slices.DeleteFunc(m.queued, gangs.Has)
	for g := range gangs {
		m.evaluate(g, now)
	}
}

// conclude reports whether there is a new decision about the gang.
func (m *Model) conclude(g *gang, now time.Time, evaluated bool) bool {
	if g.queuesStandIns() {
		g.settleCreation(now)
	}
	g.settleNominations()
	if !g.paused {
		g.fitSince = time.Time{}
	}
	if m.timed.Delete(g); !g.Recheck.IsZero() {
		m.timed.Insert(g)
		m.nextDue = earliest(m.nextDue, g.Recheck)
	}
	last := g.reported
	g.reported = g.outcome()
	return g.active() && g.writable() && !g.losing && (evaluated || g.reported != last || g.reported.eventful || m.hasNewForecast(g))
}

// advance notes what the time has changed.
func (m *Model) advance(now time.Time) {
	if !m.nextDue.IsZero() && !now.Before(m.nextDue) {
		m.nextDue = time.Time{}
		for g := range m.timed {
			if now.Before(g.Recheck) {
				m.nextDue = earliest(m.nextDue, g.Recheck)
			} else {
				m.dirty.Insert(g)
				m.changed = true
			}
		}
		m.markOverdue(now)
	}
}

// NextDue is when Plan should be called though nothing has changed, or zero.
func (m *Model) NextDue() time.Time { return m.nextDue }

// Assume takes a decision for applied, so that others can be made while it is being written.
// The gang keeps its place in the queue, and gets no further decision until Forget.
func (m *Model) Assume(d Decision, now time.Time) {
	g := m.gangs[client.ObjectKeyFromObject(d.Gang)]
	g.writing, g.admitting, g.evicting = true, len(d.Status.AdmittedReplicas) > 0, d.Status.Preempting
	g.nominating = slices.ContainsFunc(d.Nominate, func(n Nomination) bool { return n.Node != "" })
	for _, r := range d.Release {
		p := m.pods[client.ObjectKeyFromObject(r.Pod)]
		if p.release = (&release{node: r.Node, at: now}); r.Assignment != nil {
			p.record = r.Assignment.Record
		}
		g.assumed = append(g.assumed, p)
	}
	going := slices.Clone(d.Delete)
	for _, e := range d.Evict {
		going = append(going, e.Pod)
	}
	for _, object := range going {
		p := m.pods[client.ObjectKeyFromObject(object)]
		p.evicted, g.assumed = true, append(g.assumed, p)
	}
	m.touch(g.assumed)
}

// Confirm keeps the assumed releases of these pods beyond Forget, since the API server has stored them and no gate can be put back.
// Their events may come later still: from a watch that has stalled, or in no order from an informer that lists again.
func (m *Model) Confirm(released []*corev1.Pod) {
	for _, object := range released {
		if p := m.pods[client.ObjectKeyFromObject(object)]; p != nil && p.Object.UID == object.UID && p.release != nil {
			p.confirmed = true
		}
	}
}

// Forget ends what Assume began, once the model has been told what the writes came to.
func (m *Model) Forget(gang *api.PodGang) {
	if g := m.gangs[client.ObjectKeyFromObject(gang)]; g != nil && g.object.UID == gang.UID {
		m.forget(g)
		m.dirty.Insert(g)
		m.changed = true
	}
}

func (m *Model) forget(g *gang) {
	for _, p := range g.assumed {
		if p.evicted = false; p.confirmed && podspec.Gated(&p.Object.Spec) {
			continue
		}
		if podspec.Gated(&p.Object.Spec) || p.release != nil && p.release.node == "" {
			p.release = nil
		}
		if podspec.Gated(&p.Object.Spec) {
			p.record = ""
		}
	}
	m.touch(g.assumed)
	g.writing, g.admitting, g.evicting, g.nominating, g.assumed = false, false, false, false, nil
}

// touch follows a change of what the model knows of pods, beyond their objects.
func (m *Model) touch(pods []*pod) {
	for _, p := range pods {
		m.recharge(p)
		m.notifyGangsOf(p.Object)
		m.changed = true
	}
}
