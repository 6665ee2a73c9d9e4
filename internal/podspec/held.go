package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// FinalizerHeld keeps a gated pod after its deletion. Its StatefulSet then cannot create it again, and it uses no ResourceQuota.
const FinalizerHeld = "grove.io/held"

// Held reports whether all that is left of a pod is its name, which FinalizerHeld keeps taken.
func Held(pod *corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && pod.Spec.NodeName == "" && slices.Contains(pod.Finalizers, FinalizerHeld)
}
