package state

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Pod is a pod as the kubelet has it, and where it is on the node.
type Pod struct {
	*corev1.Pod
	// CgroupDir is relative to the root of the hierarchy, and in v1 to that of each controller.
	CgroupDir string
	// TaskIDs holds the threads of each container and of the sandbox, by full container id.
	// It is nil without Options.TaskIDs, and for a pod that has ended.
	TaskIDs map[string][]int32
}

// Key is namespace/name, or empty for the zero Pod.
func (p Pod) Key() string {
	if p.Pod == nil {
		return ""
	}
	return p.Namespace + "/" + p.Name
}

// IsRunningOrPending is false for the zero Pod.
func (p Pod) IsRunningOrPending() bool {
	return p.Pod != nil && (p.Status.Phase == corev1.PodRunning || p.Status.Phase == corev1.PodPending)
}

func (p Pod) clone() Pod {
	p.Pod, p.TaskIDs = p.DeepCopy(), maps.Clone(p.TaskIDs)
	for container, ids := range p.TaskIDs {
		p.TaskIDs[container] = slices.Clone(ids)
	}
	return p
}
