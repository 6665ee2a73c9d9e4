// Package backend reads StorageBackendClaim, by which Huawei's CSI driver describes an array. The kind is not ours.
package backend

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-grove/grove/plugins/storage/api"
)

// Claim holds the one field that we read.
type Claim struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Status struct {
		StorageType string `json:"storageType,omitempty"`
	} `json:"status"`
}

// TakesLabels reports whether the array is known to be of a type that has labels.
func (c *Claim) TakesLabels() bool {
	return c.Status.StorageType == "oceanstor-nas" || c.Status.StorageType == "oceanstor-san"
}

// DeepCopyObject implements runtime.Object.
func (c *Claim) DeepCopyObject() runtime.Object { return c.copy() }

func (c *Claim) copy() *Claim {
	return &Claim{c.TypeMeta, *c.DeepCopy(), c.Status}
}

type claimList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Claim `json:"items"`
}

func (l *claimList) DeepCopyObject() runtime.Object {
	copied := &claimList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy()}
	for i := range l.Items {
		copied.Items = append(copied.Items, *l.Items[i].copy())
	}
	return copied
}

// AddToScheme registers the kind.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypeWithName(api.GroupVersion().WithKind("StorageBackendClaim"), &Claim{})
	scheme.AddKnownTypeWithName(api.GroupVersion().WithKind("StorageBackendClaimList"), &claimList{})
	return nil
}
