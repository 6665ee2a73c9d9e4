// Package api holds the training.pai.ai/v1alpha1 TFJob, which wraps Kubeflow's in a supervisor.
//
// +kubebuilder:object:generate=true
// +groupName=training.pai.ai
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
	Group   = "training.pai.ai"
	Version = "v1alpha1"
	Kind    = "TFJob"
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
	scheme.AddKnownTypes(GroupVersion(), &TFJob{}, &TFJobList{})
	metav1.AddToGroupVersion(scheme, GroupVersion())
	return nil
}
