package api

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DefaultMTU is that of a network that states none.
const DefaultMTU = 1500

// OpenStackNet is one subnet, and the record of its addresses.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osnet;osnets
// +kubebuilder:printcolumn:name="CIDR",type=string,JSONPath=`.spec.cidr`
// +kubebuilder:printcolumn:name="DOMAIN",type=string,JSONPath=`.spec.domainName`
// +kubebuilder:printcolumn:name="MTU",type=integer,JSONPath=`.spec.mtu`
// +kubebuilder:printcolumn:name="VLAN",type=integer,JSONPath=`.spec.vlan`
// +kubebuilder:printcolumn:name="VIP",type=boolean,JSONPath=`.spec.vip`
// +kubebuilder:printcolumn:name="Gateway",type=string,JSONPath=`.spec.gateway`
// +kubebuilder:printcolumn:name="Routes",type=string,JSONPath=`.spec.routes`
// +kubebuilder:printcolumn:name="Reserved IPs",type=integer,JSONPath=`.status.reservedIpCount`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.currentState`
type OpenStackNet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NetSpec   `json:"spec"`
	Status NetStatus `json:"status,omitzero"`
}

// OpenStackNetList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackNetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackNet `json:"items"`
}

// Progress implements Object.
func (o *OpenStackNet) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackNet) ShowState(state State, _ string) any {
	o.Status.CurrentState = state
	return o.Status
}

// NetSpec is usually written by a NetConfig.
type NetSpec struct {
	Addressing `json:",inline"`
	// The network's name.
	Name string `json:"name"`
	// The subnet's name.
	NameLower string `json:"nameLower"`
	// The label ooo-attach-reference of a NetAttachment.
	AttachConfiguration string `json:"attachConfiguration"`
	// If empty, the name in lower case followed by .localdomain.
	DomainName string `json:"domainName,omitempty"`
	// +kubebuilder:default=1500
	MTU int `json:"mtu,omitempty"`
	// +kubebuilder:default=true
	VIP *bool `json:"vip,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4094
	// +optional
	VLAN int `json:"vlan"`
	// The addresses that have been given out, by role.
	RoleReservations map[string]RoleReservations `json:"roleReservations,omitempty"`
}

// RoleReservations is one role's addresses in a subnet.
type RoleReservations struct {
	// Whether TripleO is told of them.
	AddToPredictableIPs bool `json:"addToPredictableIPs"`
	// Sorted by hostname.
	Reservations []Reservation `json:"reservations"`
}

// Reservation gives an address to a hostname.
type Reservation struct {
	Hostname string `json:"hostname"`
	IP       string `json:"ip"`
	VIP      bool   `json:"vip"`
	// +kubebuilder:default=false
	ServiceVIP bool `json:"serviceVIP,omitempty"`
	// The host is gone, and the address is kept for its return.
	Deleted bool `json:"deleted"`
}

// NetStatus holds the reservations that were last found sound.
type NetStatus struct {
	Progress `json:",inline"`
	// +optional
	CurrentState State `json:"currentState"`
	// By hostname.
	// +mapType=atomic
	Reservations map[string]HeldIP `json:"reservations,omitzero"`
	// Deleted hosts count too.
	// +optional
	ReservedIPCount int `json:"reservedIpCount"`
}

// HeldIP is a host's address.
type HeldIP struct {
	IP      string `json:"ip"`
	Deleted bool   `json:"deleted"`
}

// Held returns the reservations by hostname, as the status has them.
func (s *NetSpec) Held() map[string]HeldIP {
	held := map[string]HeldIP{}
	for _, role := range s.RoleReservations {
		for _, r := range role.Reservations {
			held[r.Hostname] = HeldIP{IP: r.IP, Deleted: r.Deleted}
		}
	}
	return held
}

// ControlPlane reports whether the subnet belongs to the control-plane network.
func (s *NetSpec) ControlPlane() bool { return s.Name == ControlPlaneNetwork }

// WithPrefix adds the range's prefix length to an address.
func (a *Addressing) WithPrefix(ip string) string {
	_, bits, _ := strings.Cut(a.CIDR, "/")
	return ip + "/" + bits
}
