package kube

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestASpecThatIsTooWideIsNotDecoded(t *testing.T) {
	tolerations := func(n int) string { return `{"tolerations":[` + strings.Repeat("{},", n-1) + `{}]}` }
	for name, tc := range map[string]struct {
		spec    string
		refused bool
	}{
		"just within the limit": {spec: tolerations(MaxSpecValues/2 - 1)},
		"just past it":          {spec: tolerations(MaxSpecValues / 2), refused: true},
		"JSON in a text":        {spec: `{"hostname":"\\\"` + strings.Repeat(`{\"a\":[1,2]},`, MaxSpecValues) + `"}`},
	} {
		t.Run(name, func(t *testing.T) {
			var pod corev1.Pod
			unreadable, err := DecodeLeniently([]byte(`{"metadata":{"name":"a"},"spec":`+tc.spec+`}`), &pod.TypeMeta, &pod.ObjectMeta, &pod.Spec, &pod.Status)
			if err != nil || pod.Name != "a" || (unreadable != "") != tc.refused || Same(pod.Spec, corev1.PodSpec{}) != tc.refused {
				t.Errorf("got %q, %v", unreadable, err)
			}
		})
	}
}
