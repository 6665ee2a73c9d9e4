// Package cli makes TFJob, PyTorchJob and AIMaster's TFJob kinds of job for the job commands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/internal/view"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// Kind is the job.Kind of one of Kubeflow's kinds.
type Kind struct {
	Framework api.Framework
	// Forecast is the gang plugin's.
	Forecast Forecast
}

// Kinds returns all kinds of training job.
func Kinds(forecast Forecast) []job.Kind {
	tensorFlow := Kind{api.TensorFlow(), forecast}
	return []job.Kind{tensorFlow, Kind{api.PyTorch(), forecast}, Supervised{tensorFlow}}
}

// GroupVersionKind identifies the kind.
func (k Kind) GroupVersionKind() schema.GroupVersionKind {
	return api.GroupVersion().WithKind(k.Framework.Kind)
}

// Names are those that kubectl knows.
func (k Kind) Names() []string {
	name := strings.ToLower(k.Framework.Kind)
	return []string{name, name + "s"}
}

// Upgrade has nothing to do: there is one version.
func (Kind) Upgrade(doc manifest.Document) (manifest.Document, error) { return doc, nil }

// Lint decodes a job strictly and applies every rule that needs no cluster.
func (k Kind) Lint(doc manifest.Document, stored *unstructured.Unstructured) (warnings []string, err error) {
	wanted := k.Framework.New()
	if err := doc.Decode(wanted); err != nil {
		return nil, err
	}
	remarks := wanted.Warnings()
	// A stored job that does not decode has nothing to compare.
	if stored != nil {
		if old, err := k.decode(stored); err == nil {
			remarks = append(remarks, api.UpdateWarnings(wanted, old)...)
		}
	}
	return located(doc, remarks, wanted.Validate())
}

func located(doc manifest.Document, remarks []api.Warning, faults field.ErrorList) (warnings []string, err error) {
	var errs []error
	for _, fault := range faults {
		errs = append(errs, doc.Locate(fault))
	}
	for _, remark := range remarks {
		warnings = append(warnings, doc.At(remark.Path, remark.Text))
	}
	return warnings, errors.Join(errs...)
}

func (k Kind) decode(obj *unstructured.Unstructured) (api.Job, error) {
	decoded := k.Framework.New()
	return decoded, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, decoded)
}

// View reads the jobs and their children with one request for each kind.
func (k Kind) View(ctx context.Context, reader client.Reader, q job.Query, now time.Time) ([]*view.Job, error) {
	list := k.Framework.NewList()
	if err := reader.List(ctx, list, q.ListOptions()...); err != nil {
		return nil, err
	}
	return k.describeAll(ctx, reader, q.Namespace, list.Jobs(), now)
}

func (k Kind) describeAll(ctx context.Context, reader client.Reader, namespace string, jobs []api.Job, now time.Time) ([]*view.Job, error) {
	if len(jobs) == 0 {
		return nil, nil
	}
	// Kubeflow's labels find the pods of its own operator too.
	podLabels, gangLabels := map[string]string{api.LabelOperator: k.Framework.Operator()}, map[string]string{kube.LabelManagedBy: kube.ManagedBy}
	if len(jobs) == 1 {
		podLabels, gangLabels = k.Framework.PodLabels(jobs[0].GetName()), kube.JobLabels(jobs[0].GetName())
	}
	var pods corev1.PodList
	if err := reader.List(ctx, &pods, client.InNamespace(namespace), client.MatchingLabels(podLabels)); err != nil {
		return nil, fmt.Errorf("list the jobs' pods: %w", err)
	}
	var gangs gangapi.PodGangList
	if err := reader.List(ctx, &gangs, client.InNamespace(namespace), client.MatchingLabels(gangLabels)); err != nil && !meta.IsNoMatchError(err) && !kube.Denied(err) {
		return nil, fmt.Errorf("list the jobs' gangs: %w", err)
	}
	children := map[client.ObjectKey]*plan.Labelled{}
	of := func(namespace, name string) *plan.Labelled {
		key := client.ObjectKey{Namespace: namespace, Name: name}
		if children[key] == nil {
			children[key] = &plan.Labelled{}
		}
		return children[key]
	}
	for _, pod := range kube.Pointers(pods.Items) {
		labelled := of(pod.Namespace, pod.Labels[api.LabelJob])
		labelled.Pods = append(labelled.Pods, pod)
	}
	for _, gang := range kube.Pointers(gangs.Items) {
		labelled := of(gang.Namespace, gang.Name)
		labelled.Gangs = append(labelled.Gangs, gang)
	}

	views := make([]*view.Job, len(jobs))
	for i, stored := range jobs {
		stored.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
		views[i] = describe(stored, plan.Observe(stored, *of(stored.GetNamespace(), stored.GetName())), now)
	}
	return views, nil
}
