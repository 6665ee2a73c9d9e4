package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// waiting is a gang as a job leaves it under a quota: described, and without pods.
func (w *world) waiting(name string, minimum, replicas, gpus int, priority int32) *job {
	return w.gang(name, minimum, replicas, gpus).priority(priority).described().without()
}

// running is a gang whose two pods, of 4 GPUs each, are on n0.
func (w *world) running(name string, minimum int) *job {
	const replicas = 2
	j := w.gang(name, minimum, replicas, 4).described()
	for i := range replicas {
		j.bound(i, "n0", time.Hour)
	}
	j.Status.PlacedReplicas = map[string]int32{"role0": replicas}
	return j.wasWhole()
}

func TestQuota(t *testing.T) {
	const quota, admitted = "WaitingForQuota", "PodsMissing ="
	// Each scene has a quota of 8 GPUs.
	scenes := map[string]scene{
		"the older of two gangs is admitted whole": {[]int{16}, func(w *world) {
			w.waiting("a", 3, 3, 2, 0)
			w.waiting("b", 3, 3, 2, 0)
		}, outcomes{"a": admitted + "3", "b": quota}},
		"priority goes before age": {[]int{16}, func(w *world) {
			w.waiting("a", 2, 2, 4, 0)
			w.waiting("b", 2, 2, 4, 1)
		}, outcomes{"a": quota, "b": admitted + "2"}},
		"a replacement goes before priority": {[]int{16}, func(w *world) {
			w.waiting("a", 1, 1, 4, 1)
			w.running("b", 2).without(1)
		}, outcomes{"a": quota, "b": admitted + "2"}},
		"so does the replacement of an extra": {[]int{16}, func(w *world) {
			w.waiting("a", 1, 1, 4, 1)
			w.running("b", 1).without(1)
		}, outcomes{"a": quota, "b": "Placed =2"}},
		"a running gang keeps the quota of a pod that has no node to go to": {[]int{4, 2}, func(w *world) {
			w.waiting("a", 1, 1, 2, 0)
			w.running("b", 2).without(1)
			w.Nodes = append(w.Nodes, newWorld(0, 0, 4).Nodes[2])
			w.Nodes[2].Spec.Unschedulable = true
		}, outcomes{"a": quota, "b": "WaitingForCapacity"}},
		"and of pods that terminate one by one": {[]int{16}, func(w *world) {
			w.waiting("a", 1, 1, 4, 0)
			b := w.running("b", 2).without(0)
			w.terminate(b.pods[1])
		}, outcomes{"a": quota, "b": "PodsMissing"}},
		"or that have ended and are not gone yet": {[]int{16}, func(w *world) {
			w.waiting("a", 1, 1, 4, 0)
			b := w.running("b", 2)
			w.terminate(b.pods[1])
			b.pods[1].Status.Phase = corev1.PodSucceeded
		}, outcomes{"a": quota, "b": "PodsMissing"}},
		"and of one that is stuck terminating": {[]int{16}, func(w *world) {
			w.waiting("a", 1, 1, 4, 0)
			b := w.running("b", 2)
			b.pods[1].DeletionTimestamp = ptr.To(kube.Stamp(w.Now.Add(-time.Hour)))
		}, outcomes{"a": quota, "b": "PodsMissing"}},
		"but not of one that no gang waits for": {[]int{16}, func(w *world) {
			w.waiting("a", 2, 2, 4, 0)
			w.service("n0", 4).DeletionTimestamp = ptr.To(kube.Stamp(w.Now.Add(-time.Hour)))
		}, outcomes{"a": admitted + "2"}},
		"a replacement that its own job leaves no quota for takes nothing": {[]int{16}, func(w *world) {
			w.waiting("a", 1, 1, 4, 0)
			w.running("b", 2).without(1).Spec.PodTemplates[0].Spec.Containers[0].Resources.Requests[gpu] = quantity(7)
		}, outcomes{"a": admitted + "1", "b": "OverQuota"}},
		"nor does such a replacement of an extra": {[]int{16}, func(w *world) {
			w.waiting("a", 1, 1, 4, 0)
			w.running("b", 1).without(1).Spec.PodTemplates[0].Spec.Containers[0].Resources.Requests[gpu] = quantity(7)
		}, outcomes{"a": admitted + "1", "b": "OverQuota"}},
		"a gang that can never fit takes nothing": {[]int{4, 4}, func(w *world) {
			w.waiting("a", 1, 1, 8, 1)
			w.waiting("b", 2, 2, 4, 0)
		}, outcomes{"a": "NeverFits", "b": admitted + "2"}},
		"nor does one above the quota": {[]int{16}, func(w *world) {
			w.waiting("a", 3, 3, 4, 1)
			w.waiting("b", 2, 2, 4, 0)
		}, outcomes{"a": "OverQuota", "b": admitted + "2"}},
		"gated pods that wait are withdrawn, and their quota goes to the next": {[]int{8, 4}, func(w *world) {
			w.Nodes[0].Spec.Unschedulable = true
			w.gang("a", 2, 2, 4).described()
			w.waiting("b", 1, 1, 4, 0)
		}, outcomes{"a": "WaitingForCapacity <0 <1", "b": admitted + "1"}},
		"pods that have been created are released": {[]int{8}, func(w *world) {
			w.gang("a", 2, 2, 4).described()
		}, outcomes{"a": "Released +0@n0 +1@n0"}},
		"a minimum that is being created keeps its place": {[]int{16}, func(w *world) {
			w.gang("a", 2, 2, 4).described().without(1)
			w.waiting("b", 1, 1, 4, 0)
		}, outcomes{"a": admitted + "2", "b": quota}},
		"as many extras as there is quota for": {[]int{16}, func(w *world) { w.waiting("a", 1, 9, 2, 0) }, outcomes{"a": admitted + "4"}},
		"or nodes":                             {[]int{6}, func(w *world) { w.waiting("a", 1, 9, 2, 0) }, outcomes{"a": admitted + "3"}},
		"a gang that would preempt gets its pods first": {[]int{8}, func(w *world) {
			w.service("n0", 8).Namespace = "other"
			w.waiting("a", 1, 1, 8, 1)
		}, outcomes{"a": admitted + "1"}},
		"another scheduler's gang needs quota, and no node": {nil, func(w *world) {
			w.waiting("a", 1, 1, 8, 0).handedToKAI().annotated(api.AnnotationBackendReady, "kai")
			w.waiting("b", 1, 1, 8, 0).handedToKAI().annotated(api.AnnotationBackendReady, "kai")
		}, outcomes{"a": admitted + "1", "b": quota}},
		"pods behind somebody else's gate stay, and count": {[]int{16}, func(w *world) {
			pause(&w.gang("a", 2, 2, 4).described().pods[0].ObjectMeta)
			w.waiting("b", 1, 1, 4, 0)
		}, outcomes{"a": "OtherGates", "b": quota}},
		"a lower priority leaves fresh quota for a moment": {[]int{16}, func(w *world) {
			w.service("n0", 4)
			w.waiting("a", 1, 1, 4, 0)
			w.waiting("b", 2, 2, 4, 1)
		}, outcomes{"a": "WaitingForTurn", "b": quota}},
		"quota is reserved after a long wait": {[]int{16}, func(w *world) {
			w.nonGang("n0", 4, corev1.RestartPolicyNever)
			w.waiting("a", 2, 2, 4, 0).waited(ReserveAfter)
			w.waiting("b", 1, 1, 4, 0)
		}, outcomes{"a": quota, "b": quota}},
	}
	for name, s := range scenes {
		scenes[name] = scene{s.nodes, func(w *world) { w.limitTo(8); s.build(w) }, s.want}
	}
	checkScenes(t, scenes)
}

