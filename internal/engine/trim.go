package engine

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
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
		trimVolume(obj)
	case *corev1.PersistentVolumeClaim:
		obj.Annotations = nil
		obj.Spec = corev1.PersistentVolumeClaimSpec{VolumeName: obj.Spec.VolumeName}
	case *resourcev1.ResourceSlice:
		trimSlice(obj)
	case *resourcev1.ResourceClaim:
		obj.Status.Devices = nil
		if obj.Status.Allocation != nil {
			obj.Status.Allocation.Devices.Config = nil
		}
	}
	return event, nil
}

func foreignAnnotation(key, _ string) bool { return !strings.HasPrefix(key, "grove.io/") }

func trimVolume(volume *corev1.PersistentVolume) {
	if maps.DeleteFunc(volume.Annotations, foreignAnnotation); len(volume.Annotations) == 0 {
		volume.Annotations = nil
	}
	csi := volume.Spec.CSI
	volume.Spec = corev1.PersistentVolumeSpec{NodeAffinity: volume.Spec.NodeAffinity, ClaimRef: volume.Spec.ClaimRef}
	if csi != nil {
		volume.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: csi.Driver, VolumeHandle: csi.VolumeHandle}
	}
}

// trimSlice keeps of a device's description only the texts, by which classes select it.
func trimSlice(slice *resourcev1.ResourceSlice) {
	slice.Spec.SharedCounters = nil
	for i := range slice.Spec.Devices {
		device := &slice.Spec.Devices[i]
		texts := map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{}
		for name, attribute := range device.Attributes {
			if attribute.StringValue != nil {
				texts[name] = attribute
			}
		}
		device.Attributes, device.Capacity = texts, nil
	}
}

func trimPod(pod *corev1.Pod) {
	maps.DeleteFunc(pod.Annotations, foreignAnnotation)
	claimed := func(name string) bool {
		return slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name && v.PersistentVolumeClaim != nil })
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{
				Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy,
				Ports:         keep(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }),
				VolumeMounts:  keep(c.VolumeMounts, func(m corev1.VolumeMount) bool { return claimed(m.Name) }),
				VolumeDevices: keep(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return claimed(d.Name) }),
			}
		}
	}
	pod.Spec.Volumes = keep(pod.Spec.Volumes, func(v corev1.Volume) bool {
		return v.PersistentVolumeClaim != nil || v.Ephemeral != nil || v.Secret != nil
	})
	pod.Spec.EphemeralContainers, pod.Spec.SecurityContext, pod.Spec.ImagePullSecrets = nil, nil, nil
	if pod.Spec.NodeName != "" {
		pod.Spec.Tolerations, pod.Spec.NodeSelector = nil, nil
		if pod.Spec.Affinity != nil {
			pod.Spec.Affinity.NodeAffinity = nil
		}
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
