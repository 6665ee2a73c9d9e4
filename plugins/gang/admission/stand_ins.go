package admission

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// admitStandIns lets the job create the minimum that has found its quota and its nodes.
func (q *queue) admitStandIns(r *request, nodes []string) {
	g := r.gang
	g.reserved, q.line = true, append(q.line, g.object)
	if g.Wait = q.pauseForQuota(r); g.Wait != nil {
		q.give(g, r.pods, r.search().Request, nodes)
		return
	}
	g.Wait = &Wait{Reason: api.ReasonPodsMissing, Message: "it is admitted, but its pods have not been created yet"}
	if q.admit(g, r.pods) {
		q.give(g, r.pods, r.search().Request, nodes)
		q.keptElsewhere = q.keptElsewhere || !g.inScope && nodes != nil
	} else {
		g.reserved, g.misjudged, g.overdue = false, true, true
	}
}

// underWay reports whether the request has had gangs evicted, or is a minimum that its job has been told to create. A scaled gang stays behind its base.
func (q *queue) underWay(r *request) bool {
	if r.mode == asManyAsFit {
		return r.gang.wasPreempting() && r.gang.whole()
	}
	if r.mode != allOrNothing || !r.gang.toldToCreate() && !r.gang.wasPreempting() {
		return false
	}
	base := q.base(r.gang)
	return base == nil || base.toldToCreate() || base.minimumReleased()
}

func (g *gang) toldToCreate() bool { return g.admitting || len(g.object.Admitted()) > 0 }

// admitExtraStandIns is given those that have quota, and returns why any waits.
func (q *queue) admitExtraStandIns(r *request, pods []*pod, wait *Wait) *Wait {
	g := r.gang
	pause := q.pauseForQuota(r)
	if pause == nil && !q.admit(g, nil) {
		q.admit(g, pods)
		return wait
	}
	releases, lack := q.giveAsManyAsFit(r, pods)
	if pause == nil {
		q.admit(g, pods[:len(releases)])
	}
	return cmp.Or(lack, wait, pause)
}

// pauseForQuota matters more than the pause for nodes, since nothing is preempted for quota.
func (q *queue) pauseForQuota(r *request) *Wait {
	if r.gang.quota == nil {
		return nil
	}
	ahead := r.gang.quota.starved
	passing := ahead != nil && r.class > replacement && (ahead.priority > r.priority || ahead.class < r.class)
	return q.pauseIf(r.gang, passing && len(r.gang.object.Status.AdmittedReplicas) == 0)
}

// admit allows the job to create pods. It reports whether they may still be expected: otherwise
// they stay allowed and hold nothing, as for a job that is paused, and are judged again if they come.
func (q *queue) admit(g *gang, pods []*pod) (expecting bool) {
	if g.admitted == nil {
		g.admitted = sets.New[*pod]()
	}
	g.admitted.Insert(pods...)
	since := g.object.Status.ExpectedSince
	if len(g.object.Status.AdmittedReplicas) == 0 {
		since = nil
	}
	expecting = q.expectSince(g, since)
	g.InFlight = g.InFlight || expecting
	return expecting
}

// expectSince starts the time that the gang's missing pods have to appear, or carries it on. Each new pod starts it again.
func (q *queue) expectSince(g *gang, since *metav1.Time) (expecting bool) {
	g.Status.ExpectedSince = cmp.Or(g.Status.ExpectedSince, since, ptr.To(kube.Stamp(q.now)))
	progress := g.Status.ExpectedSince.Time
	for _, p := range g.members {
		progress = kube.Latest(progress, p.Object.CreationTimestamp.Time)
	}
	until := progress.Add(BindTimeout)
	if q.now.Before(until) {
		g.recheckAt(until)
	}
	return q.now.Before(until)
}

// expect keeps what it can for replacements that are on their way: an old pod's node and quota are free before the new pod exists.
func (q *queue) expect(r *request) {
	g := r.gang
	// No pod is created while its predecessor has the name.
	if !g.inScope || g.terminating == 0 && !q.expectSince(g, g.object.Status.ExpectedSince) || r.mode == expected && q.takeTurn(r) != nil {
		return
	}
	before := len(q.takings)
	if q.takeQuota(g, r.pods); g.minimumReleased() {
		q.comingExtras = append(q.comingExtras, q.takings[before:]...)
	}
	for _, batch := range alike(r.pods) {
		q.giveAsManyAsFit(r, batch)
	}
}

