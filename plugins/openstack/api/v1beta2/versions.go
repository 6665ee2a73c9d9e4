// Package v1beta2 tells the generator of the CRDs which kinds have a second version. Its
// schema is the first's, so nothing needs converting, and programs use the types of package api.
//
// +groupName=osp-director.openstack.org
package v1beta2

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// OpenStackVMSet is the KubeVirt machines of one role.
//
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osvmset;osvmsets;osvms
// +kubebuilder:printcolumn:name="Cores",type=integer,JSONPath=`.spec.cores`
// +kubebuilder:printcolumn:name="RAM",type=integer,JSONPath=`.spec.memory`
// +kubebuilder:printcolumn:name="RootDisk",type=integer,JSONPath=`.spec.rootDisk.diskSize`
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.spec.vmCount`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.provisioningStatus.readyCount`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.provisioningStatus.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.provisioningStatus.reason`
type OpenStackVMSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   api.VMSetSpec   `json:"spec"`
	Status api.VMSetStatus `json:"status,omitzero"`
}

// OpenStackControlPlane is the virtual machines, virtual IPs, passwords and client of a cloud. A namespace has one.
//
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osctlplane;osctlplanes
// +kubebuilder:printcolumn:name="VMSets Desired",type=integer,JSONPath=`.status.provisioningStatus.desiredCount`
// +kubebuilder:printcolumn:name="VMSets Ready",type=integer,JSONPath=`.status.provisioningStatus.readyCount`
// +kubebuilder:printcolumn:name="Client Ready",type=boolean,JSONPath=`.status.provisioningStatus.clientReady`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.provisioningStatus.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.provisioningStatus.reason`
type OpenStackControlPlane struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   api.ControlPlaneSpec   `json:"spec"`
	Status api.ControlPlaneStatus `json:"status,omitzero"`
}

// OpenStackBackup is the objects of a deployment at one moment. It holds the deployment's Secrets, unencrypted.
//
// +kubebuilder:storageversion
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osbackup;osbackups
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.status=="True")].type`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.status=="True")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type OpenStackBackup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   api.BackupSpec   `json:"spec"`
	Status api.BackupStatus `json:"status,omitzero"`
}
