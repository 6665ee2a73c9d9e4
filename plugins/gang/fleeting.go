package gang

import (
	"time"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// reasonGrace outlasts the pause for which freed capacity is left to a gang further ahead.
	reasonGrace = 5 * time.Second
	// stepGrace is enough for the scheduler to bind a gang, or for a job's pods to end together.
	stepGrace = time.Second
)

// mustLast returns how long a change of the status must last before it is written, or 0. The next change usually
// overtakes these few, and since a process may die before any write, no controller depends on them.
func mustLast(d *admission.Decision) (grace time.Duration) {
	if d.Writes() > len(d.Release) {
		return 0
	}
	stored, next := wordless(d.Gang.Status), wordless(d.Status)
	before, after := stored.Waiting(), next.Waiting()
	wasInLine := before != nil && after != nil && before.Reason != after.Reason && api.Reason(before.Reason).InLine()
	switch {
	case wasInLine && api.Reason(after.Reason).InLine():
		// Whenever a job ends, all that wait for its quota lack only nodes, until one of them has taken it.
		grace, before.Reason = reasonGrace, after.Reason
	case wasInLine && api.Reason(after.Reason) == api.ReasonReleased:
		grace, before.Reason, stored.Queue = stepGrace, after.Reason, next.Queue
	case stored.Queue.Admitted() && next.Queue != nil && next.Phase == api.PhaseRunning && !kube.Same(stored.Queue.Usage, next.Queue.Usage):
		// Its members end one by one.
		queue := *stored.Queue
		grace, queue.Usage, stored.Queue = stepGrace, next.Queue.Usage, &queue
	}
	if grace == 0 || !kube.Same(stored, next) {
		return 0
	}
	return grace
}
