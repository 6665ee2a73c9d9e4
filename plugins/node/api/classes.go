package api

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// The labels by which a pod chooses its classes.
const (
	LabelQoS      = "koordinator.sh/qosClass"
	LabelPriority = "koordinator.sh/priority-class"
)

// QoS is a class of service: LSE, LSR, LS, BE or SYSTEM.
type QoS string

// The classes, from latency-sensitive with exclusive CPUs down to best effort.
const (
	LSE       QoS = "LSE"
	LSR       QoS = "LSR"
	LS        QoS = "LS"
	BE        QoS = "BE"
	SystemQoS QoS = "SYSTEM"
)

// Priority is a band of priorities: koord-prod, koord-mid, koord-batch or koord-free.
type Priority string

// The bands.
const (
	Prod  Priority = "koord-prod"
	Mid   Priority = "koord-mid"
	Batch Priority = "koord-batch"
	Free  Priority = "koord-free"
)

// QoSOf goes by the pod's label, and else by its Kubernetes class.
func QoSOf(pod *corev1.Pod) QoS {
	if labelled := QoS(pod.Labels[LabelQoS]); slices.Contains([]QoS{LSE, LSR, LS, BE, SystemQoS}, labelled) {
		return labelled
	}
	switch KubernetesQoS(pod) {
	case corev1.PodQOSGuaranteed:
		return LSR
	case corev1.PodQOSBurstable:
		return LS
	default:
		return BE
	}
}

// PriorityOf goes by the pod's label, then by its priority, and else by its class of service.
func PriorityOf(pod *corev1.Pod) Priority {
	if labelled := Priority(pod.Labels[LabelPriority]); slices.Contains([]Priority{Prod, Mid, Batch, Free}, labelled) {
		return labelled
	}
	if pod.Spec.Priority != nil {
		switch *pod.Spec.Priority / 1000 {
		case 9:
			return Prod
		case 7:
			return Mid
		case 5:
			return Batch
		case 3:
			return Free
		}
	}
	if QoSOf(pod) == BE {
		return Batch
	}
	return Prod
}

// KubernetesQoS is the pod's status.qosClass, which is worked out where that is still empty.
func KubernetesQoS(pod *corev1.Pod) corev1.PodQOSClass {
	if pod.Status.QOSClass != "" {
		return pod.Status.QOSClass
	}
	var all []corev1.ResourceRequirements
	if own := pod.Spec.Resources; own != nil && len(own.Requests)+len(own.Limits) > 0 {
		all = append(all, *own)
	} else {
		for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			all = append(all, container.Resources)
		}
	}
	asks, guaranteed := false, true
	for _, resources := range all {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := resources.Requests[name], resources.Limits[name]
			asks = asks || !request.IsZero() || !limit.IsZero()
			guaranteed = guaranteed && !limit.IsZero() && request.Equal(limit)
		}
	}
	switch {
	case !asks:
		return corev1.PodQOSBestEffort
	case guaranteed:
		return corev1.PodQOSGuaranteed
	default:
		return corev1.PodQOSBurstable
	}
}
