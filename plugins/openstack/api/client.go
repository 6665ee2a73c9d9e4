package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenStackClient is a long-lived pod on the cloud's networks, from which the cloud is deployed and run.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osclient;osclients
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.status=="True")].type`
type OpenStackClient struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ClientSpec   `json:"spec"`
	Status ClientStatus `json:"status,omitzero"`
}

// OpenStackClientList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackClientList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackClient `json:"items"`
}

// Progress implements Object.
func (o *OpenStackClient) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackClient) ShowState(State, string) any { return o.Status }

// ClientSpec is the pod's image, networks and credentials.
type ClientSpec struct {
	// If empty, the installation's option openstack.client-image.
	ImageURL string `json:"imageURL,omitempty"`
	// A Secret with the keys identity, authorized_keys and config.
	DeploymentSSHSecret string `json:"deploymentSSHSecret,omitempty"`
	// The value of OS_CLOUD.
	CloudName string `json:"cloudName,omitempty"`
	// The names of subnets.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:default={ctlplane,external}
	Networks     []string `json:"networks"`
	StorageClass string   `json:"storageClass,omitempty"`
	// +kubebuilder:default=42401
	RunUID *int64 `json:"runUID,omitempty"`
	// +kubebuilder:default=42401
	RunGID *int64 `json:"runGID,omitempty"`
	// A ConfigMap of certificates to trust.
	CAConfigMap string `json:"caConfigMap,omitempty"`
	// A Secret with IdMServer, IdMAdminUser, IdMAdminPassword and IdMRealm, to enrol in FreeIPA.
	IdmSecret string `json:"idmSecret,omitempty"`
}

// ClientStatus has the pod's addresses.
type ClientStatus struct {
	Progress  `json:",inline"`
	NetStatus map[string]Host `json:"netStatus,omitempty"`
}
