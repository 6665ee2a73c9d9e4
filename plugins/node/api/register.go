// Package api holds slo.koordinator.sh/v1alpha1: NodeMetric, which says what a
// node and its pods use, and NodeSLO, which Grove reads and does not enforce.
//
// +kubebuilder:object:generate=true
// +groupName=slo.koordinator.sh
// +versionName=v1alpha1
package api

import (
	"embed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The group, version, kinds and resources of this API.
const (
	Group   = "slo.koordinator.sh"
	Version = "v1alpha1"

	KindMetric     = "NodeMetric"
	ResourceMetric = "nodemetrics"
	ResourceSLO    = "nodeslos"
)

// CRDs holds the generated definitions, that of package topology too.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// GroupVersion identifies this API.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: Group, Version: Version}
}

// AddToScheme registers the kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &NodeMetric{}, &NodeMetricList{}, &NodeSLO{}, &NodeSLOList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
