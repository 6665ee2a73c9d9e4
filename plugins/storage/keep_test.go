package storage

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"
)

func TestTheCacheKeepsTheWayFromAContainerToItsArray(t *testing.T) {
	parse := func(obj client.Object, manifest string) client.Object {
		if err := yaml.UnmarshalStrict([]byte(manifest), obj); err != nil {
			t.Fatal(err)
		}
		return obj
	}
	pod := parse(&corev1.Pod{}, `spec: {containers: [{name: c}]}`)
	keepMounts(parse(&corev1.Pod{}, `
spec:
  volumes: [{name: a, persistentVolumeClaim: {claimName: a}}, {name: b, persistentVolumeClaim: {claimName: b}}, {name: token, projected: {}}]
  containers: [{name: c, volumeMounts: [{name: token}, {name: a}], volumeDevices: [{name: b}]}]`), pod)
	if diff := cmp.Diff(parse(&corev1.Pod{}, `spec: {containers: [{name: c, volumeMounts: [{name: a}], volumeDevices: [{name: b}]}]}`), pod); diff != "" {
		t.Errorf("pod (-want +got):\n%s", diff)
	}
}
