package adopt

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestPlanLeaders(t *testing.T) {
	gated := func(finalizers ...string) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Finalizers: finalizers}}
		podspec.AddGate(&pod.Spec)
		return pod
	}
	held := func(finalizers ...string) *corev1.Pod {
		pod := gated(append(finalizers, podspec.FinalizerHeld)...)
		pod.DeletionTimestamp = &metav1.Time{}
		return pod
	}
	paused := func(pod *corev1.Pod) *corev1.Pod {
		pod.Annotations = map[string]string{kube.AnnotationPaused: "true"}
		return pod
	}
	tests := map[string]struct {
		leader, worker                 *corev1.Pod
		admitted, unannounced, noQuota bool
		hold, resume                   bool
	}{
		"a gang that waits is held":                   {leader: gated(), worker: gated(), hold: true},
		"once admission has been told":                {leader: gated(), unannounced: true},
		"unless a pod of it runs":                     {leader: gated(), worker: &corev1.Pod{}},
		"or its leader is paused":                     {leader: paused(gated()), worker: gated()},
		"or a worker that would go with it":           {leader: gated(), worker: paused(gated())},
		"or it is admitted":                           {leader: gated(), admitted: true},
		"or no quota limits its pods":                 {leader: gated(), noQuota: true},
		"a gang without a leader has nothing to hold": {},
		"a hold that was interrupted is finished":     {leader: gated(podspec.FinalizerHeld), hold: true},
		"or undone, if the leader has been released":  {leader: &corev1.Pod{ObjectMeta: gated(podspec.FinalizerHeld).ObjectMeta}, resume: true},
		"a held gang needs no write":                  {leader: held()},
		"nor while its workers are being deleted":     {leader: held(metav1.FinalizerDeleteDependents), worker: gated()},
		"but a worker that came later must go too":    {leader: held(), worker: gated(), hold: true},
		"it is resumed when it is admitted":           {leader: held(), admitted: true, resume: true},
		"and when the quota is deleted":               {leader: held(), noQuota: true, resume: true},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			stored := &gangapi.PodGang{}
			stored.Status.Conditions = []metav1.Condition{{Type: gangapi.ConditionScheduled, Status: metav1.ConditionFalse, Reason: string(gangapi.ReasonWaitingForQuota)}}
			if tc.admitted {
				stored.Status.Conditions[0].Reason, stored.Status.AdmittedReplicas = string(gangapi.ReasonPodsMissing), map[string]int32{"leader": 1}
			}
			if !tc.unannounced {
				stored.Annotations = map[string]string{gangapi.AnnotationHeld: "true"}
			}
			var pods, members []*corev1.Pod
			for _, pod := range []*corev1.Pod{tc.leader, tc.worker} {
				if pod == nil {
					continue
				}
				if pods = append(pods, pod); pod.DeletionTimestamp == nil {
					members = append(members, pod)
				}
			}
			// The first gang runs, which must not keep the second from being held.
			w := workload.Workload{
				CreatedOnAdmission: !tc.noQuota, Stored: map[string]*gangapi.PodGang{"runs": {}, "waits": stored},
				Gangs: []workload.Gang{{Name: "runs", PodSets: []workload.PodSet{{Pods: []*corev1.Pod{{}}}}}, {Name: "waits", PodSets: []workload.PodSet{{Pods: members}}}},
			}
			hold, resume := planLeaders(w, adapter.Job{Gangs: []adapter.Gang{{Leader: &corev1.Pod{}}, {Leader: tc.leader}}}, pods)
			if (len(hold) == 1) != tc.hold || (len(resume) == 1) != tc.resume {
				t.Errorf("it holds %d and resumes %d leaders, want %t and %t", len(hold), len(resume), tc.hold, tc.resume)
			}
		})
	}
}

func TestWantsLeader(t *testing.T) {
	controlledBy := func(uid types.UID) []metav1.OwnerReference {
		return []metav1.OwnerReference{{UID: uid, Controller: new(true)}}
	}
	type objects struct {
		job *metav1.PartialObjectMetadata
		set *appsv1.StatefulSet
	}
	tests := map[string]struct {
		change func(objects)
		want   bool
	}{
		"within the replicas":                {func(objects) {}, true},
		"not after a scale-down or a surge":  {func(o objects) { o.set.Spec.Replicas = new(int32(2)) }, false},
		"nor once the job has gone":          {func(o objects) { o.job.UID = "" }, false},
		"nor while it is being deleted":      {func(o objects) { o.job.DeletionTimestamp = &metav1.Time{} }, false},
		"nor while its StatefulSet is":       {func(o objects) { o.set.DeletionTimestamp = &metav1.Time{} }, false},
		"nor if the StatefulSet is a second": {func(o objects) { o.set.UID = "second" }, false},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			job := &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: "job"}}
			set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{UID: "set", OwnerReferences: controlledBy("job")}, Spec: appsv1.StatefulSetSpec{Replicas: new(int32(3))}}
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{appsv1.PodIndexLabel: "2"}, OwnerReferences: controlledBy("set")}}
			tc.change(objects{job, set})
			if got := wantsLeader(job, set, pod); got != tc.want {
				t.Errorf("got %t, want %t", got, tc.want)
			}
		})
	}
}
