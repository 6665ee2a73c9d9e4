package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// planUpdate decides whose turn it is, and what goes now. One set replica is updated at a time.
func (l *Layout) planUpdate() error {
	if l.Set.Spec.Rolls() && !l.Set.Spec.Suspend {
		l.chooseTurn()
	}
	for _, g := range l.Groups {
		if err := l.addSurgeCopies(g); err != nil {
			return err
		}
		for _, members := range g.all() {
			// What never got a node serves nobody, and the edit may be what it was waiting for.
			if l.copyOutdated(members) && !slices.ContainsFunc(members, (*Clique).hasNodes) {
				l.renew(members)
			}
		}
		if l.rolling(g.Replica) && l.groupBegun(g) {
			for _, i := range l.groupRole(g).replace() {
				l.renew(g.all()[i])
			}
		}
	}
	return nil
}

// chooseTurn stays with the recorded replica until that has settled. Those in breach go first, as they have least to lose.
func (l *Layout) chooseTurn() {
	if i := slices.IndexFunc(l.Replicas, l.recorded); i >= 0 && l.unsettled(l.Replicas[i]) {
		l.Turn = l.Replicas[i]
		return
	}
	for _, r := range l.Replicas {
		due := slices.ContainsFunc(r.cliques(), func(c *Clique) bool { return !l.Frozen(c) && l.Outdated(c) > 0 }) &&
			slices.ContainsFunc(r.cliques(), (*Clique).hasNodes)
		if due && (l.Turn == nil || (l.Turn.Available() && !r.Available())) {
			l.Turn = r
		}
	}
}

// An update is written down before it takes a pod: the replica's turn in the set's
// status, and the role's reach in its own. A restart then neither begins a second
// replica, nor mistakes a pod that the update took for one that never had room.

// recorded reports whether the set's status gives the replica the turn.
func (l *Layout) recorded(r *Replica) bool {
	progress := l.Set.Status.UpdateProgress
	return l.Set.Spec.Rolls() && progress != nil && len(progress.CurrentlyUpdating) > 0 && progress.CurrentlyUpdating[0].ReplicaIndex == r.Index
}

func (l *Layout) rolling(r *Replica) bool { return l.Turn == r && l.recorded(r) }

func (l *Layout) cliqueBegun(c *Clique) bool {
	live := l.Live(c)
	return l.recorded(c.Replica) && live != nil && live.Status.UpdateProgress != nil && live.Status.UpdateProgress.UpdateEndedAt == nil
}

func (l *Layout) groupBegun(g *Group) bool {
	live := l.Observed.Groups[g.Name]
	return l.recorded(g.Replica) && live != nil && live.Status.UpdateProgress != nil && live.Status.UpdateProgress.UpdateEndedAt == nil
}

// UpdatePending reports whether the next pass will begin an update that this one only records.
func (l *Layout) UpdatePending() bool {
	r := l.Turn
	return r != nil && (!l.recorded(r) ||
		slices.ContainsFunc(r.Standalone, func(c *Clique) bool { return l.cliqueUnsettled(c) && !l.cliqueBegun(c) }) ||
		slices.ContainsFunc(r.Groups, func(g *Group) bool { return l.groupUnsettled(g) && !l.groupBegun(g) }))
}

// measureClique and measureGroup note a role's reach, before the pass has taken anything from it.
func (l *Layout) measureClique(c *Clique) {
	l.findSurgePods(c)
	c.reach = count(c.Pods, func(pod *corev1.Pod) bool { return scheduled(pod) && !c.beyondSize(pod) })
	if l.cliqueBegun(c) {
		c.reach = max(c.reach, l.Live(c).Status.UpdateProgress.PlacedReplicas)
	}
	c.reach = min(c.reach, c.Size)
}

func (l *Layout) measureGroup(g *Group) {
	g.reach = count(g.Copies, func(members []*Clique) bool { return all(members, (*Clique).Scheduled) })
	if l.groupBegun(g) {
		g.reach = min(max(g.reach, l.Observed.Groups[g.Name].Status.UpdateProgress.PlacedReplicas), int32(len(g.Copies)))
	}
}

