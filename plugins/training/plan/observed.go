package plan

import (
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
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
	Pods        map[string]*corev1.Pod
	Services    map[string]*corev1.Service
	Gangs       map[string]*gangapi.PodGang
	Autoscalers map[string]*autoscalingv2.HorizontalPodAutoscaler
	Ended       map[string]*corev1.Pod
	// Leftovers belonged to an earlier job of the same kind and name, and still hold names that we need.
	Leftovers []client.Object
	// Topologies are no children, so Observe leaves them to those who plan the gang.
	Topologies []topologyapi.ClusterTopologyBinding
}

// Observe sorts labelled objects by their owner references, since anybody can copy a label.
func Observe(job api.Job, all Labelled) *Observed {
	o := &Observed{}
	o.Pods = owned(job, all.Pods, &o.Leftovers)
	o.Services = owned(job, all.Services, &o.Leftovers)
	o.Gangs = owned(job, all.Gangs, &o.Leftovers)
	o.Autoscalers = owned(job, all.Autoscalers, &o.Leftovers)
	o.Ended = owned(job, all.Ended, new([]client.Object))
	return o
}

func owned[T client.Object](job api.Job, objects []T, leftovers *[]client.Object) map[string]T {
	byName := map[string]T{}
	for _, obj := range objects {
		switch {
		case metav1.IsControlledBy(obj, job):
			byName[obj.GetName()] = obj
		case kube.ControllerName(obj, api.GroupVersion().WithKind(job.Framework().Kind)) == job.GetName():
			*leftovers = append(*leftovers, obj)
		}
	}
	return byName
}
