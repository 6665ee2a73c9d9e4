package api

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// TFJob starts a supervisor, and once that is ready a kubeflow.org TFJob of the same name: the native job.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Supervisor,type=string,JSONPath=`.status.aimaster.aimasterPodPhase`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type TFJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the run and its supervisor. Edits do not reach a native job that exists.
	Spec TFJobSpec `json:"spec"`
	// Status is the native job's, and the supervisor's.
	// +optional
	Status TFJobStatus `json:"status,omitzero"`

	// Unreadable says why the stored spec does not decode, or is empty.
	Unreadable string `json:"-"`
}

// TFJobList is a list of TFJobs.
//
// +kubebuilder:object:root=true
type TFJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []TFJob `json:"items"`
}

// UnmarshalJSON keeps a job whose spec does not decode, and sets Unreadable.
func (j *TFJob) UnmarshalJSON(data []byte) (err error) {
	*j = TFJob{}
	j.Unreadable, err = kube.DecodeLeniently(data, &j.TypeMeta, &j.ObjectMeta, &j.Spec, &j.Status)
	return err
}

// TFJobSpec is the native job's spec, in which the replica type AIMaster is the supervisor's template.
type TFJobSpec struct {
	trainingapi.TFJobSpec `json:",inline"`
	// AIMasterSpec describes the supervisor of a job that has no replica type AIMaster.
	// +optional
	AIMasterSpec SupervisorSpec `json:"aimasterSpec,omitzero"`
}

// SupervisorSpec describes a supervisor without a template.
type SupervisorSpec struct {
	// Enabled set to false runs the native job at once, with no supervisor.
	Enabled *bool `json:"enabled,omitempty"`
	// Image is the supervisor's.
	Image string `json:"image,omitempty"`
	// ServiceAccountName is the supervisor's, which must be allowed to edit the job.
	ServiceAccountName string `json:"serviceAccountName,omitempty"`
	// RestartPolicy is the pod's. The default is Never.
	RestartPolicy corev1.RestartPolicy `json:"restartPolicy,omitempty"`
	// ExtraArgs are further arguments, separated by spaces.
	ExtraArgs string `json:"extraArgs,omitempty"`
	// JobMonitorPolicy becomes arguments too, and lets the supervisor see pods before they go.
	JobMonitorPolicy *MonitorPolicy `json:"jobMonitorPolicy,omitempty"`
}

// MonitorPolicy is passed to the supervisor, which gives each field its meaning.
type MonitorPolicy struct {
	// EnableJobRestart becomes --enable-job-restart.
	EnableJobRestart *bool `json:"enableJobRestart,omitempty"`
	// EnableLogHangDetection becomes --enable-log-hang-detection.
	EnableLogHangDetection *bool `json:"enableLogHangDetection,omitempty"`
	// EnablePodCompletedDetection becomes --enable-pod-completed-detection.
	EnablePodCompletedDetection *bool `json:"enablePodCompletedDetection,omitempty"`
	// EnableLogDirectToNas becomes --enable-log-redirect-to-nas.
	EnableLogDirectToNas *bool `json:"enableLogDirectToNas,omitempty"`
	// MaxNumOfJobRestart becomes --max-num-of-job-restart.
	MaxNumOfJobRestart *int32 `json:"maxNumOfJobRestart,omitempty"`
	// MaxNumOfSameError becomes --max-num-of-same-error.
	MaxNumOfSameError *int32 `json:"maxNumOfSameError,omitempty"`
	// LogHangIntervalInSeconds becomes --log-hang-interval-in-seconds.
	LogHangIntervalInSeconds *int32 `json:"logHangIntervalInSeconds,omitempty"`
	// PodCompletedIntervalInSeconds becomes --pod-completed-interval-in-seconds.
	PodCompletedIntervalInSeconds *int32 `json:"podCompletedIntervalInSeconds,omitempty"`
	// ExecutionMode becomes --execution-mode.
	ExecutionMode *string `json:"executionMode,omitempty"`
	// MaxToleratedFailureRate becomes --max-tolerate-failure-rate.
	MaxToleratedFailureRate *string `json:"maxToleratedFailureRate,omitempty"`
}

// TFJobStatus is the native job's status, and the supervisor's.
type TFJobStatus struct {
	trainingapi.JobStatus `json:",inline"`
	// AIMaster is how the supervisor stands.
	// +optional
	AIMaster SupervisorStatus `json:"aimaster,omitzero"`
}

// SupervisorStatus is how a supervisor stands.
type SupervisorStatus struct {
	// PodPhase is its pod's.
	PodPhase corev1.PodPhase `json:"aimasterPodPhase,omitempty"`
	// ServiceReady says that its Service exists.
	ServiceReady bool `json:"serviceReady,omitempty"`
	// Restarts counts the pods that were replaced for a failure of their own.
	Restarts int32 `json:"restarts,omitempty"`
	// Replacing is the UID of the last pod that was counted.
	Replacing types.UID `json:"replacing,omitempty"`
	// Recreating keeps the native job while it is deleted and made anew.
	Recreating *Recreation `json:"recreating,omitempty"`
}

// Recreates reports whether this very native job is being made anew.
func (s *SupervisorStatus) Recreates(native metav1.Object) bool {
	return s.Recreating != nil && s.Recreating.UID == native.GetUID()
}

// Recreation is a native job between its deletion and its successor.
type Recreation struct {
	// UID is that of the job to delete.
	UID types.UID `json:"uid"`
	// Manifest is the successor, in JSON.
	Manifest string `json:"manifest"`
}
