// Package cli makes PodCliqueSet a kind of job for the job commands.
package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Kind is the job.Kind of PodCliqueSet.
type Kind struct {
	// Forecast is the gang plugin's.
	Forecast Forecast
}

// GroupVersionKind identifies PodCliqueSet.
func (Kind) GroupVersionKind() schema.GroupVersionKind {
	return api.GroupVersion().WithKind(api.KindSet)
}

// Names are those that kubectl knows.
func (Kind) Names() []string { return []string{"podcliqueset", "podcliquesets", "pcs"} }

// Lint decodes a set strictly and applies every rule that needs no cluster.
func (Kind) Lint(doc manifest.Document, stored *unstructured.Unstructured) (warnings []string, err error) {
	var set api.PodCliqueSet
	if err := doc.Decode(&set); err != nil {
		return nil, err
	}
	validate, remarks := set.ValidateNew, set.Warnings()
	if stored != nil {
		validate = set.Validate
		var old api.PodCliqueSet
		// A stored set that does not decode has nothing to compare.
		if runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &old) == nil {
			remarks = append(remarks, set.UpdateWarnings(&old)...)
		}
	}
	var errs []error
	for _, invalid := range validate() {
		errs = append(errs, doc.Locate(invalid))
	}
	if len(errs) == 0 {
		errs = append(errs, doc.Locate(plan.CheckMemory(&set)))
	}
	for _, warning := range remarks {
		warnings = append(warnings, doc.At(warning.Path, warning.Text))
	}
	return warnings, errors.Join(errs...)
}

// View reads the sets and their children with one request for each kind.
func (k Kind) View(ctx context.Context, reader client.Reader, q job.Query, now time.Time) ([]*view.Job, error) {
	var sets api.PodCliqueSetList
	if err := reader.List(ctx, &sets, q.ListOptions()...); err != nil || len(sets.Items) == 0 {
		return nil, err
	}
	selector := map[string]string{kube.LabelManagedBy: kube.ManagedBy}
	if len(sets.Items) == 1 {
		selector = kube.JobLabels(sets.Items[0].Name)
	}
	children, err := readChildren(ctx, reader, q.Namespace, selector, !q.Brief || slices.ContainsFunc(kube.Pointers(sets.Items), updating))
	if err != nil {
		return nil, err
	}
	var jobs []*view.Job
	for _, set := range kube.Pointers(sets.Items) {
		set.SetGroupVersionKind(k.GroupVersionKind())
		j := describe(set, plan.Observe(set, children[client.ObjectKeyFromObject(set)]), now)
		j.Topology, jobs = set.TopologyName(), append(jobs, j)
	}
	return jobs, nil
}

// updating reports whether the set's layout depends on its gangs' statuses.
func updating(set *api.PodCliqueSet) bool {
	return set.Status.UpdateProgress != nil && len(set.Status.UpdateProgress.CurrentlyUpdating) > 0
}

// readChildren returns what a view needs of each job's children.
func readChildren(ctx context.Context, reader client.Reader, namespace string, selector client.MatchingLabels, withGangs bool) (map[client.ObjectKey]plan.Labelled, error) {
	var (
		groups  api.PodCliqueScalingGroupList
		cliques api.PodCliqueList
		gangs   gangapi.PodGangList
		pods    corev1.PodList
	)
	lists := []client.ObjectList{&groups, &cliques, &pods}
	if withGangs {
		lists = append(lists, &gangs)
	}
	if err := kube.All(lists, func(list client.ObjectList) error {
		return reader.List(ctx, list, client.InNamespace(namespace), selector)
	}); err != nil {
		return nil, fmt.Errorf("list the jobs' children: %w", kube.Flatten(err)[0])
	}
	jobs := map[client.ObjectKey]plan.Labelled{}
	byJob(jobs, kube.Pointers(groups.Items), func(l *plan.Labelled) *[]*api.PodCliqueScalingGroup { return &l.Groups })
	byJob(jobs, kube.Pointers(cliques.Items), func(l *plan.Labelled) *[]*api.PodClique { return &l.Cliques })
	byJob(jobs, kube.Pointers(gangs.Items), func(l *plan.Labelled) *[]*gangapi.PodGang { return &l.Gangs })
	byJob(jobs, kube.Pointers(pods.Items), func(l *plan.Labelled) *[]*corev1.Pod { return &l.Pods })
	return jobs, nil
}

func byJob[T metav1.Object](jobs map[client.ObjectKey]plan.Labelled, objects []T, field func(*plan.Labelled) *[]T) {
	for _, obj := range objects {
		key := client.ObjectKey{Namespace: obj.GetNamespace(), Name: kube.JobOf(obj)}
		children := jobs[key]
		*field(&children) = append(*field(&children), obj)
		jobs[key] = children
	}
}
