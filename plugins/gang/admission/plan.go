// Package admission decides which gangs are released to the scheduler, and why
// the others wait. It is pure: the reconciler applies its decisions, and job why prints them.
package admission

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// Snapshot is the whole cluster at one moment.
type Snapshot struct {
	Now     time.Time
	Gangs   []*api.PodGang
	Pods    []*placement.Pod
	Nodes   []*corev1.Node
	Budgets []*policyv1.PodDisruptionBudget
	// MissingClaims names, for each waiting pod that has one, a volume claim that does not exist.
	MissingClaims map[*placement.Pod]string
	// Writable picks the gangs that may be acted on; nil picks all. The others keep their place in the queue.
	Writable func(*api.PodGang) bool
	// FitSince carries Decision.FitSince over from the last pass. Losing it only prolongs a pause.
	FitSince map[types.UID]time.Time
}

// Decision is what to do about one gang: write Status and then delete, or else evict, release and then write Status.
type Decision struct {
	Gang   *api.PodGang
	Status api.PodGangStatus
	Delete []*corev1.Pod
	Evict  []Eviction
	// MakingWay lists the pods that are terminating already on the nodes that the evictions free.
	MakingWay []*corev1.Pod
	Release   []Release
	// Places has the node of each gated pod that has room, by name, whether or not it is released yet.
	Places map[string]string
	// NoRoom is why pods above the minimum have no room, even while Wait is about the minimum.
	NoRoom *Wait
	// Admitted says that Release completes a minimum.
	Admitted bool
	// Wait is why pods have no node, or nil if all have.
	Wait *Wait
	// Turn is the place, from 1, of the gang's first claim in the queue, and Priority that claim's. Turn is 0 without a claim.
	Turn     int
	Priority int32
	// InFlight says that the gang is between two states, and must be watched until Recheck.
	InFlight bool
	// Recheck is when the decision may change though nothing else does, or zero.
	Recheck time.Time
	// FitSince is when pods that pause for a more urgent gang first had room, or when pods were first missed; or zero.
	FitSince time.Time
}

// Wait is why some of a gang's pods have no node.
type Wait struct {
	Reason api.Reason
	// Message names nothing outside the gang's namespace.
	Message string
	// Shortfall is set if there is no room.
	Shortfall *placement.Shortfall
	// Ahead lists the gangs without nodes that come earlier in the queue.
	Ahead []*api.PodGang
}

func (d *Decision) recheckAt(t time.Time) {
	if d.Recheck.IsZero() || t.Before(d.Recheck) {
		d.Recheck = t
	}
}

// Plan decides for every writable gang that is neither paused nor being deleted, oldest first.
func Plan(s Snapshot) []Decision {
	gangs := assemble(s.Gangs, s.Pods)
	q := newQueue(s, gangs)
	var active []*gang
	for _, g := range gangs {
		if !kube.Paused(g.Gang) && !kube.Deleting(g.Gang) {
			g.writable = s.Writable == nil || s.Writable(g.Gang)
			g.recordWhole(s.Now)
			g.enforceDeadline(s.Now)
			active = append(active, g)
		}
	}
	q.run(active)

	decisions := make([]Decision, 0, len(active))
	for _, g := range active {
		if g.writable {
			g.finish(s.Now)
			decisions = append(decisions, g.Decision)
		}
	}
	return decisions
}

func byAge(gangs []*api.PodGang) []*api.PodGang {
	return slices.SortedFunc(slices.Values(gangs), func(a, b *api.PodGang) int {
		return cmp.Or(
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(kube.JobOf(a), kube.JobOf(b)),
			kube.CompareNumbered(a.Name, b.Name),
		)
	})
}
