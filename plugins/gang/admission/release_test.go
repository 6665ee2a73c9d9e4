package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestApply(t *testing.T) {
	type requirements = []corev1.NodeSelectorRequirement
	requiring := func(terms ...corev1.NodeSelectorTerm) *corev1.Affinity {
		return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		}}
	}
	onNode := corev1.NodeSelectorRequirement{Key: "metadata.name", Operator: corev1.NodeSelectorOpIn, Values: []string{"n0"}}
	offNode := corev1.NodeSelectorRequirement{Key: "metadata.name", Operator: corev1.NodeSelectorOpNotIn, Values: []string{"n1"}}
	zoned := requirements{{Key: "zone", Operator: corev1.NodeSelectorOpExists}}
	promise := map[string]string{api.AnnotationPromisedNode: "n0", api.AnnotationReleasedAt: "2030-01-01T11:00:00Z"}

	tests := map[string]struct {
		release                Release
		affinity, wantAffinity *corev1.Affinity
		wantAnnotations        map[string]string
	}{
		"pins a pod without affinity": {
			Release{Node: "n0"}, nil, requiring(corev1.NodeSelectorTerm{MatchFields: requirements{onNode}}), promise,
		},
		"narrows each of the pod's own terms": {
			Release{Node: "n0"},
			requiring(corev1.NodeSelectorTerm{MatchExpressions: zoned}, corev1.NodeSelectorTerm{MatchFields: requirements{offNode}}),
			requiring(
				corev1.NodeSelectorTerm{MatchExpressions: zoned, MatchFields: requirements{onNode}},
				corev1.NodeSelectorTerm{MatchFields: requirements{offNode, onNode}},
			),
			promise,
		},
		"promises nothing without a node": {Release{}, nil, nil, map[string]string{}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			pod := newWorld().gang("a", 1, 1, 1).pods[0]
			pod.Spec.Affinity = tc.affinity
			pod.Annotations = map[string]string{api.AnnotationPromisedNode: "copied"}
			before, want := pod.DeepCopy(), pod.DeepCopy()
			want.Spec.SchedulingGates, want.Spec.Affinity, want.Annotations = nil, tc.wantAffinity, tc.wantAnnotations

			tc.release.Pod = pod
			expect(t, want, tc.release.Apply(time.Date(2030, 1, 1, 12, 0, 0, 0, time.FixedZone("", 3600))))
			expect(t, before, pod)
		})
	}
}
