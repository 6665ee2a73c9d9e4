// Package api holds the grove.io/v1alpha1 workload kinds, with their defaults,
// validation and the names of their children.
//
// +kubebuilder:object:generate=true
// +groupName=grove.io
// +versionName=v1alpha1
package api

import (
	"embed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The group, version and kinds of this API.
const (
	Group   = "grove.io"
	Version = "v1alpha1"

	KindSet    = "PodCliqueSet"
	KindGroup  = "PodCliqueScalingGroup"
	KindClique = "PodClique"
)

// CRDs holds the generated definitions, one file for each kind.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// GroupVersion identifies this API.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: Group, Version: Version}
}

// AddToScheme registers the kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(),
		&PodCliqueSet{}, &PodCliqueSetList{},
		&PodCliqueScalingGroup{}, &PodCliqueScalingGroupList{},
		&PodClique{}, &PodCliqueList{},
	)
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
