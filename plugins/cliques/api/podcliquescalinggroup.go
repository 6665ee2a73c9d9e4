package api

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PodCliqueScalingGroup is copies of cliques that scale as one unit. Its set creates it; users scale it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=pcsg
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.replicas,statuspath=.status.replicas,selectorpath=.status.selector
// +kubebuilder:printcolumn:name=MinAvail,type=integer,JSONPath=`.spec.minAvailable`
// +kubebuilder:printcolumn:name=Replicas,type=integer,JSONPath=`.spec.replicas`
// +kubebuilder:printcolumn:name=Available,type=integer,JSONPath=`.status.availableReplicas`
// +kubebuilder:printcolumn:name=Scheduled,type=integer,JSONPath=`.status.scheduledReplicas`
// +kubebuilder:printcolumn:name=Updated,type=integer,JSONPath=`.status.updatedReplicas`
// +kubebuilder:printcolumn:name=PCLQs-Updated,type=integer,JSONPath=`.status.updateProgress.updatedPodCliquesCount`
// +kubebuilder:printcolumn:name=PCLQs-Total,type=integer,JSONPath=`.status.updateProgress.totalPodCliquesCount`
// +kubebuilder:printcolumn:name=MinBreached,type=string,JSONPath=`.status.conditions[?(@.type=="MinAvailableBreached")].status`,priority=1
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type PodCliqueScalingGroup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the group's size and members.
	Spec PodCliqueScalingGroupSpec `json:"spec"`
	// Status counts the copies.
	// +optional
	Status PodCliqueScalingGroupStatus `json:"status,omitzero"`
}

// PodCliqueScalingGroupList is a list of PodCliqueScalingGroups.
//
// +kubebuilder:object:root=true
type PodCliqueScalingGroupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PodCliqueScalingGroup `json:"items"`
}

// PodCliqueScalingGroupSpec is a group's size and members.
type PodCliqueScalingGroupSpec struct {
	// Replicas is the number of copies.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=0
	Replicas int32 `json:"replicas"`
	// MinAvailable is how many copies belong to the base gang.
	// +kubebuilder:default=1
	MinAvailable *int32 `json:"minAvailable,omitempty"`
	// CliqueNames are the members, by template name.
	CliqueNames []string `json:"cliqueNames"`
}

// PodCliqueScalingGroupStatus counts a group's copies.
type PodCliqueScalingGroupStatus struct {
	// ObservedGeneration is the latest generation for which every member exists.
	ObservedGeneration *int64 `json:"observedGeneration,omitempty"`
	// Conditions include MinAvailableBreached.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// LastErrors are the writes that the API server refuses at present.
	LastErrors []LastError `json:"lastErrors,omitempty"`
	// Replicas repeats spec.replicas, for the scale subresource.
	Replicas int32 `json:"replicas,omitempty"`
	// ScheduledReplicas counts the copies in which every clique has its minimum on nodes.
	// +kubebuilder:default=0
	ScheduledReplicas int32 `json:"scheduledReplicas"`
	// AvailableReplicas counts the copies in which every clique has its minimum ready.
	// +kubebuilder:default=0
	AvailableReplicas int32 `json:"availableReplicas"`
	// UpdatedReplicas counts the available copies that run the current template.
	// +kubebuilder:default=0
	UpdatedReplicas int32 `json:"updatedReplicas"`
	// Selector matches the group's pods.
	Selector string `json:"selector,omitempty"`
	// CurrentPodCliqueSetGenerationHash is the last hash of the set that all members ran.
	CurrentPodCliqueSetGenerationHash string `json:"currentPodCliqueSetGenerationHash,omitempty"`
	// UpdateProgress follows a change of the template.
	UpdateProgress *GroupUpdateProgress `json:"updateProgress,omitempty"`
}

// GroupUpdateProgress follows a change of a group's templates.
type GroupUpdateProgress struct {
	UpdateTimes `json:",inline"`
	// PodCliqueSetGenerationHash is the set's hash that the update leads to.
	PodCliqueSetGenerationHash string `json:"podCliqueSetGenerationHash"`
	// UpdatedPodCliquesCount counts the members that are done.
	// +optional
	// +kubebuilder:default=0
	UpdatedPodCliquesCount int32 `json:"updatedPodCliquesCount"`
	// TotalPodCliquesCount counts all members.
	// +optional
	// +kubebuilder:default=0
	TotalPodCliquesCount int32 `json:"totalPodCliquesCount"`
	// PlacedReplicas is the most copies that have had nodes during the update, which waits for no more than that.
	PlacedReplicas int32 `json:"placedReplicas,omitempty"`
	// ReadyReplicaIndicesSelectedToUpdate names the available copies that were given up for it.
	ReadyReplicaIndicesSelectedToUpdate *SelectedReplicas `json:"readyReplicaIndicesSelectedToUpdate,omitempty"`
}

// SelectedReplicas names the copies that an update replaces.
type SelectedReplicas struct {
	// Current is being replaced.
	Current int32 `json:"current"`
	// Completed have been.
	Completed []int32 `json:"completed,omitempty"`
}
