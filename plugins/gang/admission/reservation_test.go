package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	passes   = "Released +0@n0"
	keptBack = "WaitingForCapacity"
)

func TestReservationComesAndGoes(t *testing.T) {
	tests := map[string]struct {
		waited, recheck time.Duration
		want            string
	}{
		"not at first":        {ReserveAfter - time.Second, time.Second, passes},
		"after a while":       {ReserveAfter, ReserveFor, keptBack},
		"until it expires":    {ReserveAfter + ReserveFor - time.Second, time.Second, keptBack},
		"then others pass":    {ReserveAfter + ReserveFor, ReserveAfter, passes},
		"and it begins again": {2*ReserveAfter + ReserveFor, ReserveFor, keptBack},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			w.nonGang("n0", 4, corev1.RestartPolicyNever)
			w.gang("large", 1, 1, 8).waited(tc.waited)
			w.gang("small", 1, 1, 4)
			decisions := w.plan()
			expect(t, outcomes{"large": "WaitingForCapacity", "small": tc.want}, summarise(decisions))
			expect(t, tc.recheck, decisions[0].Recheck.Sub(w.Now))
		})
	}
}

func TestReservationIsOnlyForFiniteWork(t *testing.T) {
	tests := map[string]struct {
		occupant func(*corev1.Pod)
		want     string
	}{
		"a service":                     {func(*corev1.Pod) {}, passes},
		"a pod restarted on failure":    {func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyOnFailure }, keptBack},
		"a service with a deadline":     {func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = ptr.To[int64](60) }, keptBack},
		"a service that is being ended": {func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }, keptBack},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			tc.occupant(w.nonGang("n0", 4, corev1.RestartPolicyAlways))
			w.gang("large", 1, 1, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 4)
			expect(t, tc.want, summarise(w.plan())["small"])
		})
	}
}

func TestReservationReach(t *testing.T) {
	checkScenes(t, map[string]scene{
		"a gang that can never fit holds nothing": {[]int{8}, func(w *world) {
			w.gang("large", 2, 2, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 4)
		}, outcomes{"large": "NeverFits", "small": passes}},
		"nodes that the gang would not use stay open": {[]int{8, 4}, func(w *world) {
			w.nonGang("n0", 4, corev1.RestartPolicyNever)
			w.gang("large", 1, 1, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 4)
		}, outcomes{"large": keptBack, "small": "Released +0@n1"}},
		"a higher priority passes a hold": {[]int{8}, func(w *world) {
			w.nonGang("n0", 4, corev1.RestartPolicyNever)
			w.gang("large", 1, 1, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 4).urgent()
		}, outcomes{"large": keptBack, "small": passes}},
		"also a replacement's": {[]int{8, 8}, func(w *world) {
			w.nonGang("n1", 4, corev1.RestartPolicyNever)
			w.gang("large", 2, 2, 8).waited(ReserveAfter).bound(0, "n0", ReserveAfter).wasWhole()
			w.gang("small", 1, 1, 4).urgent()
		}, outcomes{"large": keptBack, "small": "Released +0@n1"}},
		"a replacement does not wait for its own peers to end": {[]int{8, 8}, func(w *world) {
			w.nonGang("n1", 4, corev1.RestartPolicyNever)
			w.gang("large", 2, 2, 8).finite().waited(ReserveAfter).bound(0, "n0", ReserveAfter).wasWhole()
			w.gang("small", 1, 1, 4)
		}, outcomes{"large": keptBack, "small": keptBack}},
		"the wait counts from the loss of the minimum": {[]int{8}, func(w *world) {
			w.nonGang("n0", 4, corev1.RestartPolicyNever)
			w.gang("large", 1, 1, 8).waited(ReserveAfter).Status.Conditions = []metav1.Condition{
				{Type: api.ConditionScheduled, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(w.Now)},
			}
			w.gang("small", 1, 1, 4)
		}, outcomes{"large": keptBack, "small": passes}},
	})
}
