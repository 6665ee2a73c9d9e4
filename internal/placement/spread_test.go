package placement

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

type spreadOption func(*corev1.TopologySpreadConstraint)

func spreading(topologyKey, labels string, options ...spreadOption) podOption {
	c := corev1.TopologySpreadConstraint{
		TopologyKey: topologyKey, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: &metav1.LabelSelector{MatchLabels: pairs(labels)},
	}
	for _, option := range options {
		option(&c)
	}
	return func(p *corev1.Pod) { p.Spec.TopologySpreadConstraints = append(p.Spec.TopologySpreadConstraints, c) }
}

func anyway(c *corev1.TopologySpreadConstraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }

func ignoringAffinity(c *corev1.TopologySpreadConstraint) {
	c.NodeAffinityPolicy = new(corev1.NodeInclusionPolicyIgnore)
}

func honouringTaints(c *corev1.TopologySpreadConstraint) {
	c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
}

func maxSkew(skew int32) spreadOption {
	return func(c *corev1.TopologySpreadConstraint) { c.MaxSkew = skew }
}

func minDomains(domains int32) spreadOption {
	return func(c *corev1.TopologySpreadConstraint) { c.MinDomains = &domains }
}

func TestTopologySpread(t *testing.T) {
	workers := func(count int, options ...spreadOption) []*Pod {
		return role("w", count, "gpu=1", spreading("zone", "role=w", options...))
	}
	fullB := list(testPod("o", "gpu=8", on("b0")), testPod("p", "gpu=8", on("b1")))
	byIndex := func(c *corev1.TopologySpreadConstraint) { c.MatchLabelKeys = list("index") }
	expectPlaced(t, twoZones(), map[string]placed{
		"keeps to the skew":             {nil, workers(5), "a0 a0 a0 b0 b0"},
		"packs as the skew allows":      {nil, workers(5, maxSkew(3)), "a0 a0 a0 a0 b0"},
		"evens out the occupants":       {role("w", 3, "gpu=1", on("a0")), workers(2), "b0 b0"},
		"counts no pod that ends":       {role("w", 3, "gpu=1", on("a0"), terminating), workers(2), "a0 b0"},
		"counts no other namespace":     {role("w", 3, "gpu=1", on("a0"), inNamespace("x")), workers(2), "a0 b0"},
		"counts by a label key":         {nil, workers(2, byIndex), "a0 a0"},
		"counts only its own nodes":     {nil, role("w", 2, "gpu=1", selecting("zone=a"), spreading("zone", "role=w")), "a0 a0"},
		"spreads if it can":             {nil, workers(4, anyway), "a0 a0 b0 b0"},
		"and otherwise does not":        {fullB, workers(3, anyway), "a0 a0 a0"},
		"needs no label for a wish":     {nil, role("w", 1, "gpu=1", spreading("rack", "role=w", anyway)), "a0"},
		"is bound with minDomains":      {nil, workers(4, minDomains(2)), "a0 a1 b0 b1"},
		"needs no more than the domain": {nil, workers(4, minDomains(2), ignoringAffinity), "a0 a0 b0 b0"},
		"is held back by a full domain": {fullB, workers(2),
			"only 1 of the 2 pods like w0 fits on the 2 usable nodes, limited by their topology spread (zone); 2 more nodes are short of nvidia.com/gpu"},
		"is held back by one it cannot use": {nil, role("w", 2, "gpu=1", selecting("zone=a"), spreading("zone", "role=w", ignoringAffinity)),
			"only 1 of the 2 pods like w0 fits on the 2 usable nodes, limited by their topology spread (zone); 2 more nodes do not match the pod's node selector or affinity"},
		"has too few domains": {nil, workers(3, minDomains(3), ignoringAffinity),
			"only 2 of the 3 pods like w0 fit on the 4 usable nodes, limited by their topology spread (zone)"},
		"counts an occupant against a pin": {role("w", 1, "gpu=1", on("b0")), workers(3, minDomains(2)), "a0 a1 b1"},
		"unless it ignores the pin":        {role("w", 2, "gpu=1", on("b0")), workers(4, minDomains(2), ignoringAffinity), "b0 a0 a0 a0"},
		"has too few nodes for minDomains": {nil, workers(6, minDomains(2)),
			"only 4 of the 6 pods like w0 fit on the 4 usable nodes, limited by their topology spread (with minDomains, a node can take at most 1 of these pods unless nodeAffinityPolicy is Ignore)"},
	})
}

func TestLaterMembersDoNotEvenOutASpread(t *testing.T) {
	gang := role("w", 4, "gpu=1", spreading("zone", "role=w"))
	nodes := slices.Concat(testNodes("a", 1, "gpu=8", nodeLabel("zone", "a")), testNodes("b", 1, "gpu=8", nodeLabel("zone", "b")))
	got, short := NewCluster(nodes).Place(Request{Pods: gang[:2], Later: gang[2:], Packs: list(must(hostname, 0, 1))})
	if !slices.Equal(got, list("a0", "b0")) {
		t.Errorf("got %v and %v, want one in each zone", got, short)
	}
}

func TestAServiceIsNotAllOnOneNode(t *testing.T) {
	service := func(p *corev1.Pod) {
		p.Labels, p.Spec.RestartPolicy = kube.JobLabels("llm"), corev1.RestartPolicyAlways
	}
	tests := map[string]struct {
		gang  []*Pod
		packs []Pack
		want  []string
	}{
		"replicas take two nodes": {role("w", 1, "gpu=1", service), nil, list("n0", "n1", "n0", "n1")},
		"each stays together":     {role("w", 2, "gpu=1", service), nil, list("n0 n0", "n1 n1")},
		"packed by host":          {role("w", 2, "gpu=1", service), list(must(hostname, 0, 2)), list("n0 n0", "n1 n1")},
		"pods without devices":    {role("w", 4, "cpu=100m", service), nil, list("n0 n0 n1 n1")},
		"work that ends packs":    {role("w", 1, "gpu=1", service, func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyNever }), nil, list("n0", "n0")},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			c := NewCluster(testNodes("n", 4, "cpu=8 gpu=8"))
			for replica, want := range tc.want {
				nodes, _ := c.Place(Request{Pods: tc.gang, Packs: tc.packs})
				if got := strings.Join(nodes, " "); got != want {
					t.Fatalf("replica %d: got %q, want %q", replica, got, want)
				}
				for i, node := range nodes {
					c.Add(tc.gang[i], node)
				}
			}
		})
	}
}

func TestConstraintsDoNotEachCopyWhatTheyShare(t *testing.T) {
	long := strings.Repeat("x", 20<<10)
	for name, shared := range map[string]podOption{
		"node affinity": requiringZone(long),
		"node selector": selecting("k=" + long),
		"tolerations":   tolerating(long),
		"topology keys": spreading(long, "app=x"),
	} {
		t.Run(name, func(t *testing.T) {
			options := list(shared)
			for i := range 64 {
				options = append(options, spreading(fmt.Sprint("k", i), "app=x", func(c *corev1.TopologySpreadConstraint) {
					c.NodeTaintsPolicy = new(corev1.NodeInclusionPolicyHonor)
				}))
			}
			pod := testPod("p", "", options...)
			size := len(pod.Shape())
			for i := range pod.spreads {
				size += len(pod.spreads[i].key)
			}
			if size > 4*pod.Object.Size() {
				t.Errorf("a pod of %d bytes has %d bytes of keys", pod.Object.Size(), size)
			}
		})
	}
}
