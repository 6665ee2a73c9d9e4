package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenStackMACAddress is the record of the MAC addresses that hosts have on physical networks.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osmacaddress;osmacaddresses;osmacaddr;osmacaddrs
// +kubebuilder:printcolumn:name="Reserved MACs",type=integer,JSONPath=`.status.reservedMACCount`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.currentState`
type OpenStackMACAddress struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   MACAddressSpec   `json:"spec"`
	Status MACAddressStatus `json:"status,omitzero"`
}

// OpenStackMACAddressList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackMACAddressList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackMACAddress `json:"items"`
}

// Progress implements Object.
func (o *OpenStackMACAddress) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackMACAddress) ShowState(state State, _ string) any {
	o.Status.CurrentState = state
	return o.Status
}

// MACAddressSpec is usually written by a NetConfig.
type MACAddressSpec struct {
	// +kubebuilder:validation:MinItems=1
	PhysNetworks []PhysNetwork `json:"physNetworks"`
	// By role.
	// +mapType=atomic
	RoleReservations map[string]RoleMACs `json:"roleReservations,omitempty"`
}

// RoleMACs is one role's MAC addresses.
type RoleMACs struct {
	// By hostname.
	Reservations map[string]HostMACs `json:"reservations"`
}

// HostMACs is one host's MAC addresses.
type HostMACs struct {
	// The host is gone or going, and the addresses are kept for its return.
	// +optional
	Deleted bool `json:"deleted"`
	// By physical network.
	Reservations map[string]string `json:"reservations"`
}

// MACAddressStatus repeats the spec by hostname.
type MACAddressStatus struct {
	Progress `json:",inline"`
	// +optional
	CurrentState State `json:"currentState"`
	// +mapType=atomic
	MACReservations map[string]HostMACs `json:"macReservations,omitzero"`
	// Deleted hosts count too.
	// +optional
	ReservedMACCount int `json:"reservedMACCount"`
}
