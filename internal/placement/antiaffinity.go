package placement

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	anyAddress = "0.0.0.0"
	// maxWeight is the highest weight that the API allows a preference.
	maxWeight = 100
)

// An antiAffinityTerm keeps the pod that owns it and the pods that it matches out
// of one domain, whichever came first. A host port is a term too: it matches the
// pods that have the same port.
type antiAffinityTerm struct {
	// key is equal for terms that mean the same.
	key    string
	reason Reason
	// topologyKey is the node label that names the domain. If it is empty,
	// each node is a domain.
	topologyKey string
	// weight is the strength of a preference, or zero for a requirement.
	weight int64
	// mutual says that every pod that it matches owns it.
	mutual  bool
	matches func(*Pod) bool
}

func (t *antiAffinityTerm) required() bool { return t.weight == 0 }

func (t *antiAffinityTerm) exclusion() Exclusion {
	if t.topologyKey == wholeCluster {
		return Exclusion{Reason: t.reason, Detail: "only one pod at a time may use the claim"}
	}
	return Exclusion{Reason: t.reason}
}

func (t *antiAffinityTerm) ownedBy(pod *Pod) bool {
	if t.mutual {
		return t.matches(pod)
	}
	return slices.ContainsFunc(pod.terms, func(own antiAffinityTerm) bool { return own.key == t.key })
}

type hostPort struct {
	protocol corev1.Protocol
	address  string
	number   int32
}

func hostPorts(pod *corev1.Pod) []hostPort {
	var ports []hostPort
	collect := func(container *corev1.Container) {
		for _, p := range container.Ports {
			if p.HostPort > 0 {
				ports = append(ports, hostPort{cmp.Or(p.Protocol, corev1.ProtocolTCP), cmp.Or(p.HostIP, anyAddress), p.HostPort})
			}
		}
	}
	for i := range pod.Spec.InitContainers {
		// Of the init containers, only sidecars keep their ports.
		if c := &pod.Spec.InitContainers[i]; c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways {
			collect(c)
		}
	}
	for i := range pod.Spec.Containers {
		collect(&pod.Spec.Containers[i])
	}
	return ports
}

func (p hostPort) clashes(other hostPort) bool {
	return p.number == other.number && p.protocol == other.protocol &&
		(p.address == other.address || p.address == anyAddress || other.address == anyAddress)
}

func (p hostPort) term() antiAffinityTerm {
	return antiAffinityTerm{
		key:     fmt.Sprintf("port %s %s %d", p.protocol, p.address, p.number),
		reason:  HostPort,
		matches: func(other *Pod) bool { return slices.ContainsFunc(other.ports, p.clashes) },
	}
}

func antiAffinityTerms(pod *corev1.Pod) []antiAffinityTerm {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	var result []antiAffinityTerm
	collect := func(term corev1.PodAffinityTerm, weight int64) {
		if parsed, ok := parseTerm(term, pod.Namespace, weight); ok {
			result = append(result, parsed)
		}
	}
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if needsNamespaceLabels(term) {
			// We cannot tell whom it matches, so we avoid whom it might.
			collect(term, maxWeight)
		} else {
			collect(term, 0)
		}
	}
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		collect(term.PodAffinityTerm, max(1, int64(term.Weight)))
	}
	return result
}

// parseTerm returns false for a term that selects no pod. It needs no
// matchLabelKeys, which the API server has merged into the selector.
func parseTerm(term corev1.PodAffinityTerm, ownNamespace string, weight int64) (antiAffinityTerm, bool) {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil || term.LabelSelector == nil {
		return antiAffinityTerm{}, false
	}
	everywhere, bits := term.NamespaceSelector != nil, labelBits(term.LabelSelector.MatchLabels)
	namespaces := term.Namespaces
	if len(namespaces) == 0 && !everywhere {
		namespaces = []string{ownNamespace}
	}
	return antiAffinityTerm{
		key:         fmt.Sprintf("pods %s %d %t %s %s", term.TopologyKey, weight, everywhere, namespaces, selector),
		reason:      AntiAffinity,
		topologyKey: term.TopologyKey,
		weight:      weight,
		matches: func(other *Pod) bool {
			return other.labelBits&bits == bits && (everywhere || slices.Contains(namespaces, other.Object.Namespace)) &&
				selector.Matches(labels.Set(other.Object.Labels))
		},
	}, true
}

// labelBits is a Bloom filter: a subset of the labels has a subset of the bits.
func labelBits(set map[string]string) (bits uint64) {
	for key, value := range set {
		bits |= 1 << (hash([2]string{key, value}) % 64)
	}
	return bits
}

func needsNamespaceLabels(term corev1.PodAffinityTerm) bool {
	s := term.NamespaceSelector
	return s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0
}
