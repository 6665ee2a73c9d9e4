// Package v1alpha1 exists so that the CRD also serves the older version, which Koordinator's scheduler reads.
//
// +groupName=topology.node.k8s.io
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

// NodeResourceTopology is the NUMA layout of the node of the same name.
//
// +kubebuilder:resource:scope=Cluster,shortName=node-res-topo
type NodeResourceTopology struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// TopologyPolicies has one value, made of the policy and scope of the kubelet's topology manager.
	TopologyPolicies []string `json:"topologyPolicies"`
	// Zones has an entry for each NUMA node.
	Zones []topology.Zone `json:"zones"`
}
