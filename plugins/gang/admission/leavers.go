package admission

import (
	"math"
	"time"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
)

// leavers sums up the pods that are terminating.
type leavers struct {
	nodes  map[string]bool
	lowest int32
	// until is when the first of them is overdue.
	until time.Time
}

func findLeavers(s Snapshot) *leavers {
	l := &leavers{nodes: map[string]bool{}, lowest: math.MaxInt32}
	for _, pod := range s.Pods {
		if leaving(pod, s.Now) {
			l.add(pod, overdueAt(pod))
		}
	}
	return l
}

func (l *leavers) add(pod *placement.Pod, overdue time.Time) {
	l.nodes[pod.Object.Spec.NodeName], l.lowest = true, min(l.lowest, priorityOf(pod))
	if l.until.IsZero() || overdue.Before(l.until) {
		l.until = overdue
	}
}

// leaving is false for a pod that is stuck, as on a dead node: nobody should wait for that.
func leaving(pod *placement.Pod, now time.Time) bool {
	return kube.Deleting(pod.Object) && pod.Object.Spec.NodeName != "" && !kube.PodFinished(pod.Object) && now.Before(overdueAt(pod))
}

// overdueAt counts from the deletion timestamp, which is the end of the grace period.
func overdueAt(pod *placement.Pod) time.Time { return pod.Object.DeletionTimestamp.Add(BindTimeout) }

// soon is the cluster once the leavers, and the pods evicted in this pass, are gone.
func (r *room) soon() *placement.Cluster {
	if r.vacated == nil {
		r.vacated = r.cluster().Without(func(pod *placement.Pod) bool { return leaving(pod, r.now) })
	}
	return r.vacated
}

func (r *room) placeSoon(req placement.Request) []string {
	key := shapesOf(req)
	if r.notSoon[key] {
		return nil
	}
	nodes, short := r.soon().Place(req)
	r.notSoon[key] = short != nil && !short.LabelsMatter
	return nodes
}

func (r *room) vacate(pods []placement.Occupant) {
	for _, o := range pods {
		r.soon().Remove(o.Pod, o.Node)
		r.leavers().add(o.Pod, r.now.Add(BindTimeout))
	}
	clear(r.notSoon)
}

// lowestPriority lets a cluster without priorities skip all thought of preemption.
func lowestPriority(pods []*placement.Pod) int32 {
	lowest := int32(math.MaxInt32)
	for _, pod := range pods {
		if pod.Object.Spec.NodeName != "" && !tiedToNode(pod) {
			lowest = min(lowest, priorityOf(pod))
		}
	}
	return lowest
}
