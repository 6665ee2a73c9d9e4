package placement

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// maxSelectors bounds the distinct terms and spread constraints of a gang, whose pods may each have their
// own by matchLabelKeys. Each costs a look at every occupant, and memory for every node.
const maxSelectors = 1024

func tooManySelectors(lists ...[]*Pod) bool {
	keys := map[string]bool{}
	for _, pods := range lists {
		for _, pod := range pods {
			for i := range pod.terms {
				keys[pod.terms[i].key] = true
			}
			for i := range pod.spreads {
				keys[pod.spreads[i].key] = true
			}
			if len(keys) > maxSelectors {
				return true
			}
		}
	}
	return false
}

// A podSelector picks the pods that a term or a spread constraint is about.
type podSelector struct {
	// key is equal for selectors that mean the same.
	key     string
	matches func(*Pod) bool
}

// selectorOf returns a selector that matches nothing if the term's is missing or does not parse.
func selectorOf(term *corev1.PodAffinityTerm, owner *corev1.Pod) podSelector {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	inNamespace, namespaceErr := metav1.LabelSelectorAsSelector(term.NamespaceSelector)
	if err != nil || namespaceErr != nil || term.LabelSelector == nil {
		return podSelector{"nothing", func(*Pod) bool { return false }}
	}
	// The API server merges these when it stores a pod, so only a template lacks them.
	if owner.CreationTimestamp.IsZero() {
		selector = withLabelKeys(selector, selection.In, term.MatchLabelKeys, owner.Labels)
		selector = withLabelKeys(selector, selection.NotIn, term.MismatchLabelKeys, owner.Labels)
	}
	namespaces, byLabel, bits := term.Namespaces, term.NamespaceSelector != nil, labelBits(term.LabelSelector.MatchLabels)
	if len(namespaces) == 0 && !byLabel {
		namespaces = []string{owner.Namespace}
	}
	return podSelector{
		key: fmt.Sprintf("%s %t (%s) (%s)", namespaces, byLabel, inNamespace, selector),
		matches: func(other *Pod) bool {
			return other.labelBits&bits == bits &&
				(slices.Contains(namespaces, other.Object.Namespace) || byLabel && inNamespace.Matches(other.namespaceLabels())) &&
				selector.Matches(labels.Set(other.Object.Labels))
		},
	}
}

// withLabelKeys adds a requirement on the pod's own value of each key that it has.
func withLabelKeys(selector labels.Selector, operator selection.Operator, keys []string, own map[string]string) labels.Selector {
	var requirements []labels.Requirement
	for _, key := range keys {
		value, found := own[key]
		if requirement, err := labels.NewRequirement(key, operator, []string{value}); found && err == nil {
			requirements = append(requirements, *requirement)
		}
	}
	return selector.Add(requirements...)
}

// labelBits is a Bloom filter: a subset of the labels has a subset of the bits.
func labelBits(set map[string]string) (bits uint64) {
	for key, value := range set {
		bits |= 1 << (hash([2]string{key, value}) % 64)
	}
	return bits
}

// WithNamespaceLabels returns the digest of the pod in a namespace that has these labels.
// Without them, namespace selectors see only the label that has the namespace's name.
func (p *Pod) WithNamespaceLabels(set map[string]string) *Pod {
	if set == nil {
		return p
	}
	labelled := *p
	labelled.namespace = set
	labelled.fingerprint = labelled.computeFingerprint()
	return &labelled
}

func (p *Pod) namespaceLabels() labels.Set {
	if p.namespace == nil {
		return labels.Set{corev1.LabelMetadataName: p.Object.Namespace}
	}
	return p.namespace
}
