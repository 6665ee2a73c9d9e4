// Package plan decides, from plain values, which labels a volume should have and which calls bring them about.
package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Uses reports whether a pod earns a label on a claim's volume: one of its regular containers mounts the claim, and has started.
// Going by "has started" rather than "is running" gives the same answer whether or not anybody watched the pod run.
func Uses(pod *corev1.Pod, claim string) bool {
	for _, volume := range pod.Spec.Volumes {
		if volume.PersistentVolumeClaim == nil || volume.PersistentVolumeClaim.ClaimName != claim {
			continue
		}
		for i := range pod.Spec.Containers {
			if container := &pod.Spec.Containers[i]; mounts(container, volume.Name) && started(pod, container.Name) {
				return true
			}
		}
	}
	return false
}

// Claims names those that a pod Uses.
func Claims(pod *corev1.Pod) []string {
	var claims []string
	for _, volume := range pod.Spec.Volumes {
		if source := volume.PersistentVolumeClaim; source != nil && Uses(pod, source.ClaimName) {
			claims = append(claims, source.ClaimName)
		}
	}
	return claims
}

func mounts(container *corev1.Container, volume string) bool {
	return slices.ContainsFunc(container.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume }) ||
		slices.ContainsFunc(container.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == volume })
}

func started(pod *corev1.Pod, container string) bool {
	return slices.ContainsFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == container && (s.State.Running != nil || ran(s.State.Terminated) || ran(s.LastTerminationState.Terminated) || s.RestartCount > 0)
	})
}

// ran is false for the end that a kubelet makes up for a container that it never started.
func ran(end *corev1.ContainerStateTerminated) bool {
	return end != nil && end.Reason != "ContainerStatusUnknown"
}

// Bound reports whether a claim and a volume name each other. Anybody may write
// a claim that names a volume, and must not get a label on it that way.
func Bound(claim *corev1.PersistentVolumeClaim, volume *corev1.PersistentVolume) bool {
	ref := volume.Spec.ClaimRef
	return claim.Spec.VolumeName == volume.Name && ref != nil &&
		ref.Namespace == claim.Namespace && ref.Name == claim.Name && (ref.UID == "" || ref.UID == claim.UID)
}
