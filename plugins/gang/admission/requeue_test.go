package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
)

// stalled adds a finite gang of whole nodes that has been on too few of them for a minute.
func (w *world) stalled(name string, size int, nodes ...string) *job {
	j := w.gang(name, size, size, 8).finite().described().waited(RequeueAfter).wasWhole()
	for i, node := range nodes {
		j.bound(i, node, time.Hour)
	}
	return j
}

func TestAStalledGangGivesUpItsNodes(t *testing.T) {
	const waits = "WaitingForCapacity"
	checkScenes(t, map[string]scene{
		"to one that is stalled too, and earlier in the queue": {[]int{8, 8}, func(w *world) {
			w.stalled("a", 2, "n0")
			w.stalled("b", 2, "n1")
		}, outcomes{"a": waits, "b": "Requeued -0"}},
		"together with as few others as it takes": {[]int{8, 8, 8, 8}, func(w *world) {
			for i, name := range []string{"a", "b", "c", "d"} {
				w.stalled(name, 3, w.Nodes[i].Name)
			}
		}, outcomes{"a": waits, "b": waits, "c": "Requeued -0", "d": "Requeued -0"}},
		"to a new gang": {[]int{8, 8}, func(w *world) {
			w.service("n1", 1)
			w.stalled("a", 2, "n0")
			w.gang("b", 1, 1, 8)
		}, outcomes{"a": "Requeued -0", "b": waits}},
		"and its quota to a gang that waits for that": {[]int{8, 4, 8}, func(w *world) {
			w.limitTo(16)
			a := w.stalled("a", 2, "n0").without(1)
			a.Status.ExpectedSince = ptr.To(a.CreationTimestamp)
			w.Nodes[2].Spec.Unschedulable = true
			w.gang("b", 1, 1, 4).described().without()
		}, outcomes{"a": "Requeued -0", "b": "WaitingForQuota"}},
		"to move to another rack": {[]int{8, 8, 8, 8}, func(w *world) {
			w.racks("xxyy")
			w.Nodes[1].Spec.Unschedulable = true
			w.stalled("a", 2, "n0").packed()
		}, outcomes{"a": "Requeued -0"}},
		"also if its rack has become too small for good": {[]int{8, 8, 8}, func(w *world) {
			w.racks("xyy")
			w.stalled("a", 2, "n0").packed()
		}, outcomes{"a": "Requeued -0"}},
		"also while its job creates no replacement": {[]int{8}, func(w *world) {
			w.stalled("a", 2, "n0").without(1)
			w.gang("b", 1, 1, 8)
		}, outcomes{"a": "Requeued -0", "b": waits}},
		"not within the minute": {[]int{8, 8}, func(w *world) {
			w.stalled("a", 2, "n0").waited(RequeueAfter - time.Second)
			w.stalled("b", 2, "n1").waited(RequeueAfter - time.Second)
		}, outcomes{"a": waits, "b": waits}},
		"not if nobody could run": {[]int{8, 8}, func(w *world) {
			w.service("n1", 1)
			w.stalled("a", 2, "n0")
			w.gang("b", 2, 2, 8)
		}, outcomes{"a": waits, "b": waits}},
		"not if its replacement has a node": {[]int{8, 8}, func(w *world) {
			w.stalled("a", 2, "n0")
			w.gang("b", 1, 1, 8)
		}, outcomes{"a": "Released +1@n1", "b": waits}},
		"also if its job ends though a member would not": {[]int{8}, func(w *world) {
			a := w.stalled("a", 2, "n0").without(1)
			a.Spec.Finite, a.pods[0].Spec.RestartPolicy = true, corev1.RestartPolicyAlways
			w.gang("b", 1, 1, 8)
		}, outcomes{"a": "Requeued -0", "b": waits}},
		"not if it has only been scaled up": {[]int{8}, func(w *world) {
			w.stalled("a", 2, "n0").Status.PlacedRequests = corev1.ResourceList{corev1.ResourcePods: quantity(1)}
			w.gang("b", 1, 1, 1)
		}, outcomes{"a": waits, "b": waits}},
		"not for nodes that a gang ahead is about to get": {[]int{8, 8}, func(w *world) {
			w.stalled("a", 3, "n0")
			w.terminate(w.service("n1", 8))
			w.gang("one", 1, 1, 8)
			w.gang("two", 2, 2, 8)
		}, outcomes{"a": waits, "one": waits, "two": waits}},
		"not for a gang that a reservation would keep out": {[]int{8, 8, 8}, func(w *world) {
			w.nonGang("n2", 8, corev1.RestartPolicyNever)
			w.stalled("a", 4, "n0")
			w.gang("large", 3, 3, 8).waited(time.Hour)
			w.gang("small", 2, 2, 8)
		}, outcomes{"a": waits, "large": waits, "small": waits}},
		"not if it is a service with one finite member": {[]int{8, 8}, func(w *world) {
			w.stalled("a", 3, "n0", "n1").pods[0].Spec.RestartPolicy = corev1.RestartPolicyAlways
			w.gang("b", 1, 1, 8)
		}, outcomes{"a": waits, "b": waits}},
		"not if it is a service": {[]int{8, 8}, func(w *world) {
			w.service("n1", 1)
			w.stalled("a", 2, "n0").each(func(pod *corev1.Pod) { pod.Spec.RestartPolicy = corev1.RestartPolicyAlways })
			w.gang("b", 1, 1, 8)
		}, outcomes{"a": waits, "b": waits}},
	})
}

