// Package cli makes TFJob, PyTorchJob and AIMaster's TFJob kinds of job for the job commands.
package cli

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// Kind is the job.Kind of one of Kubeflow's kinds.
type Kind struct{ framework api.Framework }

// Kinds returns all kinds of training job.
func Kinds() []job.Kind {
	tensorFlow := Kind{api.TensorFlow()}
	return []job.Kind{tensorFlow, Kind{api.PyTorch()}, Supervised{tensorFlow}}
}

// Info is the kind's entry in the registry.
func (k Kind) Info() workload.Kind { return k.framework.JobKind() }

// New returns an empty job.
func (k Kind) New() client.Object { return k.framework.New() }

func jobOf(obj client.Object) api.Job {
	return obj.(api.Job) //nolint:forcetypeassert // New or View made it
}

// Validate applies every rule that needs no cluster.
func (Kind) Validate(obj, _ client.Object) ([]job.Warning, field.ErrorList) {
	return job.Warnings(jobOf(obj).Warnings()), jobOf(obj).Validate()
}

// ValidateLevels checks that the topology has the levels of the job's annotations.
func (Kind) ValidateLevels(obj client.Object, topology workload.Topology) (_ []job.Warning, errs field.ErrorList) {
	for _, pack := range api.Packs(jobOf(obj), api.RolesOf(jobOf(obj))) {
		if topology.Key(pack.Level) == "" {
			cause, remedy := topology.Explain(pack.Level)
			errs = append(errs, field.Invalid(pack.Path, pack.Level, cause+"; "+remedy))
		}
	}
	return nil, errs
}

// Describe plans a new job.
func (Kind) Describe(ctx context.Context, reader client.Reader, obj client.Object, image string, now time.Time) (_ workload.Workload, err error) {
	observed := plan.Observe(jobOf(obj), plan.Labelled{})
	observed.Topology, err = plan.ReadTopology(ctx, reader, jobOf(obj))
	return plan.New(jobOf(obj), observed, now).Describe(plan.Settings{Image: image}), err
}

// View reads the jobs and their children with one request for each kind.
func (k Kind) View(ctx context.Context, reader client.Reader, q job.Query, now time.Time) ([]*view.Job, error) {
	list := k.framework.NewList()
	if err := reader.List(ctx, list, q.ListOptions()...); err != nil || len(list.Jobs()) == 0 {
		return nil, err
	}
	jobs := list.Jobs()
	// Kubeflow's labels find the pods of its own operator too.
	podLabels, gangLabels := map[string]string{api.LabelOperator: k.framework.Operator()}, map[string]string{kube.LabelManagedBy: kube.ManagedBy}
	if len(jobs) == 1 {
		podLabels, gangLabels = k.framework.PodLabels(jobs[0].GetName()), kube.JobLabels(jobs[0].GetName())
	}
	var podList corev1.PodList
	if err := q.ListChildren(ctx, reader, podLabels, &podList); err != nil {
		return nil, err
	}
	var gangList gangapi.PodGangList
	if err := q.ListChildren(ctx, reader, gangLabels, &gangList); err != nil && !meta.IsNoMatchError(err) && !kube.Denied(err) {
		return nil, err
	}
	pods, gangs := job.ByJob(kube.Pointers(podList.Items), api.LabelJob), job.ByJob(kube.Pointers(gangList.Items), kube.LabelPartOf)
	views := make([]*view.Job, len(jobs))
	for i, stored := range jobs {
		stored.GetObjectKind().SetGroupVersionKind(k.Info().GroupVersionKind)
		key := client.ObjectKeyFromObject(stored)
		views[i] = viewOf(stored, plan.Observe(stored, plan.Labelled{Pods: pods[key], Gangs: gangs[key]}), now)
	}
	return views, nil
}
