package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenStackBaremetalSet is the Metal3 hosts of one role.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osbmset;osbmsets;osbms
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.spec.count`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.provisioningStatus.readyCount`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.provisioningStatus.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.provisioningStatus.reason`
type OpenStackBaremetalSet struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   BaremetalSetSpec   `json:"spec"`
	Status BaremetalSetStatus `json:"status,omitzero"`
}

// OpenStackBaremetalSetList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackBaremetalSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackBaremetalSet `json:"items"`
}

// Progress implements Object.
func (o *OpenStackBaremetalSet) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackBaremetalSet) ShowState(state State, message string) any {
	o.Status.ProvisioningStatus.Standing = Standing{state, message}
	return o.Status
}

// BaremetalSetSpec is how many hosts to claim, which, and what to put on them.
//
// +kubebuilder:validation:XValidation:rule=`(has(self.baseImageUrl) && size(self.baseImageUrl) > 0) || (has(self.provisionServerName) && size(self.provisionServerName) > 0)`,message="needs baseImageUrl or provisionServerName"
// +kubebuilder:validation:XValidation:rule=`oldSelf.count == 0 || (has(self.bmhLabelSelector) ? has(oldSelf.bmhLabelSelector) && self.bmhLabelSelector == oldSelf.bmhLabelSelector : !has(oldSelf.bmhLabelSelector))`,message="cannot be changed while count is above 0",fieldPath=".bmhLabelSelector"
// +kubebuilder:validation:XValidation:rule=`oldSelf.count == 0 || (has(self.hardwareReqs) ? has(oldSelf.hardwareReqs) && self.hardwareReqs == oldSelf.hardwareReqs : !has(oldSelf.hardwareReqs))`,message="cannot be changed while count is above 0",fieldPath=".hardwareReqs"
type BaremetalSetSpec struct {
	Boot `json:",inline"`
	// In lower case, it starts the hostnames.
	// +kubebuilder:validation:MaxLength=48
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	RoleName string `json:"roleName"`
	// To lower it, mark at least as many hosts as are to go.
	// +kubebuilder:default=0
	// +optional
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2000
	Count int `json:"count"`
	// The names of subnets.
	// +kubebuilder:validation:MinItems=1
	Networks []string `json:"networks"`
	// What the hosts call their interface on the control-plane network.
	CtlplaneInterface string `json:"ctlplaneInterface"`
	// The image, for which the set makes a ProvisionServer.
	BaseImageURL string `json:"baseImageUrl,omitempty"`
	// The digest of the file at baseImageUrl, as in sha256:HEX. The algorithm may also be sha512 or md5.
	// +kubebuilder:validation:Pattern=`^(md5:[0-9a-fA-F]{32}|sha256:[0-9a-fA-F]{64}|sha512:[0-9a-fA-F]{128})$`
	BaseImageChecksum string `json:"baseImageChecksum,omitempty"`
	// A ProvisionServer to use in place of baseImageUrl.
	ProvisionServerName string `json:"provisionServerName,omitempty"`
	// Labels that the BareMetalHosts must have.
	// +kubebuilder:validation:MaxProperties=64
	BMHLabelSelector map[string]string `json:"bmhLabelSelector,omitempty"`
	HardwareReqs     HardwareReqs      `json:"hardwareReqs,omitzero"`
}

// HardwareReqs is what a host must have. Numbers are minimums, unless exactMatch is set.
type HardwareReqs struct {
	CPU    CPUReqs    `json:"cpuReqs,omitzero"`
	Memory MemoryReqs `json:"memReqs,omitzero"`
	Disk   DiskReqs   `json:"diskReqs,omitzero"`
}

// CPUReqs is about the processors.
type CPUReqs struct {
	// +kubebuilder:validation:Enum=x86_64;ppc64le
	Arch  string   `json:"arch,omitempty"`
	Count CountReq `json:"countReq,omitzero"`
	MHz   MHzReq   `json:"mhzReq,omitzero"`
}

// MemoryReqs is about the memory.
type MemoryReqs struct {
	Size SizeReq `json:"gbReq,omitzero"`
}

// DiskReqs must be met by one disk.
type DiskReqs struct {
	Size SizeReq `json:"gbReq,omitzero"`
	SSD  SSDReq  `json:"ssdReq,omitzero"`
}

// CountReq is a number of processors.
type CountReq struct {
	// +kubebuilder:validation:Minimum=1
	Count      int64 `json:"count,omitempty"`
	ExactMatch bool  `json:"exactMatch,omitempty"`
}

// MHzReq is a clock rate.
type MHzReq struct {
	// +kubebuilder:validation:Minimum=1
	MHz        int64 `json:"mhz,omitempty"`
	ExactMatch bool  `json:"exactMatch,omitempty"`
}

// SizeReq is a size in GiB.
type SizeReq struct {
	// +kubebuilder:validation:Minimum=1
	GB         int64 `json:"gb,omitempty"`
	ExactMatch bool  `json:"exactMatch,omitempty"`
}

// SSDReq asks for a solid-state disk or, with exactMatch alone, for a rotating one.
type SSDReq struct {
	SSD        bool `json:"ssd,omitempty"`
	ExactMatch bool `json:"exactMatch,omitempty"`
}

// BaremetalSetStatus is the state of each host.
type BaremetalSetStatus struct {
	Progress           `json:",inline"`
	ProvisioningStatus SetStanding `json:"provisioningStatus,omitzero"`
	// +mapType=atomic
	BaremetalHosts map[string]Host `json:"baremetalHosts,omitempty"`
}

// ProvisionServer names the server of the set's image.
func (o *OpenStackBaremetalSet) ProvisionServer() string {
	if o.Spec.ProvisionServerName != "" {
		return o.Spec.ProvisionServerName
	}
	return o.Name + "-provisionserver"
}
