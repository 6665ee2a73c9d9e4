// Package podspec holds what every job kind adds to its pods.
package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
)

const (
	// Gate keeps a pod from the scheduler until its whole gang has room.
	Gate = "grove.io/podgang-pending-creation"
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

// PrependEnv puts variables first in every container, so that the user's own can
// refer to them as $(NAME). They replace any of the same name.
func PrependEnv(spec *corev1.PodSpec, vars ...corev1.EnvVar) {
	replaced := func(own corev1.EnvVar) bool {
		return slices.ContainsFunc(vars, func(v corev1.EnvVar) bool { return v.Name == own.Name })
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			containers[i].Env = slices.Concat(vars, slices.DeleteFunc(containers[i].Env, replaced))
		}
	}
}

// EnvFromLabel is a variable that holds one of the pod's labels.
func EnvFromLabel(name, label string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['" + label + "']"},
	}}
}
