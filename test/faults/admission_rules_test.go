//go:build unix

package faults

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// The checks in this file count slots for themselves, and so judge only gangs that need nothing else.

// plain reports whether the gang is a training job's, and fits wherever enough slots are free.
func (o objects) plain(gang *gangapi.PodGang) bool {
	job := o.jobOfGang(gang)
	if job == nil || gang.Spec.TopologyConstraint != nil || verdictOf(job) != "" {
		return false
	}
	spec := job.ReplicaSpecs()[trainingapi.Worker].Template.Spec
	return !hasDevice(&spec) && !hasVolume(&spec)
}

// lacks counts the pods of a gang's minimum that neither have a node nor were promised one.
func (o objects) lacks(gang *gangapi.PodGang) (pods int) {
	for _, group := range gang.Spec.PodGroups {
		pods += max(int(group.MinReplicas)-len(filter(o.members(group), func(pod *corev1.Pod) bool { return nodeOf(pod) != "" })), 0)
	}
	return pods
}

func nodeOf(pod *corev1.Pod) string {
	if hasNode(pod) {
		return pod.Spec.NodeName
	}
	return promisedNode(pod)
}

// freeSlots counts those of the nodes without taints, as if some pods had left.
func (o objects) freeSlots(leaves func(*corev1.Pod) bool, except ...string) (free int) {
	pods := all[*corev1.Pod](o)
	for _, node := range all[*corev1.Node](o) {
		if len(node.Spec.Taints) == 0 && !node.Spec.Unschedulable && !slices.Contains(except, node.Name) {
			staying := filter(pods, func(pod *corev1.Pod) bool { return nodeOf(pod) == node.Name && !leaves(pod) })
			free += max(slotsPerNode-int(gpusOf(staying)/gpusPerSlot), 0)
		}
	}
	return free
}

func noPod(*corev1.Pod) bool { return false }

func isTraining(pod *corev1.Pod) bool { return pod.Labels[trainingapi.LabelReplicaType] != "" }

func (o objects) gangOfPod(pod *corev1.Pod) *gangapi.PodGang {
	return named[*gangapi.PodGang](o, pod.Labels[podspec.LabelGang])
}

// turned returns the pod that the moment's write has made meet the condition, or nil.
func (m moment) turned(condition func(*corev1.Pod) bool) *corev1.Pod {
	before, _ := m.before.(*corev1.Pod)
	if pod, ok := m.after.(*corev1.Pod); ok && before != nil && condition(pod) && !condition(before) {
		return pod
	}
	return nil
}

func isReleased(pod *corev1.Pod) bool { return promisedNode(pod) != "" }
func isRejected(pod *corev1.Pod) bool { return pod.Status.Reason == rejection }
func isEvicted(pod *corev1.Pod) bool  { return kube.PodCondition(pod, corev1.DisruptionTarget) != nil }

// givesUpNodes: a training job below its minimum does not keep nodes with which another would run whole.
func givesUpNodes(now objects, gang *gangapi.PodGang) error {
	if gang.Status.WholeSince == nil || now.whole(gang) || now.jobOfGang(gang) == nil {
		return nil
	}
	survivors := filter(now.members(gang.Spec.PodGroups...), hasNode)
	for _, other := range all[*gangapi.PodGang](now) {
		if other != gang && gpusOf(survivors) > 0 && reasonOf(other) == gangapi.ReasonWaitingForCapacity && now.plain(other) &&
			now.lacks(other) <= now.freeSlots(func(pod *corev1.Pod) bool { return slices.Contains(survivors, pod) }) {
			return fmt.Errorf("gang %s is below its minimum, and keeps nodes with which %s would run", gang.Name, other.Name)
		}
	}
	return nil
}

