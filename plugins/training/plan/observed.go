package plan

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// Labelled holds the objects whose labels say that they are part of a job.
type Labelled struct {
	Pods        []*corev1.Pod
	Services    []*corev1.Service
	Gangs       []*gangapi.PodGang
	Autoscalers []*autoscalingv2.HorizontalPodAutoscaler
	// Ended holds pods as they were after their end, and before any deletion. They may be gone by now.
	Ended []*corev1.Pod
}

// Observed holds the children that a job really owns, by name.
type Observed struct {
	// NoMemory says why the job's spec does not fit into the agent's memory, or is empty.
	NoMemory    string
	Pods        map[string]*corev1.Pod
	Services    map[string]*corev1.Service
	Gangs       map[string]*gangapi.PodGang
	Autoscalers map[string]*autoscalingv2.HorizontalPodAutoscaler
	Ended       map[string]*corev1.Pod
	// Leftovers belonged to an earlier job of the same kind and name, and still hold names that we need.
	Leftovers []client.Object
	// Topology is no child, so Observe leaves it to those who plan the gang.
	Topology workload.Topology
}

// Observe sorts labelled objects by their owners.
func Observe(job api.Job, all Labelled) *Observed {
	own := workload.NewOwnership(job, kindOf(job))
	o := &Observed{
		Pods: workload.Owned(own, all.Pods), Services: workload.Owned(own, all.Services),
		Gangs: workload.Owned(own, all.Gangs), Autoscalers: workload.Owned(own, all.Autoscalers),
	}
	o.Leftovers = own.Leftovers
	o.Ended = workload.Owned(own, all.Ended)
	return o
}
