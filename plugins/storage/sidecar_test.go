package storage

import "testing"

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
