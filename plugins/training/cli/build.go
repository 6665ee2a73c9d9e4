package cli

import (
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// Framework is the name of the main container too.
func (k Kind) Framework() string { return k.framework.Container }

// Build makes a training job from flags.
func (k Kind) Build(options job.CreateOptions) (client.Object, error) {
	meta := metav1.ObjectMeta{Name: options.Name}
	if options.Pack != "" {
		meta.Annotations = map[string]string{api.AnnotationPack: options.Pack, api.AnnotationTopologyName: options.Topology}
	}
	if options.GangRestart {
		metav1.SetMetaDataAnnotation(&meta, api.AnnotationGangRestart, "on")
	}
	policy := api.RunPolicy{BackoffLimit: &options.BackoffLimit}
	replicas := func(count int32, resources corev1.ResourceRequirements) api.ReplicaSpec {
		return api.ReplicaSpec{Replicas: &count, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			PriorityClassName: options.PriorityClass,
			Containers:        []corev1.Container{{Name: k.framework.Container, Image: options.Roles[0].Image, Command: options.Command, Env: options.Env, Resources: resources}},
		}}}
	}
	workers, resources := options.Roles[0].Pods, options.Roles[0].Resources

	if k.framework.Kind == api.KindTFJob {
		if options.Processes > 0 {
			return nil, errors.New("--nproc-per-node is for pytorch; TensorFlow drives a pod's GPUs from one process")
		}
		specs := map[api.ReplicaType]api.ReplicaSpec{api.Worker: replicas(workers, resources)}
		if options.Servers > 0 {
			specs[api.PS] = replicas(options.Servers, corev1.ResourceRequirements{Requests: resources.Requests})
		}
		return &api.TFJob{ObjectMeta: meta, Spec: api.TFJobSpec{TFReplicaSpecs: specs, RunPolicy: policy}}, nil
	}
	if options.Servers > 0 {
		return nil, errors.New("--ps is for tensorflow; PyTorch has no parameter servers")
	}
	spec := api.PyTorchJobSpec{RunPolicy: policy, PyTorchReplicaSpecs: map[api.ReplicaType]api.ReplicaSpec{api.Master: replicas(1, resources)}}
	if workers > 1 {
		spec.PyTorchReplicaSpecs[api.Worker] = replicas(workers-1, resources)
	}
	if options.Processes > 0 {
		spec.NprocPerNode = strconv.Itoa(int(options.Processes))
	}
	return &api.PyTorchJob{ObjectMeta: meta, Spec: spec}, nil
}
