// Package api holds the kubeflow.org/v1 training kinds, with their defaults,
// validation and the names of their children.
//
// +kubebuilder:object:generate=true
// +groupName=kubeflow.org
// +versionName=v1
package api

import (
	"embed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// The group, version and kinds of this API.
const (
	Group   = "kubeflow.org"
	Version = "v1"

	KindTFJob      = "TFJob"
	KindPyTorchJob = "PyTorchJob"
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
	scheme.AddKnownTypes(GroupVersion(), &TFJob{}, &TFJobList{}, &PyTorchJob{}, &PyTorchJobList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
