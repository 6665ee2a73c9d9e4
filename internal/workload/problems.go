package workload

import (
	"errors"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Reasons of a Problem, to which a kind may add its own.
const (
	ReasonRefused          = "Refused"
	ReasonWaitingForMemory = "WaitingForAgentMemory"
	ReasonWaitingForQuota  = string(gangapi.ReasonWaitingForQuota)
)

// CodeCreatePod is the Code of a problem that keeps pods from being created.
const CodeCreatePod = "ERR_CREATE_POD"

// Problem is a child that cannot be written, and that trying again at once would not fix.
type Problem struct {
	Reason, Code, Message string
	// Child is the name of the object, if the API server refused one.
	Child string
}

func (p *Problem) Error() string { return p.Message }

// SortErrors separates the problems that belong in a status, in order, from the failures that a retry may cure.
func SortErrors(err error) (problems []Problem, failure error) {
	var failures []error
	for _, err := range kube.Flatten(err) {
		var problem *Problem
		var refusal *kube.Refusal
		switch {
		case errors.As(err, &problem):
			problems = append(problems, Problem{Reason: problem.Reason, Code: problem.Code, Message: err.Error()})
		case errors.As(err, &refusal) && kube.Rejected(err):
			reason := ReasonRefused
			if quota.Exceeded(err) {
				reason = ReasonWaitingForQuota
			}
			problems = append(problems, Problem{Reason: reason, Code: refusal.Code(), Message: err.Error(), Child: refusal.Name})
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
