package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// What an update remembers on the objects that it makes.
const (
	// annotationSurge marks a pod or member clique that exists only for an update, as long as its index is beyond the size.
	annotationSurge = "grove.io/surge"
	// annotationNoRoom marks the replacement of a pod that was waiting for room when the update began.
	annotationNoRoom = "grove.io/replaces-waiting-pod"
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
		if l.rolling(g.Replica) {
			for _, i := range l.groupRole(g).replace() {
				l.renew(g.all()[i])
			}
		}
	}
	return nil
}

// chooseTurn stays with the recorded replica until that has settled. Those in breach go first, as they have least to lose.
func (l *Layout) chooseTurn() {
	if progress := l.Set.Status.UpdateProgress; progress != nil && len(progress.CurrentlyUpdating) > 0 {
		if i := int(progress.CurrentlyUpdating[0].ReplicaIndex); i >= 0 && i < len(l.Replicas) && l.unsettled(l.Replicas[i]) {
			l.Turn, l.turnRecorded = l.Replicas[i], true
			return
		}
	}
	for _, r := range l.Replicas {
		due := slices.ContainsFunc(r.cliques(), func(c *Clique) bool { return !l.Frozen(c) && l.Outdated(c) > 0 }) &&
			slices.ContainsFunc(r.cliques(), (*Clique).hasNodes)
		if due && (l.Turn == nil || (l.Turn.Available() && !r.Available())) {
			l.Turn = r
		}
	}
}

// rolling reports whether the replica's running pods may be replaced. Its turn
// must be in the set's status first, or a restart could begin a second replica.
func (l *Layout) rolling(r *Replica) bool { return l.Turn == r && l.turnRecorded }

// TurnPending reports whether the next pass will begin a replica's update, once this one has recorded it.
func (l *Layout) TurnPending() bool { return l.Turn != nil && !l.turnRecorded }

func (l *Layout) unsettled(r *Replica) bool {
	return slices.ContainsFunc(r.Standalone, l.cliqueUnsettled) || slices.ContainsFunc(r.Groups, l.groupUnsettled)
}

// cliqueUnsettled is false for a clique that the update does not touch, however unready that is.
func (l *Layout) cliqueUnsettled(c *Clique) bool {
	if l.Frozen(c) {
		return false
	}
	r, progress := l.cliqueRole(c, c.Pods), l.Live(c).Status.UpdateProgress
	return r.outdated() || (progress != nil && progress.UpdateEndedAt == nil && !r.settled())
}

func (l *Layout) groupUnsettled(g *Group) bool {
	live := l.Observed.Groups[g.Name]
	if live == nil || kube.Paused(live) {
		return false
	}
	r, progress := l.groupRole(g), live.Status.UpdateProgress
	return r.outdated() || (progress != nil && progress.UpdateEndedAt == nil && !r.settled())
}

func (l *Layout) newRole(size, minimum int) role {
	r := role{size: size, minimum: minimum}
	r.unavailable, r.surge = l.Set.Spec.Pace(size)
	return r
}

func (l *Layout) cliqueRole(c *Clique, pods []*corev1.Pod) role {
	r := l.newRole(int(c.Size), int(c.Minimum))
	for _, pod := range pods {
		outdated := l.podOutdated(c, pod)
		r.units = append(r.units, unit{
			ready: kube.PodReady(pod), outdated: outdated && !kube.Paused(pod), surge: c.isSurge(pod),
			starved: !scheduled(pod) && l.starved(c.Gang), inherited: !outdated && marked(pod.Annotations, annotationNoRoom),
		})
	}
	return r
}

func (l *Layout) groupRole(g *Group) role {
	r := l.newRole(len(g.Copies), g.Minimum())
	for i, members := range g.all() {
		r.units = append(r.units, unit{
			ready: all(members, (*Clique).Available), outdated: l.copyOutdated(members), surge: i >= len(g.Copies),
			starved: !all(members, (*Clique).Scheduled) && l.starved(members[0].Gang),
			// A replica that had its minimum before is expected to get it again.
			inherited: !l.copyOutdated(members) && all(members, func(c *Clique) bool {
				return all(c.Pods, func(pod *corev1.Pod) bool { return marked(pod.Annotations, annotationNoRoom) })
			}),
		})
	}
	return r
}

func marked(annotations map[string]string, key string) bool { return annotations[key] == "true" }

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
	return !slices.ContainsFunc(members, l.Frozen) && slices.ContainsFunc(members, func(c *Clique) bool { return l.Outdated(c) > 0 })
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
	return c.Group != nil && l.Set.Spec.Rolls() && !c.Renew && l.Live(c) != nil && l.copyOutdated(c.Group.all()[c.Copy])
}

// addSurgeCopies gives a group the extra replicas that its update wants.
func (l *Layout) addSurgeCopies(g *Group) error {
	if !l.rolling(g.Replica) {
		return nil
	}
	r := l.groupRole(g)
	for i := range r.surge {
		name := api.ChildName(api.ReplicaName(g.Name, int32(len(g.Copies)+i)), g.Template.CliqueNames[0])
		if live := l.Observed.Cliques[name]; live != nil && marked(live.Annotations, annotationSurge) {
			r.units = append(r.units, unit{surge: true})
		}
	}
	for i := range r.wantedSurge() {
		members, err := l.addCopy(g, int32(len(g.Copies)+i))
		if err != nil {
			return err
		}
		g.Surge = append(g.Surge, members)
	}
	return nil
}

func (c *Clique) isSurge(pod *corev1.Pod) bool {
	return c.Group == nil && marked(pod.Annotations, annotationSurge) && podIndex(pod) >= int(c.Size)
}

func (c *Clique) hasNodes() bool { return slices.ContainsFunc(c.Pods, scheduled) }
