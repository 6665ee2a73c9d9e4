package api

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenStackVMSet is the KubeVirt machines of one role.
//
// +kubebuilder:object:root=true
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

	Spec   VMSetSpec   `json:"spec"`
	Status VMSetStatus `json:"status,omitzero"`
}

// OpenStackVMSetList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackVMSetList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackVMSet `json:"items"`
}

// Progress implements Object.
func (o *OpenStackVMSet) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackVMSet) ShowState(state State, message string) any {
	o.Status.ProvisioningStatus.Standing = Standing{state, message}
	return o.Status
}

// VMSetSpec is how many machines there are, and what they are like.
type VMSetSpec struct {
	Machine `json:",inline"`
	Boot    `json:",inline"`
	// In lower case, it starts the hostnames.
	// +kubebuilder:validation:MaxLength=48
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9]*[A-Za-z0-9])?$`
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	RoleName string `json:"roleName"`
	// To lower it, mark exactly the machines that are to go.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=2000
	VMCount int `json:"vmCount"`
	// Whether TripleO deploys the machines.
	IsTripleoRole bool `json:"isTripleoRole"`
}

// Boot is what a machine is told when it first starts.
type Boot struct {
	// The Secret whose authorized_keys lets cloud-admin in.
	DeploymentSSHSecret string `json:"deploymentSSHSecret"`
	// A Secret whose NodeRootPassword becomes root's.
	PasswordSecret string `json:"passwordSecret,omitempty"`
	// Name servers for the first boot. If empty, the NetConfig's.
	BootstrapDNS []string `json:"bootstrapDns,omitempty"`
	// If empty, the NetConfig's.
	DNSSearchDomains []string `json:"dnsSearchDomains,omitempty"`
}

// Machine is the hardware of a role's virtual machines.
type Machine struct {
	FlatDisk `json:",inline"`
	// +kubebuilder:validation:Minimum=1
	Cores int32 `json:"cores"`
	// In GiB.
	// +kubebuilder:validation:Minimum=1
	Memory int32 `json:"memory"`
	// The names of subnets.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:default={ctlplane,external,internalapi,tenant,storage,storagemgmt}
	Networks []string `json:"networks"`
	// What the guest calls its interface on the control-plane network.
	// +kubebuilder:default=enp2s0
	CtlplaneInterface string `json:"ctlplaneInterface"`
	// +kubebuilder:validation:XValidation:rule=`!has(oldSelf.baseImageVolumeName) || (has(self.baseImageVolumeName) && self.baseImageVolumeName == oldSelf.baseImageVolumeName)`,message="baseImageVolumeName cannot be changed"
	RootDisk *Disk `json:"rootDisk,omitempty"`
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule=`self.all(d, size(d.name) > 0 && !(d.name in ['rootdisk', 'cloudinitdisk', 'fencingdisk']))`,message="each needs a name other than rootdisk, cloudinitdisk and fencingdisk"
	AdditionalDisks []Disk            `json:"additionalDisks,omitempty"`
	NodeSelector    map[string]string `json:"nodeSelector,omitempty"`
	// +kubebuilder:default=Manual
	// +kubebuilder:validation:Enum=Always;Halted;Manual;RerunOnFailure
	RunStrategy string `json:"runStrategy,omitempty"`
	// LiveMigrate unless given, and always None if a disk is ReadWriteOnce.
	// +kubebuilder:validation:Enum=None;LiveMigrate
	EvictionStrategy string `json:"evictionStrategy,omitempty"`
	// +kubebuilder:validation:Enum=auto;shared
	IOThreadsPolicy string `json:"ioThreadsPolicy,omitempty"`
	// +kubebuilder:default=false
	BlockMultiQueue bool `json:"blockMultiQueue,omitempty"`
}

// FlatDisk is the root disk as v1beta1 writes it. It counts where there is no rootDisk.
type FlatDisk struct {
	// In GiB. Superseded by rootDisk, as are the storage fields and the base image beside it.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	DiskSize int32 `json:"diskSize,omitempty"`
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	BaseImageVolumeName string `json:"baseImageVolumeName,omitempty"`
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	StorageClass string `json:"storageClass,omitempty"`
	// +kubebuilder:validation:Enum=ReadWriteOnce;ReadWriteMany
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	StorageAccessMode string `json:"storageAccessMode,omitempty"`
	// +kubebuilder:validation:Enum=Block;Filesystem
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	StorageVolumeMode string `json:"storageVolumeMode,omitempty"`
}

// Disk is a volume of each machine.
//
// +kubebuilder:validation:XValidation:rule=`self.diskSize == oldSelf.diskSize`,message="diskSize cannot be changed"
// +kubebuilder:validation:XValidation:rule=`has(self.storageClass) == has(oldSelf.storageClass)`,message="storageClass cannot be changed"
type Disk struct {
	// +kubebuilder:default=rootdisk
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$`
	Name string `json:"name,omitempty"`
	// In GiB.
	// +kubebuilder:validation:Minimum=1
	DiskSize int32 `json:"diskSize"`
	// The PersistentVolumeClaim of which the root disk is a clone.
	// +kubebuilder:validation:MaxLength=253
	BaseImageVolumeName string `json:"baseImageVolumeName,omitempty"`
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	StorageClass string `json:"storageClass,omitempty"`
	// +kubebuilder:default=ReadWriteMany
	// +kubebuilder:validation:Enum=ReadWriteOnce;ReadWriteMany
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	StorageAccessMode string `json:"storageAccessMode,omitempty"`
	// +kubebuilder:default=Filesystem
	// +kubebuilder:validation:Enum=Block;Filesystem
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	StorageVolumeMode string `json:"storageVolumeMode,omitempty"`
	// +kubebuilder:default=false
	DedicatedIOThread bool `json:"dedicatedIOThread,omitempty"`
}

// VMSetStatus is the state of each machine.
type VMSetStatus struct {
	Progress           `json:",inline"`
	ProvisioningStatus SetStanding `json:"provisioningStatus,omitzero"`
	// Whether the base image has been imported.
	BaseImageDVReady bool `json:"baseImageDVReady,omitempty"`
	// +mapType=atomic
	VMHosts map[string]Host `json:"vmHosts,omitempty"`
	// Never written.
	VMPods []string `json:"vmpods,omitempty"`
}

// RootDiskName is what a VirtualMachine calls its root disk.
const RootDiskName = "rootdisk"

// Root returns the root disk, in whichever form it was written.
func (m *Machine) Root() Disk {
	disk := Disk{
		DiskSize: m.DiskSize, BaseImageVolumeName: m.BaseImageVolumeName, StorageClass: m.StorageClass,
		StorageAccessMode: cmp.Or(m.StorageAccessMode, "ReadWriteMany"), StorageVolumeMode: cmp.Or(m.StorageVolumeMode, "Filesystem"),
	}
	if m.RootDisk != nil {
		disk = *m.RootDisk
	}
	disk.Name = RootDiskName
	return disk
}
