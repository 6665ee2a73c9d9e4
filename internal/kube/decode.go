package kube

import (
	stdjson "encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/json"
)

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
	if specErr := json.Unmarshal(parts.Spec, spec); specErr != nil {
		*spec, unreadable = *new(Spec), specErr.Error()
	}
	return unreadable, nil
}
