package plan

import (
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// MemoryProblem is nil unless the job should have pods, and has no memory for new ones. It is evaluated all the same.
func (p *Plan) MemoryProblem() *workload.Problem {
	if p.Observed.NoMemory == "" || !p.Active() {
		return nil
	}
	return &workload.Problem{Reason: workload.ReasonWaitingForMemory, Message: p.Observed.NoMemory}
}

// LacksMemory returns the Observed.NoMemory from which a status was made.
func LacksMemory(status *api.JobStatus) string {
	if c := status.Conditions.Find(api.Waiting); c != nil && c.Reason == workload.ReasonWaitingForMemory {
		return c.Message
	}
	return ""
}
