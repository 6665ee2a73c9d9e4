package install

import (
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func TestHoldsCRD(t *testing.T) {
	parse := func(fields string) *unstructured.Unstructured {
		crd := &unstructured.Unstructured{}
		if err := yaml.Unmarshal([]byte("{kind: CustomResourceDefinition, "+fields+"}"), crd); err != nil {
			t.Fatal(err)
		}
		return crd
	}
	const metadata = "metadata: {labels: {by: us}, annotations: {release: v2}}, "
	wanted := parse(metadata + "spec: {versions: [{name: v1}]}")
	for name, tc := range map[string]struct {
		live string
		want bool
	}{
		"as the server stores it": {metadata + "spec: {versions: [{name: v1}], conversion: {strategy: None}}", true},
		"with another's label":    {"metadata: {labels: {by: us, team: a}, annotations: {release: v2}}, spec: {versions: [{name: v1}]}", true},
		"of another release":      {"metadata: {labels: {by: us}, annotations: {release: v1}}, spec: {versions: [{name: v1}]}", false},
		"without our label":       {"metadata: {annotations: {release: v2}}, spec: {versions: [{name: v1}]}", false},
		"with one more version":   {metadata + "spec: {versions: [{name: v1}, {name: v2}]}", false},
		"with a webhook":          {metadata + "spec: {versions: [{name: v1}], conversion: {strategy: Webhook}}", false},
	} {
		if got := holdsCRD(parse(tc.live), wanted); got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
