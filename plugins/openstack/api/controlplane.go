package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenStackControlPlane is the virtual machines, virtual IPs, passwords and client of a cloud. A namespace has one.
//
// +kubebuilder:object:root=true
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

	Spec   ControlPlaneSpec   `json:"spec"`
	Status ControlPlaneStatus `json:"status,omitzero"`
}

// OpenStackControlPlaneList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackControlPlaneList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackControlPlane `json:"items"`
}

// Progress implements Object.
func (o *OpenStackControlPlane) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackControlPlane) ShowState(state State, message string) any {
	o.Status.ProvisioningStatus.Standing = Standing{state, message}
	return o.Status
}

// ControlPlaneSpec is the roles, and the settings of the client.
type ControlPlaneSpec struct {
	// A role that is removed here leaves its VMSet.
	// +kubebuilder:validation:MaxProperties=64
	VirtualMachineRoles map[string]VMRole `json:"virtualMachineRoles"`
	// If empty, the installation's option openstack.release.
	// +kubebuilder:validation:Enum=train;wallaby;"16.2";"17.0";"17.1"
	OpenStackRelease string `json:"openStackRelease,omitempty"`
	// If empty, the installation's option openstack.client-image.
	OpenStackClientImageURL     string `json:"openStackClientImageURL,omitempty"`
	OpenStackClientStorageClass string `json:"openStackClientStorageClass,omitempty"`
	// The names of subnets.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:default={ctlplane,external}
	OpenStackClientNetworks []string `json:"openStackClientNetworks,omitempty"`
	// A Secret whose NodeRootPassword becomes root's on the machines.
	PasswordSecret string `json:"passwordSecret,omitempty"`
	// A Secret with which the client enrols in FreeIPA.
	IdmSecret string `json:"idmSecret,omitempty"`
	// A ConfigMap of certificates that the client trusts.
	CAConfigMap string `json:"caConfigMap,omitempty"`
	// On 17.x, the subnet of each service that has a virtual IP of its own. If empty, Redis and OVNDBs on internal_api.
	AdditionalServiceVIPs map[string]string `json:"additionalServiceVIPs,omitempty"`
	// Ignored: fencing is a setting of the generated configuration.
	EnableFencing bool `json:"enableFencing,omitempty"`
	// Ignored: the NetConfig has the domain.
	DomainName string `json:"domainName,omitempty"`
}

// VMRole becomes a VMSet.
type VMRole struct {
	Machine `json:",inline"`
	// In lower case, it starts the hostnames.
	// +kubebuilder:validation:MaxLength=48
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$`
	RoleName string `json:"roleName"`
	// To lower it, mark exactly the machines that are to go.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2000
	RoleCount int `json:"roleCount"`
	// Whether TripleO deploys the machines.
	// +kubebuilder:default=true
	IsTripleoRole *bool `json:"isTripleoRole,omitempty"`
}

// ControlPlaneStatus sums up the children.
type ControlPlaneStatus struct {
	Progress           `json:",inline"`
	ProvisioningStatus ControlPlaneStanding `json:"provisioningStatus,omitzero"`
	// +optional
	OSPVersion Release         `json:"ospVersion"`
	VIPStatus  map[string]Host `json:"vipStatus,omitempty"`
}

// ControlPlaneStanding counts the roles.
type ControlPlaneStanding struct {
	Standing     `json:",inline"`
	DesiredCount int `json:"desiredCount,omitempty"`
	ReadyCount   int `json:"readyCount,omitempty"`
	// Whether the client's pod is running.
	ClientReady bool `json:"clientReady,omitempty"`
}

// Release is a version of the OpenStack platform.
type Release string

// The releases.
const (
	Release162 Release = "16.2"
	Release170 Release = "17.0"
	Release171 Release = "17.1"
)

// ParseRelease takes a release's number or its upstream name.
func ParseRelease(name string) (Release, bool) {
	release, ok := map[string]Release{"train": Release162, "16.2": Release162, "17.0": Release170, "wallaby": Release171, "17.1": Release171}[name]
	return release, ok
}

// ServiceVIPs returns the subnet of each service that has its own virtual IP in a release.
func (s *ControlPlaneSpec) ServiceVIPs(release Release) map[string]string {
	switch {
	case release == Release162:
		return nil
	case len(s.AdditionalServiceVIPs) == 0:
		return map[string]string{"Redis": "internal_api", "OVNDBs": "internal_api"}
	}
	return s.AdditionalServiceVIPs
}
