package plan

import (
	"errors"
	"slices"
	"time"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// maxLastErrors keeps a status small when a thousand children fail alike.
const maxLastErrors = 5

// ErrMissing means that the set refers to an object that does not exist.
var ErrMissing = errors.New("does not exist")

// ErrNotShared means that the set refers to another namespace's object without an administrator's consent.
var ErrNotShared = errors.New("is in a namespace that is not shared")

// Problem is a child that cannot be written, and that trying again at once would not fix.
type Problem struct {
	Reason, Code, Message string
	// child is the name of the object, if the API server refused one.
	child string
}

// Problems lists those of one pass, in the order of the writes.
type Problems []Problem

// SortErrors separates the problems that belong in a status from the failures that a retry may cure.
func SortErrors(err error) (Problems, error) {
	var problems Problems
	var failures []error
	for _, err := range kube.Flatten(err) {
		var shortage *quota.Shortage
		var refusal *kube.Refusal
		switch {
		case errors.As(err, &shortage) && shortage.Never:
			problems = append(problems, Problem{Reason: api.ReasonOverQuota, Code: "ERR_CREATE_POD", Message: err.Error()})
		case shortage != nil:
			problems = append(problems, Problem{Reason: api.ReasonWaitingForQuota, Code: "ERR_CREATE_POD", Message: err.Error()})
		case errors.Is(err, ErrMissing):
			problems = append(problems, Problem{Reason: api.ReasonMissingReference, Code: "ERR_CREATE_RESOURCECLAIM", Message: err.Error()})
		case errors.Is(err, ErrNotShared), errors.Is(err, ErrOverweight):
			problems = append(problems, Problem{Reason: api.ReasonNotAllowed, Code: "ERR_CREATE_RESOURCECLAIM", Message: err.Error()})
		case errors.As(err, &refusal) && kube.Rejected(err):
			problem := Problem{Reason: api.ReasonRefused, Code: refusal.Code(), Message: err.Error(), child: refusal.Name}
			if quota.Exceeded(err) {
				problem.Reason = api.ReasonWaitingForQuota
			}
			problems = append(problems, problem)
			if kube.Denied(err) {
				// Whoever runs this pass must hear that they lack a right.
				failures = append(failures, err)
			}
		default:
			failures = append(failures, err)
		}
	}
	return problems, errors.Join(failures...)
}

// about picks the problems with a clique's own pods.
func (p Problems) about(c *Clique) (own Problems) {
	for _, problem := range p {
		if problem.child != "" && slices.ContainsFunc(c.Missing, func(slot Slot) bool { return slot.Name == problem.child }) {
			own = append(own, problem)
		}
	}
	return own
}

// lastErrors keeps the time at which each problem was first seen, so that an unchanged one causes no write.
func (p Problems) lastErrors(previous []api.LastError, now time.Time) []api.LastError {
	var errs []api.LastError
	for _, problem := range p[:min(len(p), maxLastErrors)] {
		entry := api.LastError{Code: problem.Code, Description: kube.Shorten(problem.Message), ObservedAt: kube.Stamp(now)}
		if i := slices.IndexFunc(previous, func(old api.LastError) bool { return old.Description == entry.Description }); i >= 0 {
			entry.ObservedAt = previous[i].ObservedAt
		}
		errs = append(errs, entry)
	}
	return errs
}