func TestARequeuedGangLetsTheOtherRunAndStaysAheadOfNewWork(t *testing.T) {
	w := newWorld(8, 8)
	blocker := w.nonGang("n1", 1, corev1.RestartPolicyNever)
	a := w.stalled("a", 2, "n0")
	b := w.gang("b", 1, 1, 8).finite()
	expect(t, outcomes{"a": "Requeued -0", "b": keptBack}, w.pass(0))

	*a.pods[0] = *a.pods[1].DeepCopy()
	a.pods[0].Name, a.pods[0].UID = "a-0", "successor"
	expect(t, outcomes{"a": keptBack, "b": passes}, w.pass(time.Second))
	expect(t, true, a.Status.Restarting && !a.Status.Requeuing && a.Status.Rollbacks == 0)

	w.remove(blocker)
	b.urgent()
	expect(t, outcomes{"a": "Released +0@n0 +1@n1", "b": keptBack}, w.pass(time.Second))
}

func TestAGangThatGaveWayKeepsNothingForItsNewPods(t *testing.T) {
	w := newWorld(8, 8, 8, 8)
	w.Nodes[2].Spec.Unschedulable, w.Nodes[3].Spec.Unschedulable = true, true
	a := w.stalled("a", 2, "n0")
	w.stalled("b", 2, "n1").waited(RequeueAfter - time.Second)
	expect(t, outcomes{"a": "Requeued -0", "b": keptBack}, w.pass(0))
	a.without()
	expect(t, outcomes{"a": "PodsMissing", "b": "Released +1@n0"}, w.pass(time.Second))
}

func TestAGangThatGaveWayKeepsNoQuota(t *testing.T) {
	w := newWorld(8, 4, 8)
	w.limitTo(16)
	a := w.stalled("a", 3, "n0", "n2").without(2)
	a.pods[1].Status.Phase, a.Status.ExpectedSince = corev1.PodSucceeded, ptr.To(a.CreationTimestamp)
	w.Nodes[2].Spec.Unschedulable = true
	w.gang("b", 1, 1, 4).described().without()
	expect(t, outcomes{"a": "Requeued -0", "b": "WaitingForQuota"}, w.pass(0))
	a.without(0)
	expect(t, "PodsMissing =1", w.pass(time.Second)["b"])
}

func TestTheWaitOfAGangThatGaveWayBeginsWhenItsPodsAreGone(t *testing.T) {
	w := newWorld(8, 8)
	w.limitTo(100)
	w.nonGang("n1", 1, corev1.RestartPolicyNever)
	a := w.stalled("a", 2, "n0").without(1)
	a.Status.ExpectedSince = ptr.To(a.CreationTimestamp)
	w.gang("b", 1, 1, 8).described().without()
	expect(t, "Requeued -0", w.pass(0)["a"])
	a.pods[0].DeletionTimestamp = ptr.To(kube.Stamp(w.Now.Add(2 * time.Minute)))
	for range 12 {
		w.pass(10 * time.Second)
	}
	a.without()
	expect(t, outcomes{"a": keptBack, "b": "PodsMissing =1"}, w.pass(time.Second))
}
