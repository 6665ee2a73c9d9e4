package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ResourceTopology ties one volume of an array to the PersistentVolume and the pods that use it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=rt
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Provisioner,type=string,JSONPath=`.spec.provisioner`
// +kubebuilder:printcolumn:name=VolumeHandle,type=string,JSONPath=`.spec.volumeHandle`
// +kubebuilder:printcolumn:name=Status,type=string,JSONPath=`.status.status`
// +kubebuilder:printcolumn:name=Reason,type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Synced")].reason`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ResourceTopology struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec lists the labels that the volume should have.
	// +optional
	Spec ResourceTopologySpec `json:"spec"`
	// Status lists those that it has.
	// +optional
	Status ResourceTopologyStatus `json:"status,omitzero"`
}

// ResourceTopologyList is a list of ResourceTopologies.
//
// +kubebuilder:object:root=true
type ResourceTopologyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ResourceTopology `json:"items"`
}

// ResourceTopologySpec names a volume and its users.
type ResourceTopologySpec struct {
	// Provisioner is the name by which the label provider must answer. It is not the CSI driver's.
	Provisioner string `json:"provisioner"`
	// VolumeHandle is how the CSI driver and the provider know the volume.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the handle cannot change, or the old volume would keep its labels; delete the object instead"
	VolumeHandle string `json:"volumeHandle"`
	// Tags are the labels wanted. The controller maintains those of pods and of the PersistentVolume, and ignores other kinds.
	Tags []Tag `json:"tags"`
}

// ResourceTopologyStatus is what is known of the array, which cannot be read back.
type ResourceTopologyStatus struct {
	// Status is Pending while labels are to be changed, Normal when none is, and Deleting at the end.
	Status Phase `json:"status,omitempty"`
	// Tags are the labels that the provider has created, and not yet deleted.
	Tags []Tag `json:"tags,omitempty"`
	// UnconfirmedTags may or may not be on the array: a call about each was due, and no success has been recorded.
	UnconfirmedTags []Tag `json:"unconfirmedTags,omitempty"`
	// Conditions holds Synced, which says why the array lags if it does.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Tag is one label. It has no UID, so a pod and its successor of the same name share it.
type Tag struct {
	Reference `json:",inline"`
	// Owner is kept as it is written, and is no part of the label.
	Owner Reference `json:"owner,omitzero"`
}

// Reference names an object.
type Reference struct {
	APIVersion string `json:"apiVersion,omitempty"`
	Kind       string `json:"kind,omitempty"`
	// Namespace is empty for a PersistentVolume.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's, and the text of the label.
	Name string `json:"name,omitempty"`
}

// Phase sums up the status in a word.
type Phase string

// The phases.
const (
	PhasePending  Phase = "Pending"
	PhaseNormal   Phase = "Normal"
	PhaseDeleting Phase = "Deleting"
)

// ConditionSynced is true when the array has every label that it should, and no other.
const ConditionSynced = "Synced"

// The reasons of ConditionSynced. All but the first two need attention.
const (
	ReasonSynced   = "Synced"
	ReasonUpdating = "Updating"
	// ReasonUnreachable: nothing answers on the socket.
	ReasonUnreachable = "ProviderUnreachable"
	// ReasonTimeout: a call passed its deadline.
	ReasonTimeout = "ProviderTimeout"
	// ReasonFailed: the provider answered with an error.
	ReasonFailed = "ProviderFailed"
	// ReasonRefused: the provider calls the request invalid, so it is not repeated until something changes.
	ReasonRefused = "ProviderRefused"
	// ReasonMismatch: the provider has another name, or no label service.
	ReasonMismatch = "ProviderMismatch"
	// ReasonTooManyPods: the object has no room for all the volume's pods.
	ReasonTooManyPods = "TooManyPods"
)
