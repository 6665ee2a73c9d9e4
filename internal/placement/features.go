package placement

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/nodedeclaredfeatures"
)

// requiredFeatures returns those that the pod's node must declare.
func requiredFeatures(spec *corev1.PodSpec) []string {
	// A feature lapses in a later release, once all nodes have it. The errors are for a missing version and a foreign set.
	framework := nodedeclaredfeatures.DefaultFramework
	set, _ := framework.InferForPodScheduling(&nodedeclaredfeatures.PodInfo{Spec: spec}, version.MajorMinor(1, 34))
	features, _ := framework.Unmap(set)
	return features
}

// declaresFeatures tells whether the cluster has the feature gate NodeDeclaredFeatures on.
func declaresFeatures(nodes []*corev1.Node) bool {
	return slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return len(node.Status.DeclaredFeatures) > 0 })
}
