package plan

import (
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

// ExpiresAt is when the job itself is deleted, or zero.
func (p *Plan) ExpiresAt() time.Time {
	policy := p.Job.Policy()
	if !p.Status.Finished() || policy.TTLSecondsAfterFinished == nil || policy.Suspend {
		return time.Time{}
	}
	ended := p.Status.CompletionTime
	// Kubeflow leaves it out for some failures.
	for _, c := range p.Status.Conditions {
		if ended == nil && (c.Type == api.Failed || c.Type == api.Succeeded) {
			ended = c.LastTransitionTime
		}
	}
	return ptr.Deref(ended, p.Job.GetCreationTimestamp()).Add(time.Duration(*policy.TTLSecondsAfterFinished) * time.Second)
}
