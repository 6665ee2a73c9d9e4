// Package topology holds the topology.node.k8s.io/v1alpha2 NodeResourceTopology,
// and the annotations in which it carries a node's CPUs.
//
// +kubebuilder:object:generate=true
// +groupName=topology.node.k8s.io
// +versionName=v1alpha2
package topology

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The group, version, kind and resource of this API.
const (
	Group    = "topology.node.k8s.io"
	Version  = "v1alpha2"
	Kind     = "NodeResourceTopology"
	Resource = "noderesourcetopologies"
)

// GroupVersion identifies this API.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: Group, Version: Version}
}

// AddToScheme registers the kind.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &NodeResourceTopology{}, &NodeResourceTopologyList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}

// NodeResourceTopology is the NUMA layout of the node of the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:storageversion
// +kubebuilder:resource:scope=Cluster,shortName=node-res-topo
// +kubebuilder:metadata:annotations="api-approved.kubernetes.io=https://github.com/kubernetes/enhancements/pull/1870"
// +kubebuilder:printcolumn:name=Policy,type=string,JSONPath=`.topologyPolicies[0]`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type NodeResourceTopology struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// TopologyPolicies has one value, made of the policy and scope of the kubelet's topology manager.
	TopologyPolicies []string `json:"topologyPolicies,omitempty"`
	// Zones has an entry for each NUMA node.
	Zones []Zone `json:"zones"`
	// Attributes are for other reporters.
	Attributes []Attribute `json:"attributes,omitempty"`
}

// NodeResourceTopologyList is a list of NodeResourceTopologies.
//
// +kubebuilder:object:root=true
type NodeResourceTopologyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeResourceTopology `json:"items"`
}

// ZoneTypeNode is the type of a NUMA node's zone.
const ZoneTypeNode = "Node"

// ZoneName names a NUMA node's zone.
func ZoneName(numaNode int) string { return "node-" + strconv.Itoa(numaNode) }

// Zone is a part of a machine.
type Zone struct {
	// Name is node-N for NUMA node N.
	Name string `json:"name"`
	// Type is Node for a NUMA node.
	Type string `json:"type"`
	// Parent names a zone that holds this one.
	Parent string `json:"parent,omitempty"`
	// Costs are the distances to other zones.
	Costs []Cost `json:"costs,omitempty"`
	// Attributes are for other reporters.
	Attributes []Attribute `json:"attributes,omitempty"`
	// Resources are in order of name.
	Resources []ZoneResource `json:"resources,omitempty"`
}

// ZoneResource is how much of one resource a zone has. Grove gives all three figures one value.
type ZoneResource struct {
	Name        string            `json:"name"`
	Capacity    resource.Quantity `json:"capacity"`
	Allocatable resource.Quantity `json:"allocatable"`
	// Available does not fall as pods take the resource.
	Available resource.Quantity `json:"available"`
}

// Cost is the distance to the named zone.
type Cost struct {
	Name  string `json:"name"`
	Value int64  `json:"value"`
}

// Attribute is a named text.
type Attribute struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}
