package admission

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// HoldAfter is how long smaller gangs may pass a waiting one before room is kept for it.
	HoldAfter = 5 * time.Minute
	// HoldFor is when such a hold expires. The others then get HoldAfter to pass again.
	HoldFor = time.Hour
	// maxHoldSearches bounds a pass, since each search copies the cluster.
	maxHoldSearches = 8
)

// hold keeps the nodes that a claim would use once finite work has ended, if it
// has waited long enough. The hold is derived afresh on each pass, so none can leak.
func (q *queue) hold(c claim, req placement.Request) bool {
	now := q.snapshot.Now
	intoCycle := max(now.Sub(WaitingSince(c.gang.Gang)), 0) % (HoldAfter + HoldFor)
	if intoCycle < HoldAfter {
		c.gang.recheckAt(now.Add(HoldAfter - intoCycle))
		return false
	}
	if len(q.room.hopeless) >= maxHoldSearches {
		return false
	}
	// The gang's own members do not end while they wait for these.
	own := c.gang.members(ungated)
	key := shapesOf(placement.Request{Pods: slices.Concat(c.pods, own), Packs: req.Packs})
	if q.room.hopeless[key] {
		return false
	}
	leaves := func(pod *placement.Pod) bool { return finite(pod) && !slices.Contains(own, pod) }
	nodes, short := q.room.cluster().Without(leaves).Place(req)
	if short != nil {
		q.room.hopeless[key] = true
		return false
	}
	q.room.take(c.pods, nodes)
	q.room.holding = true
	c.gang.recheckAt(now.Add(HoldAfter + HoldFor - intoCycle))
	return true
}

// finite reports whether a pod will leave by itself. A service never does.
func finite(pod *placement.Pod) bool {
	spec := &pod.Object.Spec
	return kube.Deleting(pod.Object) || spec.ActiveDeadlineSeconds != nil ||
		spec.RestartPolicy == corev1.RestartPolicyNever || spec.RestartPolicy == corev1.RestartPolicyOnFailure
}

// WaitingSince is when the gang last lost its minimum, or else when it was created.
func WaitingSince(g *api.PodGang) time.Time {
	if c := meta.FindStatusCondition(g.Status.Conditions, api.ConditionScheduled); c != nil && c.Status == metav1.ConditionFalse {
		return c.LastTransitionTime.Time
	}
	return g.CreationTimestamp.Time
}
