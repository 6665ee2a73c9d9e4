package admission

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestWhatTakesRoom(t *testing.T) {
	const taken, free, never = "WaitingForCapacity", "Released +0@n0", "NeverFits"
	other := func(w *world) *corev1.Pod { return w.nonGang("n0", 1, corev1.RestartPolicyAlways) }
	tests := map[string]struct {
		build func(*world)
		want  string
	}{
		"a bound pod":       {func(w *world) { other(w) }, taken},
		"a terminating pod": {func(w *world) { other(w).DeletionTimestamp = &metav1.Time{Time: w.Now} }, taken},
		"no finished pod":   {func(w *world) { other(w).Status.Phase = corev1.PodSucceeded }, free},
		"a nominated pod":   {func(w *world) { w.nonGang("", 1, "").Status.NominatedNodeName = "n0" }, taken},
		"a cordon, for now": {func(w *world) { w.Nodes[0].Spec.Unschedulable = true }, taken},
		"a DaemonSet's pod, for good": {func(w *world) {
			other(w).OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: ptr.To(true)}}
		}, never},
		"a promise read from a pod": {func(w *world) { w.gang("a", 1, 1, 1).released(0, "n0", time.Second) }, taken},
		"a paused gang's promise":   {func(w *world) { pause(&w.gang("a", 1, 1, 1).released(0, "n0", time.Hour).ObjectMeta) }, taken},
		"no promise on a pod of no gang": {func(w *world) {
			w.gang("a", 1, 1, 1).released(0, "n0", 0).Spec.PodGroups = nil
		}, free},
		"no promise of a pod that was bound elsewhere": {func(w *world) {
			bind(w.gang("a", 1, 1, 1).released(0, "n0", 0).pods[0], "elsewhere", w.Now)
		}, free},
		"a pinned pod that is only about to be deleted": {func(w *world) { w.gang("a", 1, 1, 1).released(0, "n0", time.Hour) }, taken},
		"a late pod that we may not delete":             {func(w *world) { w.gang("a", 1, 1, 1).released(0, "n0", time.Hour).unwritable() }, taken},
		"a pod left by an interrupted rollback":         {func(w *world) { w.gang("a", 1, 1, 1).released(0, "n0", 0).Status.Requeuing = true }, taken},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			tc.build(w)
			w.gang("probe", 1, 1, 8)
			expect(t, tc.want, summarise(w.plan())["probe"])
		})
	}
}

func TestLikeGangsAreEachToldOfTheirOwnPods(t *testing.T) {
	for name, gpus := range map[string]int{"waiting for capacity": 8, "never fitting": 9} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			w.Nodes[0].Spec.Unschedulable = true
			w.gang("first", 1, 1, gpus)
			w.gang("second", 1, 1, gpus)
			for _, d := range w.plan() {
				if want := "pod " + d.Gang.Name + "-0"; !strings.Contains(d.Wait.Message, want) {
					t.Errorf("got %q, want it to name %q", d.Wait.Message, want)
				}
			}
		})
	}
}

func TestAGangKeptOutByItsLabelsDoesNotKeepOutItsLike(t *testing.T) {
	w := newWorld(8)
	w.Nodes[0].Labels = map[string]string{corev1.LabelHostname: "n0"}
	w.nonGang("n0", 1, corev1.RestartPolicyAlways).Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"noisy": "yes"}},
		}},
	}}
	w.gang("a", 1, 1, 1).pods[0].Labels = map[string]string{"noisy": "yes"}
	w.gang("b", 1, 1, 1)
	expect(t, outcomes{"a": "WaitingForCapacity", "b": "Released +0@n0"}, summarise(w.plan()))
}
