package placement

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	gpu      = "nvidia.com/gpu"
	hostname = corev1.LabelHostname
)

type (
	nodeOption func(*corev1.Node)
	podOption  func(*corev1.Pod)
)

// pairs parses "a=1 b=2".
func pairs(text string) map[string]string {
	result := map[string]string{}
	for _, field := range strings.Fields(text) {
		key, value, _ := strings.Cut(field, "=")
		result[key] = value
	}
	return result
}

// resources parses "cpu=1 gpu=8".
func resources(text string) corev1.ResourceList {
	list := corev1.ResourceList{}
	for name, value := range pairs(text) {
		if name == "gpu" {
			name = gpu
		}
		list[corev1.ResourceName(name)] = resource.MustParse(value)
	}
	return list
}

func testNode(name, allocatable string, options ...nodeOption) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{hostname: name}}}
	n.Status.Allocatable = resources("pods=110 " + allocatable)
	for _, option := range options {
		option(n)
	}
	return n
}

func testNodes(prefix string, count int, allocatable string, options ...nodeOption) []*corev1.Node {
	var nodes []*corev1.Node
	for i := range count {
		nodes = append(nodes, testNode(fmt.Sprint(prefix, i), allocatable, options...))
	}
	return nodes
}

func cordoned(n *corev1.Node) { n.Spec.Unschedulable = true }

func nodeLabel(key, value string) nodeOption {
	return func(n *corev1.Node) { n.Labels[key] = value }
}

func tainted(key, value string, effect corev1.TaintEffect) nodeOption {
	return func(n *corev1.Node) {
		n.Spec.Taints = append(n.Spec.Taints, corev1.Taint{Key: key, Value: value, Effect: effect})
	}
}

func container(name, requests string) corev1.Container {
	return corev1.Container{Name: name, Resources: corev1.ResourceRequirements{Requests: resources(requests)}}
}

func testPod(name, requests string, options ...podOption) *Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
	pod.Spec.Containers = []corev1.Container{container("main", requests)}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{}, PodAffinity: &corev1.PodAffinity{}, PodAntiAffinity: &corev1.PodAntiAffinity{}}
	for _, option := range options {
		option(pod)
	}
	return NewPod(pod, volumesOf(pod)...)
}

// role returns pods that differ in name and index label, as a real role's do.
func role(name string, count int, requests string, options ...podOption) []*Pod {
	var pods []*Pod
	for i := range count {
		own := []podOption{labelled(fmt.Sprintf("role=%s index=%d", name, i))}
		pods = append(pods, testPod(fmt.Sprint(name, i), requests, append(own, options...)...))
	}
	return pods
}

func on(node string) podOption { return func(p *corev1.Pod) { p.Spec.NodeName = node } }

func withPriority(priority int32) podOption {
	return func(p *corev1.Pod) { p.Spec.Priority = &priority }
}

func inNamespace(name string) podOption { return func(p *corev1.Pod) { p.Namespace = name } }

func labelled(text string) podOption { return func(p *corev1.Pod) { p.Labels = pairs(text) } }

func selecting(text string) podOption {
	return func(p *corev1.Pod) { p.Spec.NodeSelector = pairs(text) }
}

func tolerating(key string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Tolerations = append(p.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
}

func listening(protocol corev1.Protocol, address string, port int32) podOption {
	return func(p *corev1.Pod) {
		main := &p.Spec.Containers[0]
		main.Ports = append(main.Ports, corev1.ContainerPort{Protocol: protocol, HostIP: address, HostPort: port})
	}
}

func affinityTerm(topologyKey, labels string) corev1.PodAffinityTerm {
	return corev1.PodAffinityTerm{TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: pairs(labels)}}
}

func avoiding(topologyKey, labels string, edits ...func(*corev1.PodAffinityTerm)) podOption {
	term := affinityTerm(topologyKey, labels)
	for _, edit := range edits {
		edit(&term)
	}
	return func(p *corev1.Pod) {
		terms := &p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
		*terms = append(*terms, term)
	}
}

func ratherAvoiding(topologyKey, labels string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Affinity.PodAntiAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.WeightedPodAffinityTerm{
			{Weight: 50, PodAffinityTerm: affinityTerm(topologyKey, labels)},
		}
	}
}

func namespacesLabelled(labels string) func(*corev1.PodAffinityTerm) {
	return func(t *corev1.PodAffinityTerm) {
		t.NamespaceSelector = &metav1.LabelSelector{MatchLabels: pairs(labels)}
	}
}

func inZone(zone string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
	}}}
}

func requiringZone(zone string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = inZone(zone)
	}
}

func preferringZone(zone string) podOption {
	return func(p *corev1.Pod) {
		p.Spec.Affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
			{Weight: 1, Preference: inZone(zone).NodeSelectorTerms[0]},
		}
	}
}

func claiming(claim string) podOption {
	return func(p *corev1.Pod) {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: claim, VolumeSource: source})
	}
}

// volumesOf goes by the names of the claims. "in-Z" is a volume in zone Z, "node-X" is for the pods
// of one node, "zone-X" for those of one zone and "pod-X" for one pod. Each "disk" takes one of a node's slots.
func volumesOf(pod *corev1.Pod) []Demand {
	if len(pod.Spec.Volumes) == 0 {
		return nil
	}
	d := Demand{Reason: VolumeClaim}
	for _, volume := range pod.Spec.Volumes {
		switch kind, name, _ := strings.Cut(volume.Name, "-"); kind {
		case "in":
			d.Selectors = append(d.Selectors, inZone(name))
		case "node":
			d.Shared = append(d.Shared, Shared{ID: name})
		case "zone":
			d.Shared = append(d.Shared, Shared{ID: name, TopologyKey: "zone"})
		case "pod":
			d.Exclusive = append(d.Exclusive, name)
		case "disk":
			d.Key, d.Filter = d.Key+"disk", diskSlots{}
		}
	}
	return list(d)
}

// diskSlots gives a node as many slots as its label "slots" has letters.
type diskSlots struct{}

func (diskSlots) Version() uint64 { return 0 }

func (diskSlots) Admits(node *corev1.Node, occupants, members []*Pod) (bool, string) {
	disks := 0
	for _, pod := range slices.Concat(occupants, members) {
		if d := pod.Demand(VolumeClaim); d != nil {
			disks += strings.Count(d.Key, "disk")
		}
	}
	return disks <= len(node.Labels["slots"]), "no slot is free"
}

// A scene is a cluster and a gang. Each occupant names its node.
type scene struct {
	nodes     []*corev1.Node
	occupants []*Pod
	gang      []*Pod
}

func (s scene) cluster() *Cluster {
	c := NewCluster(s.nodes)
	for _, pod := range s.occupants {
		c.Add(pod, pod.Object.Spec.NodeName)
	}
	return c
}

func (s scene) request() Request { return Request{Pods: s.gang} }

func (s scene) place() ([]string, *Shortfall) { return s.cluster().Place(s.request()) }

// fitsOn reports whether the node can take the pod on top of its occupants.
func (c *Cluster) fitsOn(pod *Pod, node string) bool {
	within := make([]bool, len(c.nodes))
	if n, known := c.index[node]; known {
		within[n] = true
	}
	nodes, _ := scope{cluster: c, within: within}.find(Request{Pods: list(pod)})
	return nodes != nil
}

func list[T any](items ...T) []T { return items }

func nobody(*Pod) bool { return false }
