package placement

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestRemoveUndoesAdd(t *testing.T) {
	c := NewCluster(testNodes("n", 1, "cpu=1"))
	occupant, pod := testPod("o", "cpu=1", avoiding(hostname, "")), testPod("p", "cpu=1")
	c.Add(occupant, "unknown")
	c.Remove(occupant, "unknown")
	c.Add(occupant, "n0")
	c.Remove(pod, "n0")
	if c.fitsOn(pod, "n0") {
		t.Error("removing a pod that was never added made room")
	}
	c.Remove(occupant, "n0")
	if !c.fitsOn(pod, "n0") || len(c.terms) > 0 {
		t.Error("the removed occupant left something behind")
	}
	if c.fitsOn(pod, "unknown") {
		t.Error("the pod fits an unknown node")
	}
}

func TestWithoutIsACopy(t *testing.T) {
	gone, pod := testPod("gone", "cpu=1", on("n0")), testPod("p", "cpu=1")
	original := scene{nodes: testNodes("n", 1, "cpu=2"), occupants: list(gone, testPod("stays", "cpu=1", on("n0")))}.cluster()
	clone := original.Without(func(p *Pod) bool { return p == gone })
	if original.fitsOn(pod, "n0") || !clone.fitsOn(pod, "n0") || clone.fitsOn(testPod("large", "cpu=2"), "n0") {
		t.Error("want room for one core, in the copy only")
	}
}

func TestCachesAreBounded(t *testing.T) {
	c := NewCluster(testNodes("n", 1, ""))
	for i := range 2 * cacheSize {
		key := fmt.Sprint("key", i)
		c.Place(Request{Pods: role("w", 1, "", tolerating(key)), Packs: list(must(key, 0, 1))})
	}
	if c.feasibleCache.Len() != cacheSize || c.topologyCache.Len() != cacheSize {
		t.Errorf("got %d sets of feasible nodes and %d topologies, want %d of each", c.feasibleCache.Len(), c.topologyCache.Len(), cacheSize)
	}
}

func TestIdeal(t *testing.T) {
	daemon := testPod("daemon", "cpu=1", on("daemon"))
	actual := scene{
		nodes: list(
			testNode("busy", "cpu=1"),
			testNode("daemon", "cpu=1"),
			testNode("cordoned", "cpu=1", cordoned, tainted(corev1.TaintNodeUnschedulable, "", corev1.TaintEffectNoSchedule)),
			testNode("lost", "cpu=1", tainted(corev1.TaintNodeUnreachable, "", corev1.TaintEffectNoExecute)),
			testNode("reserved", "cpu=1", tainted("team", "a", corev1.TaintEffectNoSchedule)),
		),
		occupants: list(daemon, testPod("job", "cpu=1", on("busy"))),
	}.cluster()
	ideal := actual.Ideal(func(p *Pod) bool { return p == daemon })
	pod := testPod("p", "cpu=1")
	for node, want := range map[string]bool{"busy": true, "cordoned": true, "lost": true, "daemon": false, "reserved": false} {
		if got := ideal.fitsOn(pod, node); got != want {
			t.Errorf("fits on ideal node %s: got %t, want %t", node, got, want)
		}
		if actual.fitsOn(pod, node) {
			t.Errorf("the pod fits on actual node %s", node)
		}
	}
}
