package admission

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func nearDB(namespaces *metav1.LabelSelector) func(*corev1.Pod) {
	return func(pod *corev1.Pod) {
		pod.Spec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey: "rack", LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": "db"}}, NamespaceSelector: namespaces,
		}}}}
	}
}

func (w *world) database(node string) *corev1.Pod {
	db := w.service(node, 1)
	db.Labels = map[string]string{"app": "db"}
	return db
}

func TestPodAffinity(t *testing.T) {
	checkScenes(t, map[string]scene{
		"waits for the pod that it asks for": {[]int{8}, func(w *world) {
			w.racks("x")
			w.gang("a", 1, 1, 1).each(nearDB(nil))
		}, outcomes{"a": "WaitingForCapacity"}},
		"is not rolled back at once while it may wait for a peer": {[]int{8}, func(w *world) {
			w.racks("x")
			w.gang("a", 1, 1, 1).each(nearDB(nil)).released(0, "n0", RefusedTimeout).refused(0)
		}, outcomes{"a": "Released"}},
	})
}

func TestPreemptionSparesThePodThatAffinityAsksFor(t *testing.T) {
	w := newWorld(1, 8)
	w.racks("xx")
	w.database("n0")
	victim := w.service("n1", 8)
	w.gang("a", 1, 1, 1).each(nearDB(nil)).urgent()
	if got := summarise(w.load().Plan(w.Now))["a"]; !strings.HasSuffix(got, " !"+victim.Name) || strings.Count(got, "!") != 1 {
		t.Errorf("got %q, want only %s evicted", got, victim.Name)
	}
}

func TestANamespacesLabelsReachItsPods(t *testing.T) {
	w := newWorld(8)
	w.racks("x")
	open := map[string]string{corev1.LabelMetadataName: "data", "open": "true"}
	w.database("n0").Namespace = "data"
	w.gang("a", 1, 1, 1).each(nearDB(&metav1.LabelSelector{MatchLabels: open}))
	m := w.load()
	expect(t, outcomes{"a": "WaitingForCapacity"}, summarise(m.Plan(w.Now)))
	m.Set(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "data", Labels: open}})
	expect(t, outcomes{"a": "Released +0@n0"}, summarise(m.Plan(w.Now)))
}
