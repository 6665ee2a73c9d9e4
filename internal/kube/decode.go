package kube

import (
	stdjson "encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

// MaxSpecValues bounds what a spec takes once it is decoded: an empty item is 3 bytes of JSON, and a struct of up to 400.
const MaxSpecValues = 100_000

// DecodeLeniently fills in the parts of an object. If only the spec does not decode, it leaves that empty and says why.
//
// A CRD's schema admits a few values that Go cannot hold, such as the quantity 1e1.5. One such
// object would otherwise fail the list that holds it, and with that every other's reconciliation.
func DecodeLeniently[Spec, Status any](data []byte, kind *metav1.TypeMeta, metadata *metav1.ObjectMeta, spec *Spec, status *Status) (unreadable string, err error) {
	parts := struct {
		*metav1.TypeMeta `json:",inline"`
		Metadata         *metav1.ObjectMeta `json:"metadata"`
		Spec             stdjson.RawMessage `json:"spec"`
		Status           *Status            `json:"status"`
	}{TypeMeta: kind, Metadata: metadata, Status: status}
	if err := json.Unmarshal(data, &parts); err != nil || len(parts.Spec) == 0 {
		return "", err
	}
	if countValues(parts.Spec) > MaxSpecValues {
		return fmt.Sprintf("it has more than %d fields and list items, which is the limit", MaxSpecValues), nil
	}
	if specErr := json.Unmarshal(parts.Spec, spec); specErr != nil {
		*spec, unreadable = *new(Spec), specErr.Error()
	}
	return unreadable, nil
}

// countValues counts the fields and list items of valid JSON. An empty object or list counts as if it had one.
func countValues(data []byte) (count int) {
	quoted := false
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case !quoted && (c == ',' || c == '{' || c == '['):
			count++
		}
	}
	return count
}
