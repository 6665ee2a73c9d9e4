package api

import (
	"cmp"
	"strconv"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
)

// PyTorchJob is a distributed PyTorch run.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.pytorchReplicaSpecs.Worker.replicas,statuspath=.status.replicaStatuses.Worker.active,selectorpath=.status.replicaStatuses.Worker.selector
// +kubebuilder:printcolumn:name=State,type=string,JSONPath=`.status.conditions[-1:].type`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Waiting,type=string,JSONPath=`.status.conditions[?(@.type=="Waiting")].reason`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')",message="the name is part of its Services' names; start it with a letter, and use only lower-case letters, digits and '-'"
type PyTorchJob struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the run.
	Spec PyTorchJobSpec `json:"spec"`
	// Status is how it stands.
	// +optional
	Status JobStatus `json:"status,omitzero"`

	// Unreadable says why the stored spec does not decode, or is empty.
	Unreadable string `json:"-"`
}

// PyTorchJobList is a list of PyTorchJobs.
//
// +kubebuilder:object:root=true
type PyTorchJobList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []PyTorchJob `json:"items"`
}

// PyTorchJobSpec is a distributed PyTorch run.
//
// +kubebuilder:validation:XValidation:rule="!has(self.elasticPolicy) || 'Worker' in self.pytorchReplicaSpecs",message="an elasticPolicy needs the replica type Worker"
// +kubebuilder:validation:XValidation:rule="!(has(self.nprocPerNode) && has(self.elasticPolicy) && has(self.elasticPolicy.nProcPerNode))",message="elasticPolicy.nProcPerNode is the old name of nprocPerNode; keep one of them"
type PyTorchJobSpec struct {
	// PyTorchReplicaSpecs holds the pods by type: Master and Worker.
	// +kubebuilder:validation:MinProperties=1
	// +kubebuilder:validation:MaxProperties=2
	// +kubebuilder:validation:XValidation:rule="self.size() == ('Master' in self ? 1 : 0) + ('Worker' in self ? 1 : 0)",message="the replica types are Master and Worker"
	// +kubebuilder:validation:XValidation:rule="!('Master' in self) || (has(self['Master'].replicas) && self['Master'].replicas == 1)",message="set the Master's replicas to 1"
	// +kubebuilder:validation:XValidation:rule="!('Worker' in self) || !has(self['Worker'].replicas) || self['Worker'].replicas >= 1",message="give the type Worker at least 1 replica, or remove it"
	// +kubebuilder:validation:XValidation:rule="self.all(k, has(self[k].template.spec) && self[k].template.spec.containers.exists(c, c.name == 'pytorch'))",message="each template needs a container named pytorch"
	PyTorchReplicaSpecs map[ReplicaType]ReplicaSpec `json:"pytorchReplicaSpecs"`
	// RunPolicy bounds the run.
	// +optional
	// +kubebuilder:default={}
	RunPolicy RunPolicy `json:"runPolicy,omitzero"`
	// NprocPerNode is how many processes torchrun starts in each pod: a number, auto (the default), cpu or gpu.
	NprocPerNode string `json:"nprocPerNode,omitempty"`
	// ElasticPolicy lets the number of workers change during the run.
	ElasticPolicy *ElasticPolicy `json:"elasticPolicy,omitempty"`
}