// keepForReplacement is for a minimum that cannot be admitted now. A gang that runs does not lose its quota by losing a node.
func (q *queue) keepForReplacement(r *request) {
	if r.class != replacement || r.gang.Status.WholeSince == nil || r.gang.gaveWay() {
		return
	}
	if r.standIns {
		q.expect(r)
	}
	q.takeQuota(r.gang, r.pods)
}

// queuesStandIns reports whether pods are created only once they are admitted, so that stand-ins must queue for them.
func (g *gang) queuesStandIns() bool { return g.quota != nil || g.object.Spec.CreatedOnAdmission }

// suspendable reports whether the gang's job is suspended if the gang is turned away.
func (g *gang) suspendable() bool {
	return g.object.Spec.CreatedOnAdmission && !slices.ContainsFunc(g.pick(ungated), unfinished)
}

// awaitSuspension holds back pods that would be deleted as they start. The job's reconciler acts on the stored
// status, so that changes before any release; if the reconciler came first, the PodGang has its mark by then.
func (q *queue) awaitSuspension(g *gang) *Wait {
	switch {
	case !g.suspendable():
		return nil
	case g.object.Annotations[api.AnnotationHeld] != "" && q.expectSince(g, g.object.Status.ExpectedSince):
		g.InFlight = true
		return &Wait{Reason: api.ReasonWaitingForTurn, Message: "it fits, and is resumed once its controller has deleted the pods from before its suspension"}
	case g.object.Obstacle() != nil:
		return &Wait{Reason: api.ReasonWaitingForTurn, Message: "it fits, and is about to be released"}
	default:
		return nil
	}
}

// markWithdrawable spares a gang on whose pods, or their claims, somebody else is at work.
func (g *gang) markWithdrawable() {
	spec := &g.object.Spec
	if !g.queuesStandIns() || spec.NeverRecreated || len(g.pick(held)) > 0 ||
		slices.ContainsFunc(g.pick(gated), func(p *pod) bool { return p.Problem() == "" && p.Awaits() != "" }) {
		return
	}
	// Another controller makes a pod again at once, unless its whole job is suspended.
	suspends := g.suspendable()
	for _, p := range g.pick(gated) {
		p.withdrawable = p.group.template != nil && (suspends || !p.group.selected)
	}
}

// settleCreation says which pods the job may create, and withdraws the gated ones that have been given nothing.
// Those that another controller has made go when their job is suspended, which follows from the status.
func (g *gang) settleCreation(now time.Time) {
	withdrawn := false
	for i := range g.groups {
		r := &g.groups[i]
		admitted, absent := 0, 0
		for _, p := range r.gated {
			if p.withdrawable && !g.funded.Has(p) && !g.evicted {
				if !r.selected {
					g.Withdraw = append(g.Withdraw, p.Object)
				}
				// Most controllers add to their pods, which matters only once the template has been admitted in vain.
				withdrawn, g.misjudged = true, g.misjudged || r.differs(p) && (!r.selected || g.toldToCreate())
				absent++
			}
		}
		for _, p := range r.standIns {
			if g.admitted.Has(p) {
				admitted++
			}
		}
		if admitted > 0 {
			if g.Status.AdmittedReplicas == nil {
				g.Status.AdmittedReplicas = map[string]int32{}
			}
			g.Status.AdmittedReplicas[r.name] = int32(r.size - len(r.standIns) + admitted - absent)
		}
	}
	// The template would be admitted again at once, and its pods withdrawn again.
	labelsMatter := g.Wait != nil && g.Wait.Shortfall != nil && g.Wait.Shortfall.LabelsMatter
	if withdrawn && (g.misjudged || labelsMatter) && g.Status.RetryAfter == nil {
		backoff := BindTimeout
		switch {
		case g.whole():
			backoff = firstBackoff
		case g.overdue && g.object.Spec.CreatedOnAdmission:
			// Nothing tells whether another controller's pods are refused for good, so each attempt may idle the nodes again.
			backoff = givingWay * BindTimeout
		}
		g.Status.RetryAfter = ptr.To(kube.Stamp(now.Add(backoff)))
	}
}

// differs reports whether a pod asks for more than its template, although the API server has seen that.
func (r *group) differs(p *pod) bool {
	return r.template.Object.Spec.Priority != nil && r.template.Shape() != p.Shape()
}
