package gang

import (
	"cmp"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// startingGrace is how long after a job's last progress its new gangs go without a status.
	// Most have nodes by then, and so are spared a write for each step on the way.
	startingGrace = 5 * time.Second
	// longestGrace keeps a steady stream of other jobs from putting off a gang's first status for ever.
	longestGrace = time.Minute
	// readyGrace is how long the first status of a gang that has got its nodes waits for the pods to be ready,
	// while more than fewGangs start together. Most then get no second.
	readyGrace = 5 * time.Second
	fewGangs   = 16
	// rewordEvery spaces the writes that only change a message's numbers, or the forecast. Each
	// pod that comes or goes changes what is free for every gang that waits.
	rewordEvery = 30 * time.Second
	// No more than maxRewordings of them are made in one rewordWindow, lest a long queue keep the API server busy.
	maxRewordings = 32
	rewordWindow  = 5 * time.Second
)

// reports rations status writes.
type reports struct {
	// prompt puts off no first status and keeps no window, for a process that is about to exit.
	prompt     bool
	rewordings *rate.Limiter
	jobs       map[types.UID]*startingJob
}

// startingJob is when one of a job's gangs last appeared, or got past its way to the nodes.
type startingJob struct {
	progress time.Time
	gangs    int
	id       types.UID
	// unreported counts the gangs without a status, and crowded says that they have been many since there last was none.
	unreported int
	crowded    bool
}

func (j *startingJob) countUnreported(change int) {
	j.unreported += change
	j.crowded = j.unreported > fewGangs || j.crowded && j.unreported > 0
}

// startsWith is the same for gangs that wait on one another's pods being created: those of one job, or
// all of a namespace whose pods another controller makes, since that works through one queue.
func startsWith(g *api.PodGang) (id types.UID, shared bool) {
	if slices.ContainsFunc(g.Spec.PodGroups, func(group api.PodGroup) bool { return group.Selection != nil }) {
		return types.UID("namespace/" + g.Namespace), true
	}
	return g.Job(), false
}

// report is what reports keeps of one gang.
type report struct {
	job     *startingJob
	arrived bool
	// unreported says that it has no stored status, and withheld is the one that the model takes for stored meanwhile, or nil.
	unreported bool
	withheld   *api.PodGangStatus
	// latest is when it gets its first status whatever other jobs do, or zero.
	latest time.Time
	// reworded is when it last had a rewording, and turn when it may have the next, or zero.
	reworded, turn time.Time
	// fleetingSince is when its status got a change that has to last before it is written, or zero.
	fleetingSince time.Time
}

func newReports(prompt bool) reports {
	return reports{prompt: prompt, rewordings: rate.NewLimiter(rate.Every(rewordWindow/maxRewordings), maxRewordings), jobs: map[types.UID]*startingJob{}}
}

// follow notes a new decision.
func (r *reports) follow(report *report, d *admission.Decision, now time.Time) {
	if report.job == nil {
		id, shared := startsWith(d.Gang)
		if shared {
			report.latest = now.Add(longestGrace)
		}
		report.job = cmp.Or(r.jobs[id], &startingJob{id: id})
		report.job.progress, r.jobs[id] = now, report.job
		report.job.gangs++
		if report.unreported = d.Gang.Status.Phase == ""; report.unreported {
			report.job.countUnreported(+1)
		}
	}
	if !report.arrived && !onItsWay(d) {
		report.arrived, report.job.progress = true, now
	}
}

// withhold reports whether the decision's status, a first one, waits from now on for the pods to be ready.
func (r *reports) withhold(report *report, d *admission.Decision) bool {
	if r.prompt || !report.job.crowded || d.Gang.Status.Phase != "" || !justPlaced(d) {
		return false
	}
	report.withheld = d.Status.DeepCopy()
	return true
}

// justPlaced reports whether a status says no more than that the minimum has nodes and quota, which a next process would see from the pods.
func justPlaced(d *admission.Decision) bool {
	s := &d.Status
	_, event, _ := news(*d)
	return d.Wait == nil && !d.Acts() && event == "" && s.WholeSince != nil &&
		kube.Same(s, &api.PodGangStatus{Phase: api.PhaseStarting, Conditions: s.Conditions, WholeSince: s.WholeSince, PlacedRequests: s.PlacedRequests, Queue: s.Queue})
}

// observe notes a new version of the gang, and returns it as the model is to see it.
func (r *report) observe(gang *api.PodGang) *api.PodGang {
	if gang.Status.Phase != "" {
		r.reported()
	}
	if r.withheld == nil {
		return gang
	}
	assumed := *gang
	assumed.Status = *r.withheld
	return &assumed
}

func (r *report) reported() {
	if r.unreported {
		r.job.countUnreported(-1)
	}
	r.unreported, r.withheld = false, nil
}

func (r *reports) forget(report *report) {
	report.reported()
	if report.job.gangs--; report.job.gangs == 0 {
		delete(r.jobs, report.job.id)
	}
}

func onItsWay(d *admission.Decision) bool { return d.Wait != nil && d.Wait.Reason.Transient() }

// due returns when the decision's status is to be written, or zero if it is stored already.
// Base is the last decision about the gang's base, or nil.
func (r *reports) due(report *report, d, base *admission.Decision, now time.Time) time.Time {
	stored, since := &d.Gang.Status, cmp.Or(report.fleetingSince, now)
	report.fleetingSince = time.Time{}
	switch {
	case report.withheld != nil:
		if d.Acts() || !kube.Same(report.withheld, &d.Status) {
			return now
		}
		return report.withheld.WholeSince.Add(readyGrace)
	case kube.Same(stored, &d.Status):
		report.turn = time.Time{}
		return time.Time{}
	case stored.Phase == "" && !r.prompt && simplyStarts(d, base):
		if due := report.job.progress.Add(startingGrace); report.latest.IsZero() || due.Before(report.latest) {
			return due
		}
		return report.latest
	case !r.prompt && mustLast(d) > 0:
		report.fleetingSince = since
		return since.Add(mustLast(d))
	case d.Acts() || !kube.Same(wordless(*stored), wordless(d.Status)):
		return now
	case now.Before(report.reworded.Add(rewordEvery)):
		return report.reworded.Add(rewordEvery)
	case report.turn.IsZero() && !r.prompt:
		report.turn = now.Add(r.rewordings.ReserveN(now, 1).DelayFrom(now))
	}
	return cmp.Or(report.turn, now)
}

// simplyStarts reports whether a first status would only say that the gang is on its way, and nothing waits for it.
func simplyStarts(d, base *admission.Decision) bool {
	return d.Status.Phase == api.PhasePending && onItsWay(d) && len(d.Delete)+len(d.Withdraw)+len(d.Evict)+len(d.Status.AdmittedReplicas) == 0 &&
		(d.Wait.Reason != api.ReasonWaitingForBase || base == nil || base.Wait == nil || onItsWay(base))
}

// writing notes that the decision's status is being written.
func (r *report) writing(d *admission.Decision, now time.Time) {
	r.turn, r.fleetingSince = time.Time{}, time.Time{}
	if r.withheld == nil && kube.Same(wordless(d.Gang.Status), wordless(d.Status)) {
		r.reworded = now
	}
}

func wordless(status api.PodGangStatus) api.PodGangStatus {
	status.Conditions, status.Forecast = slices.Clone(status.Conditions), nil
	for i := range status.Conditions {
		status.Conditions[i].Message = ""
	}
	return status
}
