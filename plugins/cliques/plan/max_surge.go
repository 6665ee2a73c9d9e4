package plan

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// Nothing marks a surge unit. During a role's update it is whatever runs beyond
// the role's size, so a unit that scaling in leaves over serves as one too.

// findSurgePods notes from which index on a clique's pods are surge units.
func (l *Layout) findSurgePods(c *Clique) {
	c.surgeFrom = math.MaxInt
	if c.Group != nil || !l.cliqueBegun(c) {
		return
	}
	_, surge := l.Set.Spec.Pace(int(c.Size))
	for _, pod := range slices.Backward(c.Pods[max(len(c.Pods)-surge, 0):]) {
		if index := podIndex(pod); index >= c.firstSurgeIndex() {
			c.surgeFrom = index
		}
	}
}

func (c *Clique) beyondSize(pod *corev1.Pod) bool { return podIndex(pod) >= c.surgeFrom }

// IsSurge reports whether the pod runs only for the length of an update.
func (c *Clique) IsSurge(pod *corev1.Pod) bool {
	return c.beyondSize(pod) || (c.Group != nil && int(c.Copy) >= len(c.Group.Copies))
}

// addSurgeCopies gives a group the extra replicas that its update wants, those that serve already first.
func (l *Layout) addSurgeCopies(g *Group) error {
	if !l.rolling(g.Replica) || !l.groupBegun(g) {
		return nil
	}
	r := l.groupRole(g)
	if r.surge == 0 {
		return nil
	}
	indices := l.copiesBeyond(g)
	r.units = append(r.units, slices.Repeat([]unit{{surge: true}}, len(indices))...)
	wanted := r.wantedSurge()
	for index := int32(len(g.Copies)); len(indices) < wanted; index++ {
		if !slices.Contains(indices, index) {
			indices = append(indices, index)
		}
	}
	for _, index := range slices.Sorted(slices.Values(indices[:wanted])) {
		members, err := l.addCopy(g, index)
		if err != nil {
			return err
		}
		g.Surge = append(g.Surge, members)
	}
	return nil
}

// copiesBeyond lists the replicas that exist beyond a group's size, those with most ready pods first.
func (l *Layout) copiesBeyond(g *Group) []int32 {
	ready := map[int32]int32{}
	for name, clique := range l.Observed.Cliques {
		index, err := strconv.ParseInt(clique.Labels[api.LabelGroupReplica], 10, 32)
		if err == nil && clique.Labels[api.LabelGroup] == g.Name && int(index) >= len(g.Copies) {
			ready[int32(index)] += count(l.Observed.Pods[name], kube.PodReady)
		}
	}
	return slices.SortedFunc(maps.Keys(ready), func(a, b int32) int { return cmp.Or(cmp.Compare(ready[b], ready[a]), cmp.Compare(a, b)) })
}
