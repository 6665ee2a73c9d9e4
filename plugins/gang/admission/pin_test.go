package admission

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestPinsUnderAnAutoscaler(t *testing.T) {
	router := func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = nil }
	tests := map[string]struct {
		build func(*world)
		want  Pin
	}{
		"a training pod stays":               {func(w *world) { w.gang("a", 1, 1, 1).finite().each(router) }, PinAgainstConsolidation},
		"so does a service of several nodes": {func(w *world) { w.gang("a", 2, 2, 4) }, PinAgainstConsolidation},
		"a lone server may be replaced":      {func(w *world) { w.gang("a", 1, 1, 4) }, PinToNode},
		"a router may be moved":              {func(w *world) { w.gang("a", 2, 2, 0).each(router) }, PinToDomains},
		"unless another member may need it there": {func(w *world) {
			a := w.gang("a", 1, 1, 0).role(1, 1, 0).each(router)
			w.racks("x")
			a.pods[0].Labels = map[string]string{"app": "db"}
			nearDB(nil)(a.pods[1])
		}, PinAgainstConsolidation},
		"unless its node is nearly full": {func(w *world) {
			w.Nodes[0].Status.Allocatable[corev1.ResourcePods] = quantity(ampleHeadroom)
			w.gang("a", 1, 1, 0).each(router)
		}, PinToNode},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			tc.build(w)
			expect(t, PinToNode, w.plan()[0].Release[0].Pin)
			m := w.load()
			m.Autoscaled = true
			expect(t, tc.want, m.Plan(w.Now)[0].Release[0].Pin)
		})
	}
}

func TestAPodThatMayBeMovedStaysInItsRequiredDomain(t *testing.T) {
	w := newWorld(8)
	w.Nodes[0].Labels = map[string]string{"rack": "x", "host": "h"}
	w.gang("a", 1, 1, 8).packed().withItsReplica().Spec.TopologyConstraint.PackConstraint.Preferred = "host"
	release := w.plan()[0].Release[0]
	release.Pin = PinToDomains
	expect(t, &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: is("rack", "x")}}},
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.PreferredSchedulingTerm{
			{Weight: 100, Preference: corev1.NodeSelectorTerm{MatchFields: is("metadata.name", "n0")}},
		},
	}, release.Apply(w.Now).Spec.Affinity.NodeAffinity)
}

func TestAPodsOwnWordOnConsolidationStands(t *testing.T) {
	const karpenter, autoscaler = "karpenter.sh/do-not-disrupt", "cluster-autoscaler.kubernetes.io/safe-to-evict"
	w := newWorld()
	cached := w.gang("a", 1, 1, 1).pods[0]
	original := cached.DeepCopy()
	original.Annotations = map[string]string{karpenter: "false"}
	KeepGuards(original, cached)
	got := Release{Pod: cached, Node: "n0", Pin: PinAgainstConsolidation}.Apply(w.Now).Annotations
	expect(t, []string{"false", "false"}, []string{got[karpenter], got[autoscaler]})
}
