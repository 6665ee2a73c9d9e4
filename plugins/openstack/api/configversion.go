package api

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Annotations of a ConfigVersion.
const (
	// AnnotationCommit is the commit at which the version's branch stood.
	AnnotationCommit = "grove.io/commit"
	// AnnotationCommitted is the time of that commit, in RFC 3339. Unlike the object's age, it survives a restore.
	AnnotationCommitted = "grove.io/committed"
	// AnnotationDiffCommit is the commit that the diff leads to: where the tag latest stood.
	AnnotationDiffCommit = "grove.io/diff-commit"
	// AnnotationDiffCut is "true" if the diff was longer than MaxDiff.
	AnnotationDiffCut = "grove.io/diff-cut"
)

// MaxDiff is the most bytes of a diff that a ConfigVersion holds.
const MaxDiff = 524800

// OpenStackConfigVersion stands for one git branch of generated playbooks, which a Deploy can run.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osconfigversion;osconfigversions
// +kubebuilder:printcolumn:name="Generator",type=string,JSONPath=`.spec.configGeneratorName`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type OpenStackConfigVersion struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   ConfigVersionSpec   `json:"spec"`
	Status ConfigVersionStatus `json:"status,omitzero"`
}

// OpenStackConfigVersionList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackConfigVersionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackConfigVersion `json:"items"`
}

// Progress implements Object.
func (o *OpenStackConfigVersion) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackConfigVersion) ShowState(State, string) any { return o.Status }

// ConfigVersionSpec is written by a generator's Job.
type ConfigVersionSpec struct {
	// The branch, which is named after the hash of the generator's inputs.
	Hash string `json:"hash"`
	// The generator whose git Secret leads to the branch.
	ConfigGeneratorName string `json:"configGeneratorName"`
	// A Heat environment with which another stack can join this control plane.
	// +optional
	CtlplaneExports string `json:"ctlplaneExports"`
	// A unified diff from this branch to the one that was deployed when this object was made.
	// +optional
	Diff string `json:"diff"`
}

// ConfigVersionStatus stays empty: a version is a record, and nothing reconciles it.
type ConfigVersionStatus struct {
	Progress `json:",inline"`
}
