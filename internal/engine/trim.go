package engine

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// trim drops what no controller reads before an object enters the cache. Every
// pod and node of the cluster is there, so these fields decide the agent's size.
// A trimmed object may be patched, but never sent back whole.
func trim(event any) (any, error) {
	if obj, ok := event.(metav1.Object); ok {
		obj.SetManagedFields(nil)
	}
	switch obj := event.(type) {
	case *corev1.Pod:
		trimPod(obj)
	case *corev1.Node:
		obj.Annotations = nil
		obj.Status = corev1.NodeStatus{Allocatable: obj.Status.Allocatable}
	case *corev1.PersistentVolume:
		obj.Annotations = nil
		obj.Spec = corev1.PersistentVolumeSpec{NodeAffinity: obj.Spec.NodeAffinity}
	case *corev1.PersistentVolumeClaim:
		obj.Annotations = nil
		obj.Spec = corev1.PersistentVolumeClaimSpec{VolumeName: obj.Spec.VolumeName}
	}
	return event, nil
}

func trimPod(pod *corev1.Pod) {
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, "grove.io/") })
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{
				Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy,
				Ports: keep(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }),
			}
		}
	}
	pod.Spec.Volumes = keep(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil || v.Ephemeral != nil || v.Secret != nil
	})
	pod.Spec.EphemeralContainers, pod.Spec.SecurityContext, pod.Spec.ImagePullSecrets = nil, nil, nil
	if pod.Spec.NodeName != "" {
		pod.Spec.Tolerations, pod.Spec.NodeSelector = nil, nil
	}

	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			s := &statuses[i]
			s.Image, s.ImageID, s.ContainerID, s.VolumeMounts, s.User = "", "", "", nil, nil
		}
	}
	pod.Status.Conditions = keep(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodScheduled || c.Type == corev1.PodReady || c.Type == corev1.PodResizePending || c.Type == corev1.DisruptionTarget
	})
	pod.Status.EphemeralContainerStatuses, pod.Status.PodIPs, pod.Status.HostIPs = nil, nil, nil
}

// keep filters into a new slice, so that the old one's memory is freed.
func keep[T any](items []T, wanted func(T) bool) []T {
	items = slices.DeleteFunc(items, func(item T) bool { return !wanted(item) })
	return append([]T(nil), items...)
}