func TestPodsThatNeverComeHoldNothingForLong(t *testing.T) {
	tests := map[string]struct {
		build         func(*world) *job
		during, after outcomes
	}{
		"admitted ones": {func(w *world) *job {
			w.limitTo(8)
			defer w.waiting("b", 2, 2, 4, 0)
			return w.waiting("a", 2, 2, 4, 1)
		}, outcomes{"a": "PodsMissing =2", "b": "WaitingForQuota"}, outcomes{"a": "PodsMissing =2", "b": "PodsMissing =2"}},
		"a replacement": {func(w *world) *job {
			defer w.gang("b", 1, 1, 4)
			return w.running("a", 2).without(1)
		}, outcomes{"a": "PodsMissing", "b": "WaitingForCapacity"}, outcomes{"a": "PodsMissing", "b": "Released +0@n0"}},
		"the successor of a pod that has failed": {func(w *world) *job {
			defer w.gang("b", 1, 1, 4)
			a := w.running("a", 2)
			a.pods[1].Status.Phase = corev1.PodFailed
			return a
		}, outcomes{"a": "Placed", "b": "WaitingForCapacity"}, outcomes{"a": "Placed", "b": "Released +0@n0"}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			a := tc.build(w)
			a.Status = w.plan()[0].Status
			w.Now = w.Now.Add(BindTimeout - time.Second)
			expect(t, tc.during, summarise(w.plan()))
			w.Now = w.Now.Add(time.Second)
			expect(t, tc.after, summarise(w.plan()))
		})
	}
}

