package admission

import (
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// maxPreemptionSearches bounds the searches of a pass that find nothing, since each copies the cluster.
const maxPreemptionSearches = 8

// Eviction takes one pod off its node for a gang of higher priority.
type Eviction struct {
	Pod *corev1.Pod
	// Gang is the pod's, or nil. Whole says that it loses all its pods.
	Gang  *api.PodGang
	Whole bool
}

// attempt is equal for claims that could evict the same pods to the same end.
type attempt struct {
	shapes
	priority int32
}

// rank is the priority below which the claim may evict. The scheduler judges
// each pod by its own, so the lowest counts.
func (c claim) rank() int32 {
	lowest := int32(math.MaxInt32)
	for _, pod := range c.pods {
		if ptr.Deref(pod.Object.Spec.PreemptionPolicy, "") == corev1.PreemptNever {
			return math.MinInt32
		}
		lowest = min(lowest, priorityOf(pod))
	}
	return lowest
}

// awaitLeavers keeps the room of terminating pods for a replacement, which may
// be replacing them, or for a claim that would otherwise evict yet more. This also
// completes a preemption that was interrupted after its evictions.
func (q *queue) awaitLeavers(c claim, req placement.Request) bool {
	leavers := q.room.leavers()
	if len(leavers.nodes) == 0 || c.class > replacement && c.rank() <= leavers.lowest {
		return false
	}
	nodes := q.room.placeSoon(req)
	if nodes == nil {
		return false
	}
	q.room.take(c.pods, nodes)
	c.gang.recheckAt(leavers.until)
	return true
}

// preempt evicts pods of lower priority if the claim then fits. It reports whether it did.
func (q *queue) preempt(c claim, req placement.Request) bool {
	g, key := c.gang, attempt{priority: c.rank()}
	if key.priority == math.MinInt32 && c.priority > q.room.lowest() {
		g.Wait.Message += "; its preemptionPolicy is Never"
	}
	// Nothing is evicted for a gang that cannot be shown to fit, or cannot be released yet.
	if !g.writable || key.priority <= q.room.lowest() || unjudgedRules(c.pods) != "" || g.afresh() || g.awaitsBase(c) {
		return false
	}
	if key.shapes = shapesOf(req); q.futile[key] || len(q.futile) >= maxPreemptionSearches {
		return false
	}
	candidates := q.victims().below(key.priority, g)
	if len(candidates) == 0 {
		return false
	}
	plan := q.room.soon().Preempt(req, candidates)
	if plan == nil || len(plan.Evict) == 0 {
		q.futile[key] = true
		if slices.ContainsFunc(candidates, budgeted) {
			g.Wait.Message += "; no preemption within the disruption budgets makes room"
		}
		return false
	}
	g.MakingWay = q.leaversOn(plan.Nodes)
	q.room.vacate(plan.Evict)
	releases := q.give(g, req, plan.Nodes)
	g.Evict = q.victims().evict(plan.Evict)
	// Only a released pod holds its node against the victims' replacements, so no eviction goes without the release.
	roomBy := goneBy(g.Evict, q.snapshot.Now)
	for _, pod := range g.MakingWay {
		roomBy = latest(roomBy, pod.DeletionTimestamp.Time)
	}
	for i := range releases {
		releases[i].RoomBy = roomBy
	}
	g.release(releases, "")
	g.Wait, g.Admitted = nil, true
	return true
}

// leaversOn lists the pods that are terminating on some nodes.
func (q *queue) leaversOn(nodes []string) []*corev1.Pod {
	var pods []*corev1.Pod
	for _, pod := range q.snapshot.Pods {
		if leaving(pod, q.snapshot.Now) && slices.Contains(nodes, pod.Object.Spec.NodeName) {
			pods = append(pods, pod.Object)
		}
	}
	return pods
}

func budgeted(v placement.Victim) bool {
	return slices.ContainsFunc(v.Pods, func(o placement.Occupant) bool { return o.Budget != nil })
}

// goneBy is when the last of the grace periods ends.
func goneBy(evictions []Eviction, now time.Time) time.Time {
	var longest int64
	for _, e := range evictions {
		longest = max(longest, ptr.Deref(e.Pod.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds))
	}
	return now.Add(time.Duration(min(longest, math.MaxInt32)) * time.Second)
}
