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

// A repulsion keeps the pod that holds it and the pods that it repels out of
// one domain, whichever came first. Host ports and anti-affinity are both that.
type repulsion struct {
	// key is equal for repulsions that mean the same.
	key    string
	reason Reason
	// topologyKey is the node label that names the domain. If it is empty,
	// each node is a domain.
	topologyKey string
	// weight is the strength of a preference, or zero for a requirement.
	weight int64
	repels func(*Pod) bool
}

func (r *repulsion) required() bool { return r.weight == 0 }

func (r *repulsion) heldBy(pod *Pod) bool {
	return slices.ContainsFunc(pod.repulsions, func(held repulsion) bool { return held.key == r.key })
}

// domainOf returns false for a node in no domain, where the rule has no effect.
func domainOf(key string, node *corev1.Node) (string, bool) {
	if key == "" {
		return node.Name, true
	}
	domain, ok := node.Labels[key]
	return domain, ok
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

func (p hostPort) repulsion() repulsion {
	return repulsion{
		key:    fmt.Sprintf("port %s %s %d", p.protocol, p.address, p.number),
		reason: HostPort,
		repels: func(other *Pod) bool { return slices.ContainsFunc(other.ports, p.clashes) },
	}
}

func antiAffinity(pod *corev1.Pod) []repulsion {
	if pod.Spec.Affinity == nil || pod.Spec.Affinity.PodAntiAffinity == nil {
		return nil
	}
	var result []repulsion
	collect := func(term corev1.PodAffinityTerm, weight int64) {
		if r, ok := termRepulsion(term, pod.Namespace, weight); ok {
			result = append(result, r)
		}
	}
	for _, term := range pod.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if needsNamespaceLabels(term) {
			// We cannot tell whom it repels, so we avoid whom it might.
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

// termRepulsion returns false for a term that selects no pod. It needs no
// matchLabelKeys, which the API server has merged into the selector.
func termRepulsion(term corev1.PodAffinityTerm, ownNamespace string, weight int64) (repulsion, bool) {
	selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
	if err != nil || term.LabelSelector == nil {
		return repulsion{}, false
	}
	everywhere := term.NamespaceSelector != nil
	namespaces := term.Namespaces
	if len(namespaces) == 0 && !everywhere {
		namespaces = []string{ownNamespace}
	}
	return repulsion{
		key:         fmt.Sprintf("pods %s %d %t %s %s", term.TopologyKey, weight, everywhere, namespaces, selector),
		reason:      AntiAffinity,
		topologyKey: term.TopologyKey,
		weight:      weight,
		repels: func(other *Pod) bool {
			return (everywhere || slices.Contains(namespaces, other.Object.Namespace)) &&
				selector.Matches(labels.Set(other.Object.Labels))
		},
	}, true
}

func needsNamespaceLabels(term corev1.PodAffinityTerm) bool {
	s := term.NamespaceSelector
	return s != nil && len(s.MatchLabels)+len(s.MatchExpressions) > 0
}
