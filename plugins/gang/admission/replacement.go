package admission

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// extraClaims asks for the pods above the minimum. Those that replace a pod which
// had a node go first, or each step of an update would hand a node to the queue.
func (g *gang) extraClaims() []claim {
	byClass := map[class][]*placement.Pod{}
	for _, pod := range g.members(extras) {
		if g.Status.WholeSince != nil && pod.Object.Annotations[api.AnnotationReplacement] == "true" {
			byClass[replacement] = append(byClass[replacement], pod)
		} else {
			byClass[extra] = append(byClass[extra], pod)
		}
	}
	return slices.DeleteFunc([]claim{
		{gang: g, class: replacement, priority: g.priority(), pods: byClass[replacement], spare: true},
		{gang: g, class: extra, priority: g.priority(), pods: byClass[extra], spare: true},
	}, func(c claim) bool { return len(c.pods) == 0 })
}

// expect pauses the queue for a gang that has lost pods and has yet to get their
// replacements: an old pod's node may be free a moment before the new pod exists.
func (q *queue) expect(g *gang) {
	if g.missing+g.failed == 0 || !g.writable || !meta.IsStatusConditionTrue(g.Status.Conditions, api.ConditionInitialized) {
		return
	}
	q.expectUntil = latest(q.expectUntil, q.pause(g))
}

// yieldToExpected returns nil unless a claim that fits must wait for such replacements.
func (q *queue) yieldToExpected(c claim) *Wait {
	if c.class <= replacement || !q.snapshot.Now.Before(q.expectUntil) {
		return nil
	}
	c.gang.InFlight = true
	c.gang.recheckAt(q.expectUntil)
	return &Wait{Reason: api.ReasonWaitingForTurn, Message: "it fits, and leaves the room to the replacements of a running gang for a moment"}
}