func TestPodsThatAskForMoreThanTheirTemplateAreNotMadeAgainAtOnce(t *testing.T) {
	w := newWorld(4, 8)
	w.limitTo(8)
	w.Nodes[1].Spec.Unschedulable = true
	a := w.gang("a", 1, 1, 4).described()
	a.pods[0].Spec.Containers[0].Resources.Requests[gpu] = quantity(8)
	decisions := w.plan()
	expect(t, outcomes{"a": "WaitingForCapacity <0"}, summarise(decisions))
	a.without().Status = decisions[0].Status
	expect(t, outcomes{"a": "WaitingForCapacity"}, summarise(w.plan()))
	w.Now = w.Now.Add(BindTimeout)
	expect(t, outcomes{"a": "PodsMissing =1"}, summarise(w.plan()))
}

// The job may be creating the pods already, and two minimums at once would each get part of the quota.
func TestAnAdmissionIsNotTakenBackForANewcomer(t *testing.T) {
	for _, stored := range []bool{true, false} {
		w := newWorld(16)
		w.limitTo(8)
		first := w.waiting("first", 2, 2, 4, 0)
		m := w.load()
		admission := m.Plan(w.Now)[0]
		if m.Assume(admission, w.Now); stored {
			written := first.DeepCopy()
			written.Status = admission.Status
			m.Set(written)
			m.Forget(written)
		}
		m.Set(w.waiting("urgent", 2, 2, 4, 1).PodGang)
		if got := summarise(m.Plan(w.Now))["urgent"]; got != "WaitingForQuota" {
			t.Errorf("with the status stored %v, the newcomer is %q", stored, got)
		}
	}
}

func TestAGangThatRestartsLargerQueuesAsANewOne(t *testing.T) {
	for gpus, want := range map[int]outcomes{
		2: {"grown": "PodsMissing =2", "urgent": "WaitingForQuota"},
		3: {"grown": "WaitingForQuota", "urgent": "PodsMissing =1"},
	} {
		w := newWorld(16)
		w.limitTo(8)
		j := w.gang("grown", 2, 2, 2).described().bound(0, "n0", time.Hour).bound(1, "n0", time.Hour)
		w.waiting("urgent", 1, 1, 6, 1)
		j.Status = w.plan()[0].Status
		j.without().Spec.PodTemplates[0].Spec.Containers[0].Resources.Requests[gpu] = quantity(gpus)
		expect(t, want, summarise(w.plan()))
	}
}