// waitsOnlyForRivals: a gang that fits does not wait, unless another that can start wants the same nodes. The tenant's never do.
func waitsOnlyForRivals(now objects, gang *gangapi.PodGang) error {
	competes := func(g *gangapi.PodGang) bool {
		return !slices.Contains([]gangapi.Reason{"", gangapi.ReasonNeverFits, gangapi.ReasonOverQuota}, reasonOf(g))
	}
	if !competes(gang) || reasonOf(gang).Quota() || reasonOf(gang) == gangapi.ReasonRolledBack || len(filter(all[*gangapi.PodGang](now), competes)) > 1 {
		return nil
	}
	if lacks, free := now.lacks(gang), now.freeSlots(noPod); now.plain(gang) && lacks > 0 && lacks <= free {
		return fmt.Errorf("gang %s says %s, though it lacks %d slots and %d are free", gang.Name, reasonOf(gang), lacks, free)
	}
	return nil
}

// pinnedWhereItCanRun: a pod that takes a slot is released only with a pin, to a node that has its device and its volume.
func pinnedWhereItCanRun(m moment) error {
	pod := m.turned(func(pod *corev1.Pod) bool { return !podspec.Gated(&pod.Spec) })
	if pod == nil || !takesSlot(pod) {
		return nil
	}
	required := podspec.NodeAffinity(pod.Spec.DeepCopy()).RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil || !slices.ContainsFunc(required.NodeSelectorTerms[0].MatchFields, func(field corev1.NodeSelectorRequirement) bool {
		return slices.Equal(field.Values, []string{promisedNode(pod)})
	}) {
		return fmt.Errorf("%s was released without a pin", pod.Name)
	}
	if node := named[*corev1.Node](m.objects, promisedNode(pod)); node != nil {
		if rack := node.Labels[labelRack]; hasDevice(&pod.Spec) && rack == rackWithOldDevices || hasVolume(&pod.Spec) && rack == rackWithoutVolumes {
			return fmt.Errorf("%s was pinned to %s, which cannot serve its claim", pod.Name, node.Name)
		}
	}
	return nil
}

// learnsFromRejections: a gang names a node whose kubelet has rejected its pod, and does not keep returning there while others have room.
func learnsFromRejections() invariant {
	type trial struct {
		gang types.UID
		node string
	}
	needless, unnamed := map[trial]int{}, map[types.UID]string{}
	return func(m moment) error {
		// A process that is killed takes with it what it has not yet written.
		if m.calmSince.IsZero() {
			clear(unnamed)
			return nil
		}
		if pod := m.turned(isRejected); pod != nil {
			if gang, node := m.gangOfPod(pod), pod.Spec.NodeName; gang != nil && m.plain(gang) {
				unnamed[gang.UID] = node
				if t := (trial{gang.UID, node}); m.freeSlots(noPod, node) >= slotsPerNode {
					// The first release may fill the node, and the next may have been decided already.
					if needless[t]++; needless[t] > 2*slotsPerNode {
						return fmt.Errorf("gang %s keeps returning to %s, which rejects its pods", gang.Name, node)
					}
				}
			}
		}
		before, _ := m.before.(*gangapi.PodGang)
		if gang, ok := m.after.(*gangapi.PodGang); ok && before != nil && unnamed[gang.UID] != "" {
			node := unnamed[gang.UID]
			if slices.ContainsFunc(gang.Status.RefusedNodes, func(refused gangapi.RefusedNode) bool { return refused.Name == node }) {
				delete(unnamed, gang.UID)
			} else if gang.Status.Phase == gangapi.PhaseRunning && before.Status.Phase != gangapi.PhaseRunning {
				return fmt.Errorf("gang %s runs, and does not name %s, which rejected its pod", gang.Name, node)
			}
		}
		return nil
	}
}

