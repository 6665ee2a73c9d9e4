// Package podspec holds what every job kind adds to its pods.
package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	// Gate keeps a pod from the scheduler until its whole gang has room.
	Gate = "grove.io/podgang-pending-creation"
	// UngatePatch is a strategic merge patch that lifts Gate, and no other.
	UngatePatch = `{"spec":{"schedulingGates":[{"name":"` + Gate + `","$patch":"delete"}]}}`
	// LabelGang names a pod's PodGang.
	LabelGang = "grove.io/podgang"
)

// AddGate adds Gate, and keeps the user's own gates.
func AddGate(spec *corev1.PodSpec) {
	if !Gated(spec) {
		spec.SchedulingGates = append(spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
	}
}

// Gated reports whether the pod still carries Gate.
func Gated(spec *corev1.PodSpec) bool {
	return slices.Contains(spec.SchedulingGates, corev1.PodSchedulingGate{Name: Gate})
}

// NodeNameToAffinity turns a template's nodeName, which a gated pod may not have, into a requirement.
func NodeNameToAffinity(spec *corev1.PodSpec) {
	if spec.NodeName != "" {
		Require(spec, corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{spec.NodeName}},
		}})
		spec.NodeName = ""
	}
}

// Require narrows every term of the required node affinity, which is all that the API server allows on a gated pod.
func Require(spec *corev1.PodSpec, also corev1.NodeSelectorTerm) {
	affinity := NodeAffinity(spec)
	if affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{}}}
	}
	terms := affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	for i := range terms {
		terms[i].MatchFields = append(terms[i].MatchFields, also.MatchFields...)
		terms[i].MatchExpressions = append(terms[i].MatchExpressions, also.MatchExpressions...)
	}
}

// NodeAffinity returns the pod's, which it first adds if there is none.
func NodeAffinity(spec *corev1.PodSpec) *corev1.NodeAffinity {
	if spec.Affinity == nil {
		spec.Affinity = &corev1.Affinity{}
	}
	if spec.Affinity.NodeAffinity == nil {
		spec.Affinity.NodeAffinity = &corev1.NodeAffinity{}
	}
	return spec.Affinity.NodeAffinity
}

// UseClusterDNS lets a pod on its node's network resolve Services. The default policy would leave it the node's resolver.
func UseClusterDNS(spec *corev1.PodSpec) {
	if spec.HostNetwork && (spec.DNSPolicy == "" || spec.DNSPolicy == corev1.DNSClusterFirst) {
		spec.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	}
}

// PrependEnv puts variables first in every container, so that the user's own can
// refer to them as $(NAME). A container keeps its own value of any that it sets.
func PrependEnv(spec *corev1.PodSpec, vars ...corev1.EnvVar) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			c := &containers[i]
			c.Env = slices.Concat(kube.Filter(vars, func(v corev1.EnvVar) bool { return !SetsEnv(c, v.Name) }), c.Env)
		}
	}
}

// SetEnv gives a container's variable a value, in its place if the container has it. The API server warns of a second entry.
func SetEnv(c *corev1.Container, variable corev1.EnvVar) {
	if !SetsEnv(c, variable.Name) {
		c.Env = append(c.Env, variable)
	}
	for i := range c.Env {
		if c.Env[i].Name == variable.Name {
			c.Env[i] = variable
		}
	}
}

// SetsEnv reports whether a container lists a variable.
func SetsEnv(c *corev1.Container, name string) bool {
	return slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return v.Name == name })
}

// EnvFromLabel is a variable that holds one of the pod's labels.
func EnvFromLabel(name, label string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + label + "']"},
	}}
}

// ForScheduling returns copies of the containers with only what the scheduler and quota go by.
func ForScheduling(containers []corev1.Container) []corev1.Container {
	trimmed := slices.Clone(containers)
	for i, c := range containers {
		trimmed[i] = corev1.Container{
			Name: c.Name, Resources: c.Resources, RestartPolicy: c.RestartPolicy, RestartPolicyRules: c.RestartPolicyRules,
			Ports: kube.Filter(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 }),
		}
	}
	return trimmed
}

// Claimed reports whether a volume comes from a PersistentVolumeClaim, and so may tie its pod to nodes.
func Claimed(volume corev1.Volume) bool {
	return volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil
}

// Constrains reports whether a volume may keep its pod from a node: a claim, or a disk that the scheduler keeps two pods of a node from sharing or counts against its limit.
func Constrains(v corev1.Volume) bool {
	return Claimed(v) || v.ISCSI != nil || v.RBD != nil || v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil ||
		v.AzureDisk != nil || v.Cinder != nil || v.PortworxVolume != nil
}

// SelectsPods reports whether the pod's node may depend on the labels of other pods.
func SelectsPods(spec *corev1.PodSpec) bool {
	a := spec.Affinity
	return len(spec.TopologySpreadConstraints) > 0 || a != nil && (a.PodAffinity != nil || a.PodAntiAffinity != nil)
}

// RequiredPodAffinity returns the terms of a pod's required affinity to other pods.
func RequiredPodAffinity(spec *corev1.PodSpec) []corev1.PodAffinityTerm {
	if spec.Affinity == nil || spec.Affinity.PodAffinity == nil {
		return nil
	}
	return spec.Affinity.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}
