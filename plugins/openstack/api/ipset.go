package api

import (
	"maps"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenStackIPSet names the hosts of a role, and asks for their addresses.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osipset;osipsets;osips
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.spec.hostCount`
// +kubebuilder:printcolumn:name="Reserved",type=integer,JSONPath=`.status.reserved`
// +kubebuilder:printcolumn:name="Networks",type=integer,JSONPath=`.status.networks`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.status=="True")].type`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.status=="True")].message`
type OpenStackIPSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   IPSetSpec   `json:"spec"`
	Status IPSetStatus `json:"status,omitzero"`
}

// OpenStackIPSetList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackIPSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackIPSet `json:"items"`
}

// Progress implements Object.
func (o *OpenStackIPSet) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackIPSet) ShowState(State, string) any { return o.Status }

// IPSetSpec is usually written by the hosts' owner.
type IPSetSpec struct {
	// In lower case, it starts the hostnames.
	// +kubebuilder:validation:MaxLength=48
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	RoleName string `json:"roleName"`
	// Lowering it removes nobody; deletedHosts does.
	// +kubebuilder:default=0
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2000
	HostCount int `json:"hostCount"`
	// The names of subnets.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:default={ctlplane}
	Networks []string `json:"networks,omitempty"`
	// The one host is a virtual IP, and its name has no index.
	// +kubebuilder:default=false
	VIP bool `json:"vip,omitempty"`
	// The virtual IP is that of a single service.
	// +kubebuilder:default=false
	ServiceVIP bool `json:"serviceVIP,omitempty"`
	// Whether TripleO is told of the addresses.
	// +kubebuilder:default=true
	AddToPredictableIPs *bool `json:"addToPredictableIPs,omitempty"`
	// Hostnames to remove.
	DeletedHosts []string `json:"deletedHosts,omitempty"`
}

// IPSetStatus is the record of the role's hostnames.
type IPSetStatus struct {
	Progress `json:",inline"`
	// +mapType=atomic
	Hosts map[string]Address `json:"hosts,omitempty"`
	// How many hosts have all their addresses.
	// +optional
	Reserved int `json:"reserved"`
	// How many subnets they are on.
	// +optional
	Networks int `json:"networks"`
}

// IPSetName is the name of the IPSet that an owner makes for a role. Whoever owns that has the role.
func IPSetName(role string) string { return strings.ToLower(role) }

// OwnedBy reports whether an object of that kind controls the set.
func (o *OpenStackIPSet) OwnedBy(kind string) bool {
	ref := metav1.GetControllerOfNoCopy(o)
	return ref != nil && ref.Kind == kind
}

// ReservationKey is the set's key in a Net's roleReservations.
func (o *OpenStackIPSet) ReservationKey() string {
	if o.OwnedBy("OpenStackClient") {
		return "OpenstackClient" + o.Spec.RoleName
	}
	return o.Spec.RoleName
}

// Hostnames returns the set's hosts in order. Until the first pass has named them, they are the known ones alone.
func (o *OpenStackIPSet) Hostnames() []string {
	known := ListAnnotation(o, AnnotationKnownHosts)
	if !o.Named() {
		return known
	}
	known = slices.DeleteFunc(known, func(host string) bool { return slices.Contains(o.Spec.DeletedHosts, host) })
	names := slices.AppendSeq(known, maps.Keys(o.Status.Hosts))
	slices.Sort(names)
	return slices.Compact(names)
}

// Named reports whether a pass has named the set's hosts.
func (o *OpenStackIPSet) Named() bool { return o.Status.Networks > 0 || len(o.Status.Hosts) > 0 }