// preemptsInOrder: but for a drain, a pod is evicted only for a higher priority, and only once its gang's status says so.
func preemptsInOrder() invariant {
	var highest int32
	recorded := map[string]bool{}
	return func(m moment) error {
		if pod, ok := m.after.(*corev1.Pod); ok {
			highest = max(highest, ptr.Deref(pod.Spec.Priority, 0))
		}
		// A gang that is gone can record nothing.
		if gang, ok := m.before.(*gangapi.PodGang); ok && (m.after == nil || gang.Status.PreemptedAt != nil) {
			recorded[gang.Name] = true
		}
		pod := m.turned(func(pod *corev1.Pod) bool {
			c := kube.PodCondition(pod, corev1.DisruptionTarget)
			return c != nil && c.Reason == "EvictionByEvictionAPI"
		})
		if pod == nil {
			return nil
		}
		switch node, gang := named[*corev1.Node](m.objects, pod.Spec.NodeName), m.gangOfPod(pod); {
		case node == nil || node.Spec.Unschedulable:
		case ptr.Deref(pod.Spec.Priority, 0) >= highest:
			return fmt.Errorf("%s was evicted, though no pod has a higher priority", pod.Name)
		case gang != nil && gang.Status.PreemptedAt == nil && !recorded[gang.Name]:
			return fmt.Errorf("%s was evicted before its gang recorded that", pod.Name)
		}
		return nil
	}
}

// line has, for each plain gang that has not started, since when it has said without a break and without faults that it waits for nodes.
type line map[types.UID]time.Time

func (l line) observe(m moment) {
	waiting := line{}
	for _, gang := range all[*gangapi.PodGang](m.objects) {
		if m.calmSince.IsZero() || reasonOf(gang) != gangapi.ReasonWaitingForCapacity || !m.plain(gang) || m.lacks(gang) < minimumOf(gang) {
			continue
		}
		if waiting[gang.UID] = m.at; !l[gang.UID].IsZero() {
			waiting[gang.UID] = l[gang.UID]
		}
	}
	clear(l)
	maps.Copy(l, waiting)
}

func minimumOf(gang *gangapi.PodGang) (pods int) {
	for _, group := range gang.Spec.PodGroups {
		pods += int(group.MinReplicas)
	}
	return pods
}

// servesInOrder: a new gang does not pass one that was waiting for nodes when it came and has at least its
// priority, if that one is no larger, or if it had waited past the bound for nodes that only training jobs hold.
func servesInOrder() invariant {
	type overtaking struct {
		by, of *gangapi.PodGang
		at     time.Time
	}
	var open []overtaking
	waiting, born, started := line{}, map[types.UID]time.Time{}, map[types.UID]bool{}
	return func(m moment) error {
		waiting.observe(m)
		if gang, ok := m.after.(*gangapi.PodGang); ok && m.before == nil {
			born[gang.UID] = m.at
		}
		// Gangs that are admitted in one pass are written in any order, so the older has the younger's life to follow.
		open = filter(open, func(o overtaking) bool { return !waiting[o.of.UID].IsZero() })
		for _, o := range open {
			if named[*gangapi.PodGang](m.objects, o.by.Name) == nil || m.at.Sub(o.at) > bound {
				return fmt.Errorf("gang %s has passed %s, which is older and no larger", o.by.Name, o.of.Name)
			}
		}
		pod := m.turned(isReleased)
		if pod == nil || !isTraining(pod) || !takesSlot(pod) || ptr.Deref(pod.Spec.Priority, 0) > 0 {
			return nil
		}
		gang := m.gangOfPod(pod)
		if gang == nil || started[gang.UID] {
			return nil
		}
		started[gang.UID] = true
		for _, older := range all[*gangapi.PodGang](m.objects) {
			switch since := waiting[older.UID]; {
			case since.IsZero() || !since.Before(born[gang.UID]) || !older.CreationTimestamp.Before(&gang.CreationTimestamp):
			case born[gang.UID].Sub(since) > bound && minimumOf(older) <= m.freeSlots(isTraining):
				return fmt.Errorf("gang %s starves: %s came more than %s later, and has passed it", older.Name, gang.Name, bound)
			case minimumOf(older) <= minimumOf(gang):
				open = append(open, overtaking{gang, older, m.at})
			}
		}
		return nil
	}
}
