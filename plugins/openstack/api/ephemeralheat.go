package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// OpenStackEphemeralHeat is a Heat with a database and a message queue of its own, which keeps nothing and needs no Keystone.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osephemeralheat;osephemeralheats
// +kubebuilder:printcolumn:name="Active",type=boolean,JSONPath=`.status.active`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.status=="True")].message`
type OpenStackEphemeralHeat struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   EphemeralHeatSpec   `json:"spec,omitzero"`
	Status EphemeralHeatStatus `json:"status,omitzero"`
}

// OpenStackEphemeralHeatList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackEphemeralHeatList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackEphemeralHeat `json:"items"`
}

// Progress implements Object.
func (o *OpenStackEphemeralHeat) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackEphemeralHeat) ShowState(state State, _ string) any {
	o.Status.Active = state == Provisioned
	return o.Status
}

// EphemeralHeatSpec is the images and the settings of a Heat.
type EphemeralHeatSpec struct {
	// The run that the instance serves. A change starts it afresh.
	ConfigHash string `json:"configHash,omitempty"`
	// If empty, the installation's option openstack.heat-api-image.
	HeatAPIImageURL string `json:"heatAPIImageURL,omitempty"`
	// If empty, the installation's option openstack.heat-engine-image.
	HeatEngineImageURL string `json:"heatEngineImageURL,omitempty"`
	// If empty, the installation's option openstack.mariadb-image.
	MariaDBImageURL string `json:"mariadbImageURL,omitempty"`
	// If empty, the installation's option openstack.rabbitmq-image.
	RabbitImageURL string `json:"rabbitImageURL,omitempty"`
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=64
	HeatEngineReplicas int32        `json:"heatEngineReplicas,omitempty"`
	HeatOverride       HeatOverride `json:"heatOverride,omitzero"`
}

// HeatOverride changes Heat's settings.
type HeatOverride struct {
	// Settings in the format of heat.conf, which are read after all others.
	CustomServiceConfig string `json:"customServiceConfig,omitempty"`
}

// EphemeralHeatStatus says whether Heat can be used.
type EphemeralHeatStatus struct {
	Progress `json:",inline"`
	// Whether the database, the queue, the API and the engines are all ready.
	// +optional
	Active bool `json:"active"`
}
