// Package accounting sums up what the pods of queues have used, as GPU-seconds by day and as a moving average.
//
// Each sum is stored together with the time up to which it counts, and grows by what pods have held
// since then. So no second counts twice, whoever writes next, and an outage is made up for afterwards.
package accounting

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Team is a namespace's part of a ClusterQueue.
type Team struct {
	ClusterQueue string `json:"clusterQueue"`
	Namespace    string `json:"namespace"`
}

// Compare orders by queue, then namespace.
func (t Team) Compare(other Team) int {
	return cmp.Or(cmp.Compare(t.ClusterQueue, other.ClusterQueue), cmp.Compare(t.Namespace, other.Namespace))
}

// Run is the time for which one pod of a queue has had its node, in whole seconds.
type Run struct {
	Team
	LocalQueue string
	// Requests has the resources that the queue covers, and GPUs counts those among them.
	Requests corev1.ResourceList
	GPUs     int64
	// End is zero while the pod runs.
	Start, End time.Time
}

// Running reports whether the pod still has its node.
func (r Run) Running() bool { return r.End.IsZero() }

// within cuts the run to a span. It is false if nothing is left.
func (r Run) within(from, to time.Time) (start, end time.Time, ok bool) {
	start, end = kube.Latest(r.Start, from), to
	if !r.Running() && r.End.Before(to) {
		end = r.End
	}
	return start, end, start.Before(end)
}

// After returns the runs that a sum up to that time does not hold in full.
func After(runs []Run, t time.Time) []Run {
	return kube.Filter(runs, func(r Run) bool { return r.Running() || r.End.After(kube.Latest(t, r.Start)) })
}
