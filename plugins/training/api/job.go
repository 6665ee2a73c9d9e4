package api

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Job is what TFJob and PyTorchJob have in common.
//
// +kubebuilder:object:generate=false
type Job interface {
	client.Object
	Framework() Framework
	ReplicaSpecs() map[ReplicaType]ReplicaSpec
	Policy() *RunPolicy
	State() *JobStatus
	// Validate applies every rule that needs no cluster.
	Validate() field.ErrorList
	// Memory estimates what the children of a job take of the agent's.
	Memory() int64
	// Warnings name what is valid, and not honoured or likely a slip.
	Warnings() []Warning
}

// JobList is a list of one kind of Job.
//
// +kubebuilder:object:generate=false
type JobList interface {
	client.ObjectList
	Jobs() []Job
}

// Framework is the fixed facts of one kind of Job.
//
// +kubebuilder:object:generate=false
type Framework struct {
	Kind string
	// ReplicasField is the field of the spec that holds the replica types.
	ReplicasField string
	// Container is the name of the main container, and PortName that of the port on which its peers reach it.
	Container, PortName string
	Port                int32
	RestartPolicy       RestartPolicy
	// Types lists the replica types in the order in which they count toward a gang's minimum.
	Types []ReplicaType
	// New and NewList make empty objects.
	New     func() Job
	NewList func() JobList
}

// Frameworks lists the kinds of Job.
func Frameworks() []Framework { return []Framework{TensorFlow(), PyTorch()} }

// ReplicaType is the part that a pod plays.
type ReplicaType string

// The replica types.
const (
	Chief     ReplicaType = "Chief"
	Master    ReplicaType = "Master"
	PS        ReplicaType = "PS"
	Worker    ReplicaType = "Worker"
	Evaluator ReplicaType = "Evaluator"
)

// ReplicaSpec is the pods of one type.
type ReplicaSpec struct {
	// Replicas is how many there are. The default is 1.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10000
	Replicas *int32 `json:"replicas,omitempty"`
	// Template is the pod. An edit replaces all pods: at once if none has a node, and otherwise when the first must be replaced.
	Template corev1.PodTemplateSpec `json:"template"`
	// RestartPolicy says what follows a pod's failure, and overrides the template's.
	// The default is Never for TensorFlow and OnFailure for PyTorch.
	// +kubebuilder:validation:Enum="";Always;OnFailure;Never;ExitCode
	RestartPolicy RestartPolicy `json:"restartPolicy,omitempty"`
}

// RestartPolicy says what follows a pod's failure.
type RestartPolicy string

// The restart policies.
const (
	RestartAlways    RestartPolicy = "Always"
	RestartOnFailure RestartPolicy = "OnFailure"
	RestartNever     RestartPolicy = "Never"
	// RestartExitCode replaces a pod that a signal killed, and fails the job for any other.
	RestartExitCode RestartPolicy = "ExitCode"
)

// RunPolicy bounds a job's run, and says what is left of it afterwards.
//
// +kubebuilder:validation:XValidation:rule="has(self.managedBy) == has(oldSelf.managedBy) && (!has(self.managedBy) || self.managedBy == oldSelf.managedBy)",message="managedBy cannot be changed; delete the job and create it again"
type RunPolicy struct {
	// CleanPodPolicy says which pods are deleted when the job ends: None, those still Running, or All.
	// Without it, ended pods stay, and the others are stopped, but for workers and evaluators that are still at work after a success.
	// +kubebuilder:validation:Enum="";None;Running;All
	CleanPodPolicy CleanPodPolicy `json:"cleanPodPolicy,omitempty"`
	// TTLSecondsAfterFinished deletes the job this long after it has ended.
	// +kubebuilder:validation:Minimum=0
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
	// ActiveDeadlineSeconds fails the job this long after status.startTime, time in the queue included.
	// +kubebuilder:validation:Minimum=0
	ActiveDeadlineSeconds *int64 `json:"activeDeadlineSeconds,omitempty"`
	// BackoffLimit fails the job once status.failures reaches it. Without it there is no limit.
	// +kubebuilder:validation:Minimum=0
	BackoffLimit *int32 `json:"backoffLimit,omitempty"`
	// Suspend deletes the pods and keeps the job.
	// +kubebuilder:default=false
	Suspend bool `json:"suspend,omitempty"`
	// ManagedBy set to kueue.x-k8s.io/multikueue leaves the job to Kueue.
	// +kubebuilder:validation:Enum=kubeflow.org/training-operator;kueue.x-k8s.io/multikueue
	// +kubebuilder:validation:MaxLength=63
	ManagedBy string `json:"managedBy,omitempty"`
	// SchedulingPolicy shapes the gang.
	SchedulingPolicy *SchedulingPolicy `json:"schedulingPolicy,omitempty"`
}

// CleanPodPolicy says which pods are deleted when a job ends.
type CleanPodPolicy string

// The clean-up policies.
const (
	CleanNone    CleanPodPolicy = "None"
	CleanRunning CleanPodPolicy = "Running"
	CleanAll     CleanPodPolicy = "All"
)

// The values of RunPolicy.ManagedBy.
const (
	ManagedByOperator   = "kubeflow.org/training-operator"
	ManagedByMultiKueue = "kueue.x-k8s.io/multikueue"
)

// SchedulingPolicy shapes a job's gang.
type SchedulingPolicy struct {
	// MinAvailable is how many pods must start together. The default is all, or an elastic job's minReplicas.
	// +kubebuilder:validation:Minimum=0
	MinAvailable *int32 `json:"minAvailable,omitempty"`
	// Queue is Volcano's or KAI's.
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="the queue cannot be changed; delete the job and create it again"
	Queue string `json:"queue,omitempty"`
	// PriorityClass is that of the pods whose template names none.
	PriorityClass string `json:"priorityClass,omitempty"`
	// MinResources is passed to Volcano and the coscheduling plugin. The default is what the minimum requests.
	MinResources corev1.ResourceList `json:"minResources,omitempty"`
	// ScheduleTimeoutSeconds is passed to the coscheduling plugin.
	ScheduleTimeoutSeconds *int32 `json:"scheduleTimeoutSeconds,omitempty"`
}
