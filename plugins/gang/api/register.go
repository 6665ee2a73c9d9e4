// Package api holds the scheduler.grove.io/v1alpha1 PodGang, through which every
// job kind asks for its pods to be placed together.
//
// +kubebuilder:object:generate=true
// +groupName=scheduler.grove.io
// +versionName=v1alpha1
package api

import (
	"embed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The group, version and kind of this API.
const (
	Group   = "scheduler.grove.io"
	Version = "v1alpha1"
	Kind    = "PodGang"
)

// CRDs holds the generated definition.
//
//go:embed crds/*.yaml
var CRDs embed.FS

// GroupVersion identifies this API.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: Group, Version: Version}
}

// AddToScheme registers the kind.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion(), &PodGang{}, &PodGangList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
