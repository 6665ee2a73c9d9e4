package api

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ClusterTopologyBinding names the levels of a cluster's network, so that jobs
// can ask for one rack without knowing which node label says so.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=ct
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Domains,type=string,JSONPath=`.spec.levels[*].domain`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterTopologyBinding struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec lists the levels.
	Spec ClusterTopologyBindingSpec `json:"spec"`
	// Status says whether other schedulers have the same levels.
	// +optional
	Status ClusterTopologyBindingStatus `json:"status,omitzero"`
}

// ClusterTopologyBindingList is a list of ClusterTopologyBindings.
//
// +kubebuilder:object:root=true
type ClusterTopologyBindingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterTopologyBinding `json:"items"`
}

// ClusterTopologyBindingSpec lists the levels of a network.
type ClusterTopologyBindingSpec struct {
	// Levels go from the widest, such as a zone, to the narrowest, such as a host.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.domain == b.domain))",message="two levels have the same domain; give each a name of its own"
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.key == b.key))",message="two levels have the same key; use each node label once"
	Levels []Level `json:"levels"`
	// SchedulerTopologyBindings name other schedulers' topology objects that somebody
	// else maintains. Those are only compared with the levels, and never written.
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:XValidation:rule="self.all(a, self.exists_one(b, a.schedulerName == b.schedulerName))",message="two entries have the same schedulerName; name each scheduler once"
	SchedulerTopologyBindings []SchedulerTopologyBinding `json:"schedulerTopologyBindings,omitempty"`
}

// The schema's limits, without which the API server could not bound the cost of its rules.
const (
	MaxLevels    = 32
	MaxKeyLength = 63
)

// Level is one tier of the network.
type Level struct {
	// Domain is what jobs call the level, such as zone, block, rack or host.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^[a-z][a-z0-9-]*$`
	Domain string `json:"domain"`
	// Key is the node label whose value the nodes of one such domain share.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern=`^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$`
	Key string `json:"key"`
}

// SchedulerTopologyBinding refers to another scheduler's topology object.
type SchedulerTopologyBinding struct {
	// SchedulerName is the scheduler's, such as kai-scheduler.
	// +kubebuilder:validation:MaxLength=253
	SchedulerName string `json:"schedulerName"`
	// TopologyReference is the name of its object.
	TopologyReference string `json:"topologyReference"`
}

// ClusterTopologyBindingStatus says whether other schedulers have the same levels.
type ClusterTopologyBindingStatus struct {
	// ObservedGeneration is that of the spec which this status is about.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Conditions hold SchedulerTopologyDrift, where another scheduler has a topology object.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// SchedulerTopologyStatuses has one entry for each such scheduler.
	SchedulerTopologyStatuses []SchedulerTopologyStatus `json:"schedulerTopologyStatuses,omitempty"`
}

// SchedulerTopologyStatus compares one scheduler's topology object with the levels.
type SchedulerTopologyStatus struct {
	SchedulerTopologyBinding `json:",inline"`
	// InSync says that the object has the same node labels, in the same order.
	InSync bool `json:"inSync"`
	// SchedulerBackendTopologyObservedGeneration is the object's generation at the comparison, or 0 if it is missing.
	SchedulerBackendTopologyObservedGeneration int64 `json:"schedulerBackendTopologyObservedGeneration,omitempty"`
	// Message says what differs.
	Message string `json:"message,omitempty"`
}

// ConditionDrift is True while another scheduler's topology object differs from the levels.
const ConditionDrift = "SchedulerTopologyDrift"

// The reasons of ConditionDrift.
const (
	ReasonInSync           = "InSync"
	ReasonDrift            = "Drift"
	ReasonTopologyNotFound = "TopologyNotFound"
)

// Depth is the position of a domain among the levels, from 0 for the widest, or -1 if there is none such.
func (b *ClusterTopologyBinding) Depth(domain string) int {
	return slices.IndexFunc(b.Spec.Levels, func(level Level) bool { return level.Domain == domain })
}

// Key is a domain's node label, or "" if there is no such level.
func (b *ClusterTopologyBinding) Key(domain string) string {
	if depth := b.Depth(domain); depth >= 0 {
		return b.Spec.Levels[depth].Key
	}
	return ""
}

// Domains names the levels, widest first.
func (b *ClusterTopologyBinding) Domains() []string {
	domains := make([]string, len(b.Spec.Levels))
	for i, level := range b.Spec.Levels {
		domains[i] = level.Domain
	}
	return domains
}
