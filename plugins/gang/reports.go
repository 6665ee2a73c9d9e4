package gang

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// rewordEvery spaces the writes that only change a message's numbers. Each
	// pod that comes or goes changes what is free for every gang that waits.
	rewordEvery = 30 * time.Second
	// No more than maxRewordings of them are made in one rewordWindow, lest a long queue keep the API server busy.
	maxRewordings = 32
	rewordWindow  = 5 * time.Second
	// maxReports bounds the status writes of a pass, so that they do not delay the next release.
	maxReports = 128
)

// write is a decision that needs the API server.
type write struct {
	admission.Decision
	// status says that the gang's status is to be written too.
	status bool
}

// reports rations status writes.
type reports struct {
	// reworded is when each gang last had a rewording.
	reworded map[types.UID]time.Time
	// rewordings counts those of the window that ends at windowEnd.
	rewordings int
	windowEnd  time.Time
	// prompt puts off no first status and keeps no window, for a process that is about to exit.
	prompt   bool
	starting startingJobs
}

// due picks the decisions to apply in this pass, and asks for another if it puts any off.
func (r *reports) due(decisions []admission.Decision, now time.Time, result *engine.Result) []write {
	var putOff map[*api.PodGang]time.Time
	if !r.prompt {
		putOff = r.starting.follow(decisions, now)
	}
	if !now.Before(r.windowEnd) {
		r.rewordings, r.windowEnd = 0, now.Add(rewordWindow)
	}
	reworded := map[types.UID]time.Time{}
	var acting, reporting, stale []write
	for _, d := range decisions {
		last := r.reworded[d.Gang.UID]
		next := last.Add(rewordEvery)
		if !last.IsZero() {
			reworded[d.Gang.UID] = last
		}
		changed := !kube.Same(&d.Gang.Status, &d.Status)
		if until := putOff[d.Gang]; now.Before(until) {
			changed = false
			result.RequeueWithin(until.Sub(now))
		}
		switch {
		case len(d.Release)+len(d.Delete)+len(d.Evict) > 0:
			acting = append(acting, write{d, changed})
		case !changed:
		case len(reporting) == maxReports:
			// The writes of this pass bring on the next.
		case !kube.Same(wordless(d.Gang.Status), wordless(d.Status)):
			reporting = append(reporting, write{d, true})
		case now.Before(next):
			result.RequeueWithin(next.Sub(now))
		default:
			stale = append(stale, write{d, true})
		}
	}
	// In the queue's order, the head of a long one would be due again before its tail had a turn.
	slices.SortStableFunc(stale, func(a, b write) int { return reworded[a.Gang.UID].Compare(reworded[b.Gang.UID]) })
	for _, w := range stale[:min(len(stale), maxReports-len(reporting))] {
		if r.rewordings >= maxRewordings && !r.prompt {
			result.RequeueWithin(r.windowEnd.Sub(now))
			break
		}
		r.rewordings++
		reworded[w.Gang.UID] = now
		reporting = append(reporting, w)
	}
	r.reworded = reworded
	return append(acting, reporting...)
}

func wordless(status api.PodGangStatus) api.PodGangStatus {
	status.Conditions = slices.Clone(status.Conditions)
	for i := range status.Conditions {
		status.Conditions[i].Message = ""
	}
	return status
}

// news returns the event that a new status deserves. The reason is "" for the
// steps that every gang goes through, so a gang that simply starts has no events.
func news(d admission.Decision) (eventType, reason, message string) {
	before, after := d.Gang.Status.Waiting(), d.Status.Waiting()
	if after == nil || (before != nil && before.Reason == after.Reason && d.Status.Rollbacks == d.Gang.Status.Rollbacks) {
		return "", "", ""
	}
	switch api.Reason(after.Reason) {
	case api.ReasonNeverFits, api.ReasonMisconfigured, api.ReasonRolledBack, api.ReasonRefused:
		return corev1.EventTypeWarning, after.Reason, after.Message
	case api.ReasonWaitingForCapacity, api.ReasonOtherGates, api.ReasonNotJudged:
		return corev1.EventTypeNormal, after.Reason, after.Message
	default:
		return "", "", ""
	}
}