// ElasticPolicy is torchrun's settings for a run whose workers come and go.
type ElasticPolicy struct {
	// MinReplicas is the fewest workers with which training goes on. The default is maxReplicas, or else the workers' number.
	// +kubebuilder:validation:Minimum=1
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// MaxReplicas is the most that take part. The default is minReplicas, or else the workers' number.
	// +kubebuilder:validation:Minimum=1
	MaxReplicas *int32 `json:"maxReplicas,omitempty"`
	// RdzvBackend is where the workers meet: c10d (the default), etcd or etcd-v2.
	RdzvBackend string `json:"rdzvBackend,omitempty"`
	// RdzvHost is the host of that meeting point. The default is the first worker.
	RdzvHost string `json:"rdzvHost,omitempty"`
	// RdzvPort is its port. The default is the workers' pytorchjob-port.
	RdzvPort *int32 `json:"rdzvPort,omitempty"`
	// RdzvID tells this run from others at the same meeting point.
	RdzvID string `json:"rdzvId,omitempty"`
	// RdzvConf holds further settings of the back end.
	RdzvConf []RdzvSetting `json:"rdzvConf,omitempty"`
	// Standalone makes each pod train by itself.
	Standalone bool `json:"standalone,omitempty"`
	// NProcPerNode is the old name of spec.nprocPerNode.
	NProcPerNode *int32 `json:"nProcPerNode,omitempty"`
	// MaxRestarts is how often torchrun restarts its processes before the container fails.
	MaxRestarts *int32 `json:"maxRestarts,omitempty"`
	// Metrics, if given, scale the workers between the bounds through a HorizontalPodAutoscaler.
	Metrics []autoscalingv2.MetricSpec `json:"metrics,omitempty"`
}

// RdzvSetting is one setting of a rendezvous back end.
type RdzvSetting struct {
	// Key is its name.
	Key string `json:"key,omitempty"`
	// Value is its value.
	Value string `json:"value,omitempty"`
}

// PyTorch is the Framework of PyTorchJob.
func PyTorch() Framework {
	return Framework{
		Kind: KindPyTorchJob, ReplicasField: "pytorchReplicaSpecs", Container: "pytorch", PortName: "pytorchjob-port", Port: 23456,
		RestartPolicy: RestartOnFailure, Types: []ReplicaType{Master, Worker},
		New: func() Job { return &PyTorchJob{} }, NewList: func() JobList { return &PyTorchJobList{} },
	}
}

// Framework is PyTorch.
func (*PyTorchJob) Framework() Framework { return PyTorch() }

// ReplicaSpecs is spec.pytorchReplicaSpecs.
func (j *PyTorchJob) ReplicaSpecs() map[ReplicaType]ReplicaSpec { return j.Spec.PyTorchReplicaSpecs }

// Policy is spec.runPolicy.
func (j *PyTorchJob) Policy() *RunPolicy { return &j.Spec.RunPolicy }

// State is the status.
func (j *PyTorchJob) State() *JobStatus { return &j.Status }

// Jobs returns the items.
func (l *PyTorchJobList) Jobs() []Job { return asJobs(l.Items) }

// UnmarshalJSON keeps a job whose spec does not decode, and sets Unreadable.
func (j *PyTorchJob) UnmarshalJSON(data []byte) (err error) {
	*j = PyTorchJob{}
	j.Unreadable, err = kube.DecodeLeniently(data, &j.TypeMeta, &j.ObjectMeta, &j.Spec, &j.Status)
	return err
}

// Processes is the value of PET_NPROC_PER_NODE, and the factor in WORLD_SIZE.
func (j *PyTorchJob) Processes() (setting string, count int) {
	setting = cmp.Or(j.Spec.NprocPerNode, "auto")
	if elastic := j.Spec.ElasticPolicy; elastic != nil && elastic.NProcPerNode != nil {
		setting = strconv.Itoa(int(*elastic.NProcPerNode))
	}
	count, _ = strconv.Atoi(setting) // a word leaves the number to torchrun
	return setting, max(count, 1)
}

// ElasticBounds returns the fewest and the most workers. The job must have an ElasticPolicy.
func (j *PyTorchJob) ElasticBounds() (least, most int32) {
	elastic, workers := j.Spec.ElasticPolicy, ptr.Deref(j.Spec.PyTorchReplicaSpecs[Worker].Replicas, 1)
	return ptr.Deref(cmp.Or(elastic.MinReplicas, elastic.MaxReplicas), workers), ptr.Deref(cmp.Or(elastic.MaxReplicas, elastic.MinReplicas), workers)
}
