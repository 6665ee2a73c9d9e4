package gang

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// startingGrace is how long after a job's last progress its new gangs go without a status.
// Most have nodes by then, and so are spared a write for each step on the way.
const startingGrace = 5 * time.Second

// startingJobs holds the furthest that each job with such gangs has come. Losing it only prolongs their silence once.
type startingJobs map[engine.Key]progress

// progress counts a step for each gang that exists, and another for each that is past its way to the nodes.
type progress struct {
	steps int
	at    time.Time
}

// follow returns, for each gang whose first status would only say that it is on its way, until when that can wait.
func (s *startingJobs) follow(decisions []admission.Decision, now time.Time) map[*api.PodGang]time.Time {
	steps, stuck := map[engine.Key]int{}, map[engine.Key]bool{}
	var newborn []admission.Decision
	for _, d := range decisions {
		job := jobOf(d.Gang)
		switch steps[job]++; {
		case !onItsWay(d.Wait):
			steps[job]++
			if d.Wait != nil {
				stuck[engine.Key{Namespace: d.Gang.Namespace, Name: d.Gang.Name}] = true
			}
		case d.Gang.Status.Phase == "" && d.Status.Phase == api.PhasePending && len(d.Delete)+len(d.Evict) == 0:
			newborn = append(newborn, d)
		}
	}

	last, until := *s, map[*api.PodGang]time.Time{}
	*s = startingJobs{}
	for _, d := range newborn {
		job := jobOf(d.Gang)
		if (*s)[job] = last[job]; steps[job] > last[job].steps {
			(*s)[job] = progress{steps[job], now}
		}
		base := engine.Key{Namespace: d.Gang.Namespace, Name: d.Gang.Labels[api.LabelBaseGang]}
		if d.Wait.Reason != api.ReasonWaitingForBase || !stuck[base] {
			until[d.Gang] = (*s)[job].at.Add(startingGrace)
		}
	}
	return until
}

func onItsWay(wait *admission.Wait) bool {
	return wait != nil && slices.Contains([]api.Reason{api.ReasonPodsMissing, api.ReasonWaitingForBase, api.ReasonWaitingForTurn, api.ReasonReleased}, wait.Reason)
}

// jobOf takes a PodGang of no job for a job of its own.
func jobOf(g *api.PodGang) engine.Key {
	return engine.Key{Namespace: g.Namespace, Name: cmp.Or(kube.JobOf(g), g.Name)}
}
