package placement

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOtherPodsTermsAreMerged(t *testing.T) {
	// Each term differs from all others by a label that no pod has.
	terms := 0
	occupant := func(node, labels string, topologyKey func() string) *Pod {
		options := list(on(node))
		for range maxTerms {
			terms++
			options = append(options, avoiding(topologyKey(), labels, func(term *corev1.PodAffinityTerm) {
				term.LabelSelector.MatchExpressions = list(metav1.LabelSelectorRequirement{Key: fmt.Sprint("x", terms), Operator: metav1.LabelSelectorOpDoesNotExist})
			}))
		}
		return testPod(fmt.Sprint("o", terms), "", options...)
	}
	byNode, byUnknownLabel := func() string { return hostname }, func() string { return fmt.Sprint("key", terms) }
	s := scene{nodes: testNodes("n", 4, "gpu=8"), gang: slices.Concat(role("a", 1, "gpu=8"), role("b", 1, "gpu=8")), occupants: list(
		occupant("n0", "", byNode), occupant("n1", "", byNode), occupant("n2", "role=a", byNode), occupant("n3", "", byUnknownLabel),
	)}
	if got := len(s.cluster().findConflicts(s.gang)); got != 2 {
		t.Errorf("got %d conflicts, want one against both members and one against the first", got)
	}
	if nodes, short := s.place(); !slices.Equal(nodes, list("n3", "n2")) {
		t.Errorf("got %v, %v, want n3 and n2", nodes, short)
	}

	s.nodes = s.nodes[:2]
	_, short := s.place()
	if short == nil {
		t.Fatal("it was placed on nodes that are closed to it")
	}
	for n, node := range s.nodes {
		if !short.Wants(s.occupants[n], node) {
			t.Errorf("the occupant of %s is not in the gang's way", node.Name)
		}
	}
	if short.Wants(testPod("plain", ""), s.nodes[0]) {
		t.Error("a pod without terms is in the gang's way")
	}
}
