package live

import (
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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
		// A thousand nodes' heartbeats would have the map drawn again without end.
		for i := range obj.Status.Conditions {
			obj.Status.Conditions[i].LastHeartbeatTime = metav1.Time{}
		}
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

// alike reports whether an update has changed only what trim drops. The update must not be shared yet.
func alike(cached, update client.Object) bool {
	if cached == nil {
		return false
	}
	defer update.SetResourceVersion(update.GetResourceVersion())
	update.SetResourceVersion(cached.GetResourceVersion())
	return reflect.DeepEqual(cached, update)
}
