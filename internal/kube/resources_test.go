package kube

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestAmount(t *testing.T) {
	for want, tc := range map[string]struct {
		name     corev1.ResourceName
		quantity string
	}{
		"32Mi of memory":         {"memory", "32Mi"},
		"1Gi of requests.memory": {"requests.memory", "1024Mi"},
		"1 CPU core":             {"cpu", "1000m"},
		"1.5 CPU cores":          {"cpu", "1500m"},
		"300m requests.cpu":      {"requests.cpu", "0.3"},
		"1 pod":                  {"pods", "1"},
		"2 pods":                 {"pods", "2"},
		"8 nvidia.com/gpu":       {"nvidia.com/gpu", "8"},
	} {
		if got := Amount(tc.name, resource.MustParse(tc.quantity)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
