package plan

import (
	"slices"
	"time"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// maxLastErrors keeps a status small when a thousand children fail alike.
const maxLastErrors = 5

// ClaimProblem is why a shared claim cannot be created.
func ClaimProblem(reason, message string) error {
	return &workload.Problem{Reason: reason, Code: "ERR_CREATE_RESOURCECLAIM", Message: message}
}

// problemsOf picks the problems with a clique's own pods.
func problemsOf(c *Clique, problems []workload.Problem) []workload.Problem {
	return kube.Filter(problems, func(problem workload.Problem) bool {
		return slices.ContainsFunc(c.Missing, func(slot workload.Slot) bool { return slot.Name == problem.Child })
	})
}

// lastErrors keeps the time at which each problem was first seen, so that an unchanged one causes no write.
func lastErrors(problems []workload.Problem, previous []api.LastError, now time.Time) []api.LastError {
	var errs []api.LastError
	for _, problem := range problems[:min(len(problems), maxLastErrors)] {
		entry := api.LastError{Code: problem.Code, Description: kube.Shorten(problem.Message), ObservedAt: kube.Stamp(now)}
		if i := slices.IndexFunc(previous, func(old api.LastError) bool { return old.Description == entry.Description }); i >= 0 {
			entry.ObservedAt = previous[i].ObservedAt
		}
		errs = append(errs, entry)
	}
	return errs
}
