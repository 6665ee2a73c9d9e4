// Package cli makes PodCliqueSet a kind of job for the job commands.
package cli

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// Kind is the job.Kind of PodCliqueSet.
type Kind struct{}

// GroupVersionKind identifies PodCliqueSet.
func (Kind) GroupVersionKind() schema.GroupVersionKind {
	return api.GroupVersion().WithKind(api.KindSet)
}

// Names are those that kubectl knows.
func (Kind) Names() []string { return []string{"podcliqueset", "podcliquesets", "pcs"} }

// Lint decodes a set strictly and applies every rule that needs no cluster.
func (Kind) Lint(doc manifest.Document, exists bool) (warnings []string, err error) {
	var set api.PodCliqueSet
	if err := doc.Decode(&set); err != nil {
		return nil, err
	}
	validate := set.ValidateNew
	if exists {
		validate = set.Validate
	}
	var errs []error
	for _, invalid := range validate() {
		errs = append(errs, doc.Locate(invalid))
	}
	for _, warning := range set.Warnings() {
		warnings = append(warnings, doc.At(warning.Path, warning.Text))
	}
	return warnings, errors.Join(errs...)
}

// View reads the sets and their children with one request for each kind.
func (k Kind) View(ctx context.Context, reader client.Reader, q job.Query) ([]*view.Job, error) {
	var sets api.PodCliqueSetList
	if err := reader.List(ctx, &sets, q.ListOptions()...); err != nil || len(sets.Items) == 0 {
		return nil, err
	}
	selector := client.MatchingLabels{kube.LabelManagedBy: kube.ManagedBy}
	if len(sets.Items) == 1 {
		selector = kube.JobLabels(sets.Items[0].Name)
	}
	var (
		groups  api.PodCliqueScalingGroupList
		cliques api.PodCliqueList
		pods    corev1.PodList
	)
	if err := kube.All([]client.ObjectList{&groups, &cliques, &pods}, func(list client.ObjectList) error {
		return reader.List(ctx, list, client.InNamespace(q.Namespace), selector)
	}); err != nil {
		return nil, fmt.Errorf("list the jobs' children: %w", kube.Flatten(err)[0])
	}

	groupsOf, cliquesOf, podsOf := byJob(kube.Pointers(groups.Items)), byJob(kube.Pointers(cliques.Items)), byJob(kube.Pointers(pods.Items))
	var jobs []*view.Job
	for _, set := range kube.Pointers(sets.Items) {
		set.SetGroupVersionKind(k.GroupVersionKind())
		key := client.ObjectKeyFromObject(set)
		jobs = append(jobs, describe(set, plan.Observe(set, plan.Labelled{Groups: groupsOf[key], Cliques: cliquesOf[key], Pods: podsOf[key]})))
	}
	return jobs, nil
}

func byJob[T metav1.Object](objects []T) map[client.ObjectKey][]T {
	grouped := map[client.ObjectKey][]T{}
	for _, obj := range objects {
		key := client.ObjectKey{Namespace: obj.GetNamespace(), Name: kube.JobOf(obj)}
		grouped[key] = append(grouped[key], obj)
	}
	return grouped
}
