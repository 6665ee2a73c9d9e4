package admission

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestMembersAndObstacles(t *testing.T) {
	otherGate := func(pod *corev1.Pod) {
		pod.Spec.SchedulingGates = append(pod.Spec.SchedulingGates, corev1.PodSchedulingGate{Name: "example.com/approval"})
	}
	pack := func(c api.PackConstraint) *api.TopologyConstraint { return &api.TopologyConstraint{PackConstraint: &c} }
	tests := map[string]struct {
		// build is given a gang of two, both needed, that fits.
		build func(*job)
		want  outcomes
	}{
		"a pod has yet to be created": {func(j *job) { j.world.remove(j.pods[1]) }, outcomes{"a": "PodsMissing"}},
		"a pod is being deleted":      {func(j *job) { j.pods[1].DeletionTimestamp = &metav1.Time{} }, outcomes{"a": "PodsMissing"}},
		"a pod of another namespace is no member": {func(j *job) {
			j.pods[1].Namespace, j.Spec.PodGroups[0].PodReferences[1].Namespace = "other", "other"
		}, outcomes{"a": "PodsMissing"}},
		"a pod named twice counts once": {func(j *job) { j.Spec.PodGroups[0].PodReferences[1].Name = "a-0" }, outcomes{"a": "PodsMissing"}},
		"a pod belongs to the older of two gangs": {func(j *job) {
			j.world.gang("b", 0, 0, 0).Spec = j.Spec
		}, outcomes{"a": "Released +0@n0 +1@n0", "b": "PodsMissing"}},
		"the minimum takes the lowest hostnames": {func(j *job) {
			j.Spec.PodGroups[0].MinReplicas = 1
			j.pods[0].Spec.Hostname, j.pods[1].Spec.Hostname = "worker-10", "worker-2"
			j.world.nonGang("n0", 4, corev1.RestartPolicyAlways)
		}, outcomes{"a": "Released +1@n0"}},
		"another gate holds the minimum": {func(j *job) { otherGate(j.pods[1]) }, outcomes{"a": "OtherGates"}},
		"another gate on an extra holds only that": {func(j *job) {
			j.Spec.PodGroups[0].MinReplicas = 1
			otherGate(j.pods[0])
		}, outcomes{"a": "Released +1@n0"}},
		"a paused pod holds the minimum": {func(j *job) { pause(&j.pods[1].ObjectMeta) }, outcomes{"a": "OtherGates"}},
		"a paused gang is left alone, and takes no room": {func(j *job) {
			pause(&j.ObjectMeta)
			j.world.gang("b", 1, 1, 8)
		}, outcomes{"b": "Released +0@n0"}},
		"a gang being deleted is left alone": {func(j *job) { j.DeletionTimestamp = &metav1.Time{} }, outcomes{}},
		"a blocked gang stays gated":         {func(j *job) { j.annotated(api.AnnotationBlocked, "no such queue") }, outcomes{"a": "Misconfigured"}},
		"a required pack is never dropped": {func(j *job) {
			j.Spec.PodGroups[0].TopologyConstraint = pack(api.PackConstraint{Required: "rack"})
		}, outcomes{"a": "NeverFits"}},
		"a required pack is not dropped for admission that is off": {func(j *job) {
			j.annotated(api.AnnotationAdmission, api.AdmissionOff).Spec.PodGroups[0].TopologyConstraint = pack(api.PackConstraint{Required: "rack"})
		}, outcomes{"a": "Misconfigured"}},
		"nor for another scheduler": {func(j *job) {
			j.pods[0].Spec.SchedulerName, j.Spec.ReplicaTopologyConstraint = "other", pack(api.PackConstraint{Required: "rack"})
		}, outcomes{"a": "Misconfigured"}},
		"a back end answers for a required pack": {func(j *job) {
			j.handedToKAI().annotated(api.AnnotationBackendReady, "true").Spec.TopologyConstraint = pack(api.PackConstraint{Required: "rack"})
		}, outcomes{"a": "OtherScheduler +0 +1"}},
		"a back end must be ready": {func(j *job) { j.handedToKAI() }, outcomes{"a": "WaitingForTurn"}},
		"a back end has a problem": {func(j *job) { j.handedToKAI().annotated(api.AnnotationBackendProblem, "no CRD") }, outcomes{"a": "Misconfigured"}},
		"a preferred pack is no obstacle": {func(j *job) {
			j.Spec.TopologyConstraint = pack(api.PackConstraint{Preferred: "rack"})
		}, outcomes{"a": "Released +0@n0 +1@n0"}},
		"a negative minimum is none": {func(j *job) { j.Spec.PodGroups[0].MinReplicas = -1 }, outcomes{"a": "Released +0@n0 +1@n0"}},
		"a gang of nobody is placed": {func(j *job) { j.Spec.PodGroups = nil }, outcomes{"a": "Placed"}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			tc.build(w.gang("a", 2, 2, 4))
			expect(t, tc.want, summarise(w.plan()))
		})
	}
}
