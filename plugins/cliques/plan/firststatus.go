package plan

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Writing a clique's status costs the API server more than creating a pod does.
// So the first one waits while the pods are on their way, and most cliques get no second.
const (
	// readyGrace is how long after its gang got nodes a clique's first status waits for the pods to be ready.
	readyGrace = 5 * time.Second
	// fewCliques are too few for that saving to matter.
	fewCliques = 16
)

// AwaitsNodes reports whether a live clique has no status, and its pods are on their way to their first
// nodes. That ends when they have them, or when their gang gets a status, as one does that is slow or stuck.
func (l *Layout) AwaitsNodes(c *Clique) bool {
	gang := l.Observed.Gangs[c.Gang.Name]
	return l.unreported(c) && !c.Scheduled() && gang != nil && gang.Status.Phase == "" && !kube.Paused(gang) && !kube.Deleting(gang)
}

// AwaitsReadiness reports whether a live clique, one of many, has no status, and pods that have only just
// got their nodes. The replica is rechecked when that ends.
func (l *Layout) AwaitsReadiness(c *Clique) bool {
	gang := l.Observed.Gangs[c.Gang.Name]
	if len(l.Cliques)+l.otherCliques <= fewCliques || !l.unreported(c) || c.Breached() || c.Available() || gang == nil || kube.Paused(gang) || kube.Deleting(gang) {
		return false
	}
	if gang.Status.WholeSince == nil {
		return gang.Status.Phase == ""
	}
	until := gang.Status.WholeSince.Add(readyGrace)
	if !l.now.Before(until) || l.now.Before(gang.Status.WholeSince.Time) {
		return false
	}
	c.Replica.recheckAt(until)
	return true
}

// unreported is false during the replica's update, which is recorded in the cliques' statuses before it takes a pod.
func (l *Layout) unreported(c *Clique) bool {
	return len(l.Live(c).Status.Conditions) == 0 && l.Turn != c.Replica
}

// start returns when a live clique's minimum first had nodes, or nil, and what the minimum was.
// Until the first status only the gang knows, and a node may be lost before that is written.
func (l *Layout) start(c *Clique) (at *metav1.Time, minimum int32) {
	live, gang := l.Live(c), l.Observed.Gangs[c.Gang.Name]
	if len(live.Status.Conditions) == 0 && gang != nil {
		if whole := gang.Status.WholeSince; whole != nil && !whole.Before(&live.CreationTimestamp) {
			return whole.DeepCopy(), c.Minimum
		}
	}
	return live.Status.StartedAt.DeepCopy(), live.Status.StartedMinimum
}
