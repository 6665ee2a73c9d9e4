package plan

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// maxCompleted keeps the status of a clique with thousands of pods small.
const maxCompleted = 100

func completed[T any](earlier []T, last T) []T {
	return append(earlier[max(len(earlier)-maxCompleted+1, 0):], last)
}

// advance moves the times of an update on. Changed says that the template has
// changed since they were written, and busy that pods are yet to be replaced or become ready.
func (l *Layout) advance(times api.UpdateTimes, changed, busy bool) api.UpdateTimes {
	now := ptr.To(kube.Stamp(l.now))
	busy = busy && l.Set.Spec.Rolls()
	if changed || (busy && times.UpdateEndedAt != nil) || times.UpdateStartedAt == nil {
		times = api.UpdateTimes{UpdateStartedAt: now}
	}
	if !busy && times.UpdateEndedAt == nil {
		times.UpdateEndedAt = now
	}
	return times
}

// changed reports whether a recorded hash is one of ours, and no longer the wanted one.
func changed(recorded, wanted string) bool {
	return strings.HasPrefix(recorded, hashPrefix) && recorded != wanted
}

// cliqueProgress is nil until the clique's template first changes.
func (l *Layout) cliqueProgress(c *Clique, status *api.PodCliqueStatus) *api.CliqueUpdateProgress {
	wanted, old := l.hashes[c.Template.Name], status.UpdateProgress
	busy := l.Outdated(c) > 0 || l.updating(c) || len(c.displaced) > 0
	if old == nil && !busy && !changed(status.CurrentPodTemplateHash, wanted) {
		return nil
	}
	progress := ptr.To(ptr.Deref(old, api.CliqueUpdateProgress{}))
	if progress.UpdateTimes = l.advance(progress.UpdateTimes, progress.PodTemplateHash != wanted, busy); progress.PodTemplateHash != wanted {
		progress.PodTemplateHash, progress.PodCliqueSetGenerationHash, progress.ReadyPodsSelectedToUpdate = wanted, l.generation, nil
	}
	progress.PlacedReplicas = c.placed
	for _, name := range c.displaced {
		selected := &api.SelectedPods{Current: name}
		if before := progress.ReadyPodsSelectedToUpdate; before != nil {
			selected.Completed = completed(before.Completed, before.Current)
		}
		progress.ReadyPodsSelectedToUpdate = selected
	}
	if progress.UpdateEndedAt != nil {
		progress.ReadyPodsSelectedToUpdate, progress.PlacedReplicas = nil, 0
	}
	return progress
}

func (l *Layout) groupProgress(g *Group, status *api.PodCliqueScalingGroupStatus) *api.GroupUpdateProgress {
	members, old := slices.Concat(g.Copies...), status.UpdateProgress
	displaced := slices.IndexFunc(g.Copies, func(members []*Clique) bool { return members[0].Renew && l.rolling(g.Replica) })
	busy := !all(members, l.current) || l.groupUpdating(g) || displaced >= 0
	if old == nil && !busy && !changed(status.CurrentPodCliqueSetGenerationHash, l.generation) {
		return nil
	}
	progress := ptr.To(ptr.Deref(old, api.GroupUpdateProgress{}))
	if progress.UpdateTimes = l.advance(progress.UpdateTimes, progress.PodCliqueSetGenerationHash != l.generation, busy); progress.PodCliqueSetGenerationHash != l.generation {
		progress.PodCliqueSetGenerationHash, progress.ReadyReplicaIndicesSelectedToUpdate = l.generation, nil
	}
	progress.PlacedReplicas = g.placed
	progress.UpdatedPodCliquesCount, progress.TotalPodCliquesCount = count(members, l.updated), int32(len(members))
	if before := progress.ReadyReplicaIndicesSelectedToUpdate; displaced >= 0 && (before == nil || int(before.Current) != displaced) {
		progress.ReadyReplicaIndicesSelectedToUpdate = &api.SelectedReplicas{Current: int32(displaced)}
		if before != nil {
			progress.ReadyReplicaIndicesSelectedToUpdate.Completed = completed(before.Completed, before.Current)
		}
	}
	if progress.UpdateEndedAt != nil {
		progress.ReadyReplicaIndicesSelectedToUpdate, progress.PlacedReplicas = nil, 0
	}
	return progress
}

func (l *Layout) setProgress(status *api.PodCliqueSetStatus) *api.SetUpdateProgress {
	old, edited := status.UpdateProgress, changed(status.CurrentGenerationHash, l.generation)
	if old == nil && !edited && l.Turn == nil {
		return nil
	}
	progress := &api.SetUpdateProgress{UpdateTimes: l.advance(ptr.Deref(old, api.SetUpdateProgress{}).UpdateTimes, edited, l.Turn != nil)}
	switch {
	case l.Turn != nil && l.recorded(l.Turn):
		progress.CurrentlyUpdating = old.CurrentlyUpdating[:1]
	case l.Turn != nil:
		progress.CurrentlyUpdating = []api.ReplicaUpdateProgress{{ReplicaIndex: l.Turn.Index, UpdateTimes: l.advance(api.UpdateTimes{}, true, true)}}
	}
	progress.TotalPodCliquesCount = l.sum(func(s *Summary) int32 { return s.standalone })
	progress.UpdatedPodCliquesCount = l.sum(func(s *Summary) int32 { return s.updatedStandalone })
	progress.TotalPodCliqueScalingGroupsCount = l.sum(func(s *Summary) int32 { return s.groups })
	progress.UpdatedPodCliqueScalingGroupsCount = l.sum(func(s *Summary) int32 { return s.updatedGroups })
	return progress
}

func (l *Layout) groupCurrent(g *Group) bool {
	return all(slices.Concat(g.Copies...), l.current) && !l.groupUpdating(g)
}
