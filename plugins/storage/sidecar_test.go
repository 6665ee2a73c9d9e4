package storage

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestAMissingSecretDoesNotStopTheAgentsPod(t *testing.T) {
	s, err := parseSidecar(`image: i
volumes:
- {name: a, secret: {secretName: s}}
- {name: b, configMap: {name: c}}
- {name: c, projected: {sources: [{secret: {name: s}}, {configMap: {name: c}}]}}
- {name: d, secret: {secretName: s, optional: false}}
`)
	if err != nil {
		t.Fatal(err)
	}
	v, projected := s.Volumes, s.Volumes[2].Projected.Sources
	for i, optional := range []*bool{v[0].Secret.Optional, v[1].ConfigMap.Optional, projected[0].Secret.Optional, projected[1].ConfigMap.Optional} {
		if optional == nil || !*optional {
			t.Errorf("source %d is required", i)
		}
	}
	if *v[3].Secret.Optional {
		t.Error("the user's own choice is lost")
	}
}

func TestTheProviderGetsATokenOnlyOnRequest(t *testing.T) {
	for extra, hidden := range map[string]bool{
		"": true, "automountServiceAccountToken: true": false,
		"volumeMounts: [{name: own, mountPath: " + tokenDir + "}]\nvolumes: [{name: own, secret: {secretName: token}}]": false,
	} {
		s, err := parseSidecar("image: i\n" + extra)
		if err != nil {
			t.Fatal(err)
		}
		pod := &corev1.PodSpec{Containers: []corev1.Container{{Name: "agent"}}}
		if err := s.join(pod, "/cmi"); err != nil || strings.Contains(fmt.Sprint(pod.Containers[1].VolumeMounts), noTokenVolume) != hidden {
			t.Errorf("%q: got %v, %v", extra, pod.Containers[1].VolumeMounts, err)
		}
	}
}
