package storage

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// keepMounts keeps in the cache which claims a pod's containers use.
func keepMounts(original, cached client.Object) {
	from, _ := original.(*corev1.Pod)
	to, _ := cached.(*corev1.Pod)
	claimed := func(name string) bool {
		return slices.ContainsFunc(from.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == name && v.PersistentVolumeClaim != nil })
	}
	restore := func(from, to []corev1.Container) {
		for i, c := range from {
			to[i].VolumeMounts = kube.Filter(c.VolumeMounts, func(m corev1.VolumeMount) bool { return claimed(m.Name) })
			to[i].VolumeDevices = kube.Filter(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return claimed(d.Name) })
		}
	}
	restore(from.Spec.InitContainers, to.Spec.InitContainers)
	restore(from.Spec.Containers, to.Spec.Containers)
}
