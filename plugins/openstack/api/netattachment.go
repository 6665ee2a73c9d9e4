package api

import (
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/json"
)

// OpenStackNetAttachment makes a bridge or SR-IOV functions on the nodes.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osnetattachment;osnetsattachment;osnetatt;osnetsatt
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.currentState`
type OpenStackNetAttachment struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NetAttachmentSpec   `json:"spec"`
	Status NetAttachmentStatus `json:"status,omitzero"`
}

// OpenStackNetAttachmentList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackNetAttachmentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackNetAttachment `json:"items"`
}

// Progress implements Object.
func (o *OpenStackNetAttachment) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackNetAttachment) ShowState(state State, _ string) any {
	o.Status.CurrentState = state
	return o.Status
}

// NetAttachmentSpec is one way onto the nodes' interfaces.
type NetAttachmentSpec struct {
	AttachConfiguration AttachConfiguration `json:"attachConfiguration"`
}

// AttachConfiguration is SR-IOV if that names a port, and else a bridge.
type AttachConfiguration struct {
	// +kubebuilder:default={}
	Bridge BridgePolicy `json:"nodeNetworkConfigurationPolicy,omitzero"`
	// +kubebuilder:default={}
	SRIOV SRIOVPolicy `json:"nodeSriovConfigurationPolicy,omitzero"`
}

// BridgePolicy is the spec of an NMState policy.
type BridgePolicy struct {
	Capture        map[string]string   `json:"capture,omitempty"`
	DesiredState   *NodeState          `json:"desiredState,omitempty"`
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	NodeSelector   map[string]string   `json:"nodeSelector,omitempty"`
}

// NodeState is a state in NMState's language, which is passed on whole.
//
// +kubebuilder:pruning:PreserveUnknownFields
// +kubebuilder:validation:XValidation:rule=`!has(oldSelf.interfaces) || !oldSelf.interfaces.exists(o, has(o.bridge)) || (has(self.interfaces) && oldSelf.interfaces.exists(o, has(o.bridge) && self.interfaces.exists(i, has(i.bridge) && i.name == o.name)))`,message="the bridge cannot be renamed"
type NodeState struct {
	// +kubebuilder:validation:MaxItems=64
	Interfaces []NodeInterface `json:"interfaces,omitempty"`
	// Raw is all of it. Interfaces is only read from there.
	Raw []byte `json:"-"`
}

// NodeInterface is an interface of the nodes.
//
// +kubebuilder:pruning:PreserveUnknownFields
type NodeInterface struct {
	// +kubebuilder:validation:MaxLength=128
	Name   string         `json:"name"`
	Bridge *BridgeOptions `json:"bridge,omitempty"`
}

// BridgeOptions make an interface a bridge.
//
// +kubebuilder:pruning:PreserveUnknownFields
type BridgeOptions struct{}

// UnmarshalJSON keeps the whole state, in the one spelling that lets two be compared.
func (s *NodeState) UnmarshalJSON(data []byte) (err error) {
	var known struct {
		Interfaces []NodeInterface `json:"interfaces"`
	}
	var whole map[string]any
	if err := errors.Join(json.Unmarshal(data, &known), json.Unmarshal(data, &whole)); err != nil {
		return err
	}
	s.Interfaces = known.Interfaces
	s.Raw, err = json.Marshal(whole)
	return err
}

// MarshalJSON returns the whole state.
func (s NodeState) MarshalJSON() ([]byte, error) {
	if len(s.Raw) == 0 {
		return []byte("{}"), nil
	}
	return s.Raw, nil
}

// SRIOVPolicy divides a port of some nodes into virtual functions.
type SRIOVPolicy struct {
	DesiredState SRIOVState        `json:"desiredState,omitzero"`
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
}

// SRIOVState is a port, and the settings of its functions.
type SRIOVState struct {
	Port   string `json:"port"`
	NumVFs int32  `json:"numVfs"`
	// The port's PCI address.
	RootDevice string `json:"rootDevice,omitempty"`
	// +kubebuilder:default=vfio-pci
	DeviceType string `json:"deviceType,omitempty"`
	// +kubebuilder:default=9000
	MTU int32 `json:"mtu,omitempty"`
	// +kubebuilder:default=on
	// +kubebuilder:validation:Enum=on;off
	SpoofCheck string `json:"spoofCheck,omitempty"`
	// +kubebuilder:default=off
	// +kubebuilder:validation:Enum=on;off
	Trust string `json:"trust,omitempty"`
}

// AttachType is bridge or sriov.
type AttachType string

// The types of attachment.
const (
	AttachBridge AttachType = "bridge"
	AttachSRIOV  AttachType = "sriov"
)

// NetAttachmentStatus is what the nodes' operator reports.
type NetAttachmentStatus struct {
	Progress `json:",inline"`
	// +optional
	CurrentState State `json:"currentState"`
	// +optional
	AttachType AttachType `json:"attachType"`
	// +optional
	BridgeName string `json:"bridgeName"`
}

// Type tells a bridge from SR-IOV.
func (c *AttachConfiguration) Type() AttachType {
	if c.SRIOV.DesiredState.Port != "" {
		return AttachSRIOV
	}
	return AttachBridge
}

// BridgeName names the first bridge among the interfaces, or is empty.
func (c *AttachConfiguration) BridgeName() string {
	if state := c.Bridge.DesiredState; state != nil && c.Type() == AttachBridge {
		for _, iface := range state.Interfaces {
			if iface.Bridge != nil {
				return iface.Name
			}
		}
	}
	return ""
}

// SRIOVNetwork names the network that an SR-IOV attachment offers to machines.
func (o *OpenStackNetAttachment) SRIOVNetwork() string { return o.Name + "-sriov-network" }
