package podspec

import (
	"cmp"
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// What KAI and Volcano take from a job or its pods when they make the group object themselves.
const (
	// KeyKAIPreemptibility is a label of the job or a role. A gang has it as an annotation.
	KeyKAIPreemptibility = "kai.scheduler/preemptibility"
	// These are annotations of the job.
	AnnotationKAITopology       = "kai.scheduler/topology"
	AnnotationKAIRequiredLevel  = "kai.scheduler/topology-required-placement"
	AnnotationKAIPreferredLevel = "kai.scheduler/topology-preferred-placement"
	// These are annotations of the job or a role.
	AnnotationKAISegmentLevel     = "kai.scheduler/segment-topology-required-placement"
	AnnotationVolcanoTopologyMode = "volcano.sh/network-topology-mode"
	AnnotationVolcanoHighestTier  = "volcano.sh/network-topology-highest-tier"

	labelKAIPriority      = "priorityClassName"
	keyVolcanoPreemptable = "volcano.sh/preemptable"
)

// priorityClass goes by the first role that has one, as those schedulers go by the first pod that they see.
func priorityClass(backend Backend, job metav1.Object, roles []Role) (name string) {
	if backend == KAI {
		name = firstLabel(labelKAIPriority, job, roles)
	}
	for _, role := range roles {
		name = cmp.Or(name, role.PriorityClassName)
	}
	return name
}

// liftSettings returns them as annotations for the gangs.
func liftSettings(backend Backend, job metav1.Object, roles []Role) map[string]string {
	settings := map[string]string{}
	if backend == KAI {
		settings[KeyKAIPreemptibility] = firstLabel(KeyKAIPreemptibility, job, roles)
		settings[AnnotationKAISegmentLevel] = firstAnnotation(AnnotationKAISegmentLevel, job, roles)
	} else {
		settings[keyVolcanoPreemptable] = cmp.Or(firstAnnotation(keyVolcanoPreemptable, job, roles), firstLabel(keyVolcanoPreemptable, job, roles))
		settings[AnnotationVolcanoTopologyMode] = firstAnnotation(AnnotationVolcanoTopologyMode, job, roles)
		settings[AnnotationVolcanoHighestTier] = firstAnnotation(AnnotationVolcanoHighestTier, job, roles)
	}
	maps.DeleteFunc(settings, func(_, value string) bool { return value == "" })
	return settings
}

func firstLabel(key string, job metav1.Object, roles []Role) string {
	value := job.GetLabels()[key]
	for _, role := range roles {
		value = cmp.Or(value, role.Labels[key])
	}
	return value
}

func firstAnnotation(key string, job metav1.Object, roles []Role) string {
	value := job.GetAnnotations()[key]
	for _, role := range roles {
		value = cmp.Or(value, role.Annotations[key])
	}
	return value
}

// AnnotationConsumesRequest names the ProvisioningRequest that somebody has made for a pod, as Kueue does. A gang has that of its roles.
const AnnotationConsumesRequest = "autoscaling.x-k8s.io/consume-provisioning-request"

// ConsumedRequest reads that annotation, or its predecessor.
func ConsumedRequest(annotations map[string]string) string {
	return cmp.Or(annotations[AnnotationConsumesRequest], annotations["cluster-autoscaler.kubernetes.io/consume-provisioning-request"])
}

// liftBooking tells the gangs of such a request, since under a quota they have no pods to tell of it.
func liftBooking(roles []Role) map[string]string {
	for _, role := range roles {
		if request := ConsumedRequest(role.Annotations); request != "" {
			return map[string]string{AnnotationConsumesRequest: request}
		}
	}
	return nil
}