func (l *Layout) unsettled(r *Replica) bool {
	return slices.ContainsFunc(r.Standalone, l.cliqueUnsettled) || slices.ContainsFunc(r.Groups, l.groupUnsettled)
}

// cliqueUnsettled is false for a clique that the update does not touch, however unready that is.
func (l *Layout) cliqueUnsettled(c *Clique) bool {
	if l.Frozen(c) {
		return false
	}
	r := l.cliqueRole(c)
	return r.outdated() || (l.cliqueBegun(c) && !r.settled())
}

func (l *Layout) groupUnsettled(g *Group) bool {
	if live := l.Observed.Groups[g.Name]; live == nil || kube.Paused(live) {
		return false
	}
	r := l.groupRole(g)
	return r.outdated() || (l.groupBegun(g) && !r.settled())
}

func (l *Layout) newRole(size, minimum int, reach int32) role {
	r := role{size: size, minimum: minimum, reach: int(reach)}
	r.unavailable, r.surge = l.Set.Spec.Pace(size)
	created := meta.FindStatusCondition(l.Set.Status.Conditions, api.ConditionChildrenCreated)
	r.stuck = created != nil && (created.Reason == api.ReasonWaitingForQuota || created.Reason == api.ReasonOverQuota)
	return r
}

func (l *Layout) cliqueRole(c *Clique) role {
	r := l.newRole(int(c.Size), int(c.Minimum), c.reach)
	r.stuck = r.stuck || l.starved(c.Gang)
	for _, pod := range c.Pods {
		r.units = append(r.units, unit{ready: kube.PodReady(pod), outdated: l.podOutdated(c, pod) && !kube.Paused(pod), surge: c.beyondSize(pod)})
	}
	return r
}

func (l *Layout) groupRole(g *Group) role {
	r := l.newRole(len(g.Copies), g.Minimum(), g.reach)
	for i, members := range g.all() {
		r.stuck = r.stuck || (!all(members, (*Clique).Scheduled) && l.starved(members[0].Gang))
		r.units = append(r.units, unit{ready: all(members, (*Clique).Available), outdated: l.copyOutdated(members), surge: i >= len(g.Copies)})
	}
	return r
}

// starved reports whether the gang plugin has judged the gang's present pods, and found that some must wait.
func (l *Layout) starved(g *Gang) bool {
	live := l.Observed.Gangs[g.Name]
	if live == nil {
		return false
	}
	wait := live.Status.Waiting()
	if wait == nil || wait.ObservedGeneration != live.Generation {
		return false
	}
	reason := gangapi.Reason(wait.Reason)
	return reason == gangapi.ReasonWaitingForCapacity || reason == gangapi.ReasonNeverFits || reason == gangapi.ReasonOtherScheduler
}

// copyOutdated is false for a replica with a paused clique, which cannot be replaced whole.
func (l *Layout) copyOutdated(members []*Clique) bool {
	return !slices.ContainsFunc(members, l.Frozen) && slices.ContainsFunc(members, func(c *Clique) bool {
		// A clique that has just lost its pods is as old as the template that it would replace them from.
		return l.Outdated(c) > 0 || (len(c.Pods) == 0 && c.Size > 0 && l.cliqueHash(c) != l.hashes[c.Template.Name])
	})
}

// renew has all pods of the cliques replaced. A group's replica is one program
// across several pods, so its unchanged members restart with the changed ones.
func (l *Layout) renew(cliques []*Clique) {
	for _, c := range cliques {
		c.Renew = !l.Frozen(c)
	}
}

// keepsTemplate reports whether a member clique must go on making old pods, to match the rest of its replica.
func (l *Layout) keepsTemplate(c *Clique) bool {
	return c.Group != nil && l.Set.Spec.Rolls() && !c.Renew && l.Live(c) != nil && l.copyOutdated(c.peers)
}

func (c *Clique) hasNodes() bool { return slices.ContainsFunc(c.Pods, scheduled) }
