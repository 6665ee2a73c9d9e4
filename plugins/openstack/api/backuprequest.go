package api

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// OpenStackBackupRequest saves its namespace's deployment into a Backup, or restores one. It is carried out once.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osbackuprequest;osbackuprequests
// +kubebuilder:printcolumn:name="Operation",type=string,JSONPath=`.spec.mode`
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=`.spec.restoreSource`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.currentState`
// +kubebuilder:printcolumn:name="Completion Timestamp",type=string,JSONPath=`.status.completionTimestamp`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.status=="True")].message`
type OpenStackBackupRequest struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed; make another request"
	Spec   BackupRequestSpec   `json:"spec"`
	Status BackupRequestStatus `json:"status,omitzero"`
}

// OpenStackBackupRequestList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackBackupRequestList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackBackupRequest `json:"items"`
}

// The states of a request: those of a save, and those of a restore.
const (
	Quiescing State = "Quiescing"
	Saving    State = "Saving"
	Saved     State = "Saved"
	SaveError State = "Save Error"

	Cleaning     State = "Cleaning"
	Loading      State = "Loading"
	Reconciling  State = "Reconciling"
	Restored     State = "Restored"
	RestoreError State = "Restore Error"
)

// Progress implements Object.
func (o *OpenStackBackupRequest) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object. CurrentState is the record of how far the request has come, so
// an obstacle never replaces it: a restore that forgot its step would delete everything again.
func (o *OpenStackBackupRequest) ShowState(state State, _ string) any {
	if obstacle := state == Waiting || state == Error; !obstacle || !o.Begun() {
		o.Status.CurrentState = state
	}
	return o.Status
}

// Begun reports whether the request has been accepted, or turned down for good.
func (o *OpenStackBackupRequest) Begun() bool {
	return !slices.Contains([]State{"", Waiting, Error}, o.Status.CurrentState)
}

// Ended reports whether nothing more will be done for the request.
func (o *OpenStackBackupRequest) Ended() bool {
	return slices.Contains([]State{Saved, SaveError, Restored, RestoreError}, o.Status.CurrentState)
}

// InProgress reports whether work is still to come. None is for a request that was deleted, whatever finalizer keeps it,
// nor for an invalid one, which cannot be corrected.
func (o *OpenStackBackupRequest) InProgress() bool {
	return !o.Ended() && o.DeletionTimestamp == nil && (o.Begun() || len(Validate(o)) == 0)
}

// Holds reports whether the namespace's other objects must be left as they are for now.
func (o *OpenStackBackupRequest) Holds() bool {
	return o.InProgress() && slices.Contains([]State{Saving, Cleaning, Loading}, o.Status.CurrentState)
}

// BackupMode is what a request asks for.
//
// +kubebuilder:validation:Enum=save;restore;cleanRestore
type BackupMode string

// The modes.
const (
	ModeSave         BackupMode = "save"
	ModeRestore      BackupMode = "restore"
	ModeCleanRestore BackupMode = "cleanRestore"
)

// BackupRequestSpec cannot be changed.
//
// +kubebuilder:validation:XValidation:rule="self.mode == 'save' || (has(self.restoreSource) && size(self.restoreSource) > 0)",message="a restore needs restoreSource"
type BackupRequestSpec struct {
	// restore creates what is missing. cleanRestore first deletes the deployment, and so destroys its machines' disks.
	// +kubebuilder:default=save
	Mode BackupMode `json:"mode,omitempty"`
	// The Backup to restore.
	// +kubebuilder:validation:MaxLength=253
	RestoreSource string `json:"restoreSource,omitempty"`
	// Further ConfigMaps for save to take, or for cleanRestore to delete.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	AdditionalConfigMaps []string `json:"additionalConfigMaps,omitempty"`
	// Further Secrets for save to take, or for cleanRestore to delete.
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=253
	AdditionalSecrets []string `json:"additionalSecrets,omitempty"`
}

// BackupRequestStatus is how far the request has come.
type BackupRequestStatus struct {
	Progress `json:",inline"`
	// +optional
	CurrentState State `json:"currentState"`
	// When the request succeeded.
	CompletionTimestamp *metav1.Time `json:"completionTimestamp,omitempty"`
	// The Backup that a save has written.
	Backup string `json:"backup,omitempty"`
	// What a clean restore destroys and its backup cannot bring back. Each entry is written before its loss.
	Discarded []string `json:"discarded,omitempty"`
}

func (s *BackupRequestSpec) validate(path *field.Path) (errs field.ErrorList) {
	check := func(at *field.Path, name string) {
		errs = append(errs, invalid(at, name, validation.IsDNS1123Subdomain(name))...)
	}
	switch source := path.Child("restoreSource"); {
	case s.Mode == ModeSave:
	case s.RestoreSource == "":
		errs = append(errs, field.Required(source, "the Backup to restore"))
	default:
		check(source, s.RestoreSource)
	}
	for i, name := range s.AdditionalConfigMaps {
		check(path.Child("additionalConfigMaps").Index(i), name)
	}
	for i, name := range s.AdditionalSecrets {
		check(path.Child("additionalSecrets").Index(i), name)
	}
	return errs
}
