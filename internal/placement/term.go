package placement

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	anyAddress = "0.0.0.0"
	// maxWeight is the highest weight that the API allows a preference.
	maxWeight = 100
	// hardAffinityWeight is how strongly kube-scheduler draws a pod to those that require it, by default.
	hardAffinityWeight = 1
)

// A podTerm keeps the pod that owns it and the pods that it matches out
// of one domain, whichever came first. A host port is a term too: it matches the
// pods that have the same port. One with a negative weight draws them together instead.
type podTerm struct {
	// key is equal for terms that mean the same.
	key    string
	reason Reason
	// topologyKey is the node label that names the domain. If it is empty,
	// each node is a domain.
	topologyKey string
	// weight is the strength of a preference, or zero for a requirement.
	weight int32
	// mutual says that every pod that it matches owns it.
	mutual  bool
	matches func(*Pod) bool
}

func (t *podTerm) required() bool { return t.weight == 0 }

func (t *podTerm) exclusion() Exclusion {
	if t.topologyKey == wholeCluster {
		return Exclusion{Reason: t.reason, Detail: "only one pod at a time may use the claim"}
	}
	return Exclusion{Reason: t.reason}
}

func (t *podTerm) ownedBy(pod *Pod) bool {
	if t.mutual {
		return t.matches(pod)
	}
	return slices.ContainsFunc(pod.terms, func(own podTerm) bool { return own.key == t.key })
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

func (p hostPort) term() podTerm {
	return podTerm{
		key:     fmt.Sprintf("port %s %s %d", p.protocol, p.address, p.number),
		reason:  HostPort,
		matches: func(other *Pod) bool { return slices.ContainsFunc(other.ports, p.clashes) },
	}
}

// podTerms leaves what required affinity requires to [affinity].
func podTerms(pod *corev1.Pod) (terms []podTerm) {
	if pod.Spec.Affinity == nil {
		return nil
	}
	collect := func(required []corev1.PodAffinityTerm, weight int32, preferred []corev1.WeightedPodAffinityTerm, sign int32) {
		for i := range required {
			terms = append(terms, newPodTerm(&required[i], pod, weight))
		}
		for i := range preferred {
			terms = append(terms, newPodTerm(&preferred[i].PodAffinityTerm, pod, sign*min(max(preferred[i].Weight, 1), maxWeight)))
		}
	}
	if a := pod.Spec.Affinity.PodAntiAffinity; a != nil {
		collect(a.RequiredDuringSchedulingIgnoredDuringExecution, 0, a.PreferredDuringSchedulingIgnoredDuringExecution, +1)
	}
	if a := pod.Spec.Affinity.PodAffinity; a != nil {
		collect(a.RequiredDuringSchedulingIgnoredDuringExecution, -hardAffinityWeight, a.PreferredDuringSchedulingIgnoredDuringExecution, -1)
	}
	return terms
}

func newPodTerm(term *corev1.PodAffinityTerm, owner *corev1.Pod, weight int32) podTerm {
	selector := selectorOf(term, owner)
	return podTerm{
		key:    fmt.Sprintf("pods %s %d %s", term.TopologyKey, weight, selector.key),
		reason: AntiAffinity, topologyKey: term.TopologyKey, weight: weight, matches: selector.matches,
	}
}
