package cli

import (
	"errors"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// Build makes a training job from flags. The sketch's one role describes a worker.
func Build(sketch job.Sketch) (obj client.Object, warnings []string, err error) {
	built, err := build(sketch, sketch.Training)
	if err != nil {
		return nil, nil, err
	}
	var errs []error
	for _, invalid := range built.Validate() {
		errs = append(errs, invalid)
	}
	for _, warning := range built.Warnings() {
		warnings = append(warnings, warning.String())
	}
	return built, warnings, errors.Join(errs...)
}

func build(sketch job.Sketch, t *job.TrainingSketch) (api.Job, error) {
	meta := metav1.ObjectMeta{Name: sketch.Name}
	if sketch.Pack != "" {
		meta.Annotations = map[string]string{api.AnnotationPack: sketch.Pack, api.AnnotationTopologyName: sketch.Topology}
	}
	if t.GangRestart {
		metav1.SetMetaDataAnnotation(&meta, api.AnnotationGangRestart, "on")
	}
	policy := api.RunPolicy{BackoffLimit: &t.BackoffLimit}
	replicas := func(f api.Framework, count int32, resources corev1.ResourceRequirements) api.ReplicaSpec {
		return api.ReplicaSpec{Replicas: &count, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			PriorityClassName: sketch.PriorityClass,
			Containers:        []corev1.Container{{Name: f.Container, Image: sketch.Roles[0].Image, Command: sketch.Command, Env: sketch.Env, Resources: resources}},
		}}}
	}
	resources := sketch.Roles[0].Resources

	switch t.Framework {
	case "tensorflow":
		if t.Processes > 0 {
			return nil, errors.New("--nproc-per-node is for pytorch; TensorFlow drives a pod's GPUs from one process")
		}
		specs := map[api.ReplicaType]api.ReplicaSpec{api.Worker: replicas(api.TensorFlow(), t.Workers, resources)}
		if t.Servers > 0 {
			specs[api.PS] = replicas(api.TensorFlow(), t.Servers, corev1.ResourceRequirements{Requests: resources.Requests})
		}
		return &api.TFJob{ObjectMeta: meta, Spec: api.TFJobSpec{TFReplicaSpecs: specs, RunPolicy: policy}}, nil
	case "pytorch":
		if t.Servers > 0 {
			return nil, errors.New("--ps is for tensorflow; PyTorch has no parameter servers")
		}
		spec := api.PyTorchJobSpec{RunPolicy: policy, PyTorchReplicaSpecs: map[api.ReplicaType]api.ReplicaSpec{api.Master: replicas(api.PyTorch(), 1, resources)}}
		if t.Workers > 1 {
			spec.PyTorchReplicaSpecs[api.Worker] = replicas(api.PyTorch(), t.Workers-1, resources)
		}
		if t.Processes > 0 {
			spec.NprocPerNode = strconv.Itoa(int(t.Processes))
		}
		return &api.PyTorchJob{ObjectMeta: meta, Spec: spec}, nil
	default:
		return nil, fmt.Errorf("--framework=%q: choose tensorflow or pytorch", t.Framework)
	}
}
