package admission

import (
	"cmp"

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
	g.Wait = &Wait{Reason: api.ReasonPodsMissing, Message: "it is admitted, and its pods have yet to be created"}
	if q.admit(g, r.pods) {
		q.give(g, r.pods, r.search().Request, nodes)
		q.keptElsewhere = q.keptElsewhere || !g.inScope && nodes != nil
	} else {
		g.reserved, g.misjudged = false, true
	}
}

// underWay reports whether the request is a minimum that its job has been told to create. A scaled gang stays behind its base.
func (q *queue) underWay(r *request) bool {
	if r.mode != allOrNothing || !r.gang.toldToCreate() {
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
	releases, lack := q.giveAsManyAsFit(g, pods)
	if pause == nil {
		q.admit(g, pods[:len(releases)])
	}
	return cmp.Or(lack, wait, pause)
}

// pauseForQuota matters more than the pause for nodes, since nothing is preempted for quota.
func (q *queue) pauseForQuota(r *request) *Wait {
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
		progress = latest(progress, p.Object.CreationTimestamp.Time)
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
	if !g.inScope || g.terminating == 0 && !q.expectSince(g, g.object.Status.ExpectedSince) {
		return
	}
	g.takeQuota(r.pods)
	for _, batch := range alike(r.pods) {
		q.giveAsManyAsFit(g, batch)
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
	r.gang.takeQuota(r.pods)
}
