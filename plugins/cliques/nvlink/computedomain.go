// Package nvlink is as much of NVIDIA's ComputeDomain as it takes to ask for one.
// The kind belongs to NVIDIA's DRA driver, and most clusters do not serve it.
package nvlink

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group of ComputeDomain.
const Group = "resource.nvidia.com"

// ComputeDomain lets the GPUs of pods on several nodes reach each other's memory.
type ComputeDomain struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`
	Spec              Spec `json:"spec"`
}

// Spec has the driver make a claim template, through which pods join the domain.
type Spec struct {
	// NumNodes is 0 for a domain that grows with its pods.
	NumNodes int32 `json:"numNodes"`
	Channel  struct {
		ResourceClaimTemplate struct {
			Name string `json:"name"`
		} `json:"resourceClaimTemplate"`
	} `json:"channel"`
}

// ComputeDomainList is a list of ComputeDomains.
type ComputeDomainList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ComputeDomain `json:"items"`
}

func (d *ComputeDomain) deepCopy() *ComputeDomain {
	return &ComputeDomain{TypeMeta: d.TypeMeta, ObjectMeta: *d.DeepCopy(), Spec: d.Spec}
}

// DeepCopyObject implements runtime.Object.
func (d *ComputeDomain) DeepCopyObject() runtime.Object { return d.deepCopy() }

// DeepCopyObject implements runtime.Object.
func (l *ComputeDomainList) DeepCopyObject() runtime.Object {
	list := &ComputeDomainList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		list.Items = append(list.Items, *l.Items[i].deepCopy())
	}
	return list
}

// AddToScheme registers the kind.
func AddToScheme(scheme *runtime.Scheme) error {
	version := schema.GroupVersion{Group: Group, Version: "v1beta1"}
	scheme.AddKnownTypes(version, &ComputeDomain{}, &ComputeDomainList{})
	metav1.AddToGroupVersion(scheme, version)
	return nil
}
