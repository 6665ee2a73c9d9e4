package live

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// trim drops the bulky fields that no view draws. It keeps more than the agent's
// cache does, since it cannot know what a plugin's tab reads.
func trim(obj client.Object) {
	obj.SetManagedFields(nil)
	if annotations := obj.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		obj.SetAnnotations(annotations)
	}
	switch obj := obj.(type) {
	case *corev1.Node:
		obj.Status.Images = nil
	case *corev1.Pod:
		for _, containers := range [][]corev1.Container{obj.Spec.InitContainers, obj.Spec.Containers} {
			for i := range containers {
				c := &containers[i]
				c.Command, c.Args, c.Env, c.EnvFrom = nil, nil, nil, nil
				c.LivenessProbe, c.ReadinessProbe, c.StartupProbe, c.Lifecycle = nil, nil, nil, nil
			}
		}
		for i := range obj.Spec.Volumes {
			if projected := obj.Spec.Volumes[i].Projected; projected != nil {
				projected.Sources = nil
			}
		}
	}
}
