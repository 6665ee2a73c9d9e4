package api

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// OpenStackBackup is the objects of a deployment at one moment. It holds the deployment's Secrets, unencrypted.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osbackup;osbackups
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.conditions[?(@.status=="True")].type`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.status=="True")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type OpenStackBackup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   BackupSpec   `json:"spec"`
	Status BackupStatus `json:"status,omitzero"`
}

// OpenStackBackupList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackBackupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackBackup `json:"items"`
}

// Progress implements Object.
func (o *OpenStackBackup) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackBackup) ShowState(State, string) any { return o.Status }

// BackupSpec is written by a BackupRequest.
type BackupSpec struct {
	CRs        SavedKinds `json:"crs,omitzero"`
	ConfigMaps SavedList  `json:"configMaps,omitzero"`
	Secrets    SavedList  `json:"secrets,omitzero"`
}

// SavedKinds has a list for each kind of this API that is saved.
type SavedKinds struct {
	BaremetalSets    SavedList `json:"openStackBaremetalSets,omitzero"`
	Clients          SavedList `json:"openStackClients,omitzero"`
	ConfigGenerators SavedList `json:"openStackConfigGenerators,omitzero"`
	ControlPlanes    SavedList `json:"openStackControlPlanes,omitzero"`
	IPSets           SavedList `json:"openStackIPSets,omitzero"`
	MACAddresses     SavedList `json:"openStackMACAddresses,omitzero"`
	NetAttachments   SavedList `json:"openStackNetAttachments,omitzero"`
	NetConfigs       SavedList `json:"openStackNetConfigs,omitzero"`
	Nets             SavedList `json:"openStackNets,omitzero"`
	ProvisionServers SavedList `json:"openStackProvisionServers,omitzero"`
	VMSets           SavedList `json:"openStackVMSets,omitzero"`
}

// The items have no schema, which would repeat those of thirteen kinds in each version. They are checked before a restore.

// SavedList is whole objects of one kind.
//
// +kubebuilder:pruning:PreserveUnknownFields
type SavedList struct {
	Items []runtime.RawExtension `json:"items,omitempty"`
}

// UnmarshalJSON passes over the kind and metadata that the original operator gives a list.
func (l *SavedList) UnmarshalJSON(data []byte) error {
	type plain SavedList
	return json.Unmarshal(data, (*plain)(l))
}

// BackupStatus says whether the backup is whole.
type BackupStatus struct {
	Progress `json:",inline"`
}
