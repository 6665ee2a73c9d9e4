package volumes

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// zoneSelectors turns the labels by which old volumes state their zones into node selectors.
// A node that has none of these labels is taken to be in a cluster of one zone.
func zoneSelectors(pv *corev1.PersistentVolume) (selectors []*corev1.NodeSelector) {
	// Each label, with the one that succeeds it.
	labels := [][2]string{
		{corev1.LabelTopologyZone}, {corev1.LabelFailureDomainBetaZone, corev1.LabelTopologyZone},
		{corev1.LabelTopologyRegion}, {corev1.LabelFailureDomainBetaRegion, corev1.LabelTopologyRegion},
	}
	for _, pair := range labels {
		label, successor := pair[0], pair[1]
		values := strings.Split(pv.Labels[label], "__")
		if slices.Contains(values, "") {
			continue
		}
		terms := []corev1.NodeSelectorTerm{term(in(label, values...)), term(lacks(labels[0][0]), lacks(labels[1][0]), lacks(labels[2][0]), lacks(labels[3][0]))}
		if successor != "" {
			terms = append(terms, term(lacks(label), in(successor, values...)))
		}
		selectors = append(selectors, &corev1.NodeSelector{NodeSelectorTerms: terms})
	}
	return selectors
}

func term(requirements ...corev1.NodeSelectorRequirement) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: requirements}
}

func in(label string, values ...string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpIn, Values: values}
}

func lacks(label string) corev1.NodeSelectorRequirement {
	return corev1.NodeSelectorRequirement{Key: label, Operator: corev1.NodeSelectorOpDoesNotExist}
}
