package api

import (
	"k8s.io/apimachinery/pkg/util/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A CRD's schema admits a few values that Go cannot hold, such as the quantity
// 1e1.5. One such object would fail the list that holds it, and with that every
// other set's reconciliation, so these two kinds decode without their spec instead.

// UnmarshalJSON keeps a set whose spec does not decode, and sets Unreadable.
func (s *PodCliqueSet) UnmarshalJSON(data []byte) error {
	type plain PodCliqueSet
	*s = PodCliqueSet{}
	specErr := json.Unmarshal(data, (*plain)(s))
	if specErr == nil {
		return nil
	}
	var rest withoutSpec[PodCliqueSetStatus]
	if err := json.Unmarshal(data, &rest); err != nil {
		return err
	}
	*s = PodCliqueSet{TypeMeta: rest.TypeMeta, ObjectMeta: rest.Metadata, Status: rest.Status, Unreadable: specErr.Error()}
	return nil
}

// UnmarshalJSON keeps a clique whose spec does not decode, and sets Unreadable.
func (c *PodClique) UnmarshalJSON(data []byte) error {
	type plain PodClique
	*c = PodClique{}
	specErr := json.Unmarshal(data, (*plain)(c))
	if specErr == nil {
		return nil
	}
	var rest withoutSpec[PodCliqueStatus]
	if err := json.Unmarshal(data, &rest); err != nil {
		return err
	}
	*c = PodClique{TypeMeta: rest.TypeMeta, ObjectMeta: rest.Metadata, Status: rest.Status, Unreadable: specErr.Error()}
	return nil
}

// +kubebuilder:object:generate=false
type withoutSpec[Status any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Status          Status            `json:"status"`
}
