package cli

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// notable are disjoint selectors for the gangs whose status adds to the view of a job that runs under kube-scheduler.
// Keep them in step with what Recorded reads.
func notable() []string {
	return []string{
		"status.queue.localQueue!=",
		"status.queue.localQueue=,status.runTime.limitSeconds!=",
		"status.queue.localQueue=,status.runTime.limitSeconds=,status.refusedNodeCount!=",
	}
}

// manyOwnGangs reports whether a job has many gangs, and leaves none to another scheduler.
func manyOwnGangs(j *view.Job) bool {
	for _, gang := range j.Described() {
		for _, set := range gang.PodSets {
			if slices.ContainsFunc(set.Pods, func(pod *corev1.Pod) bool { return pod.Spec.SchedulerName != corev1.DefaultSchedulerName }) {
				return false
			}
		}
	}
	return len(j.Described()) >= job.ManyChildren
}

// readGangs returns at least those of the jobs' gangs that have something to tell.
func readGangs(ctx context.Context, reader client.Reader, namespace string, jobs []*view.Job) ([]*api.PodGang, error) {
	requests := [][]client.ListOption{nil}
	if job.Uncached(reader) {
		requests = gangRequests(jobs)
	}
	found := make([]api.PodGangList, len(requests))
	var readers errgroup.Group
	for i, request := range requests {
		readers.Go(func() error { return job.Query{Namespace: namespace}.List(ctx, reader, &found[i], request...) })
	}
	err := readers.Wait()
	if apierrors.IsBadRequest(err) {
		// The CRD is another operator's, or older, and has no such selectors.
		found = make([]api.PodGangList, 1)
		err = job.Query{Namespace: namespace}.List(ctx, reader, &found[0])
	}
	if err != nil {
		return nil, err
	}
	var gangs []*api.PodGang
	seen := sets.New[types.UID]()
	for i := range found {
		for _, g := range kube.Pointers(found[i].Items) {
			if !seen.Has(g.UID) {
				seen.Insert(g.UID)
				gangs = append(gangs, g)
			}
		}
	}
	return gangs, nil
}

// gangRequests ask for only the notable gangs of a large job that waits for nothing, and for all of any other job's.
func gangRequests(jobs []*view.Job) (requests [][]client.ListOption) {
	quiet, others := sets.New[string](), map[string]sets.Set[string]{}
	for _, j := range jobs {
		if len(j.Gangs) == 0 && j.Remaining > 0 && j.Wraps == nil && len(quiet) < job.MostValues && manyOwnGangs(j) {
			quiet.Insert(job.PartOf(j.Name))
			continue
		}
		for part := j; part != nil; part = part.Wraps {
			name := job.PartOf(part.Name)
			others[name] = others[name].Union(sets.New(j.Namespace))
		}
	}
	for _, name := range sets.List(quiet) {
		// No selector tells a job from its namesakes.
		if len(others[name]) > job.MostValues {
			quiet.Delete(name)
			continue
		}
		for _, namespace := range sets.List(others[name]) {
			requests = append(requests, []client.ListOption{client.InNamespace(namespace), client.MatchingLabels{kube.LabelPartOf: name}})
		}
		delete(others, name)
	}
	if selector, narrowed := job.Narrow(nil, kube.LabelPartOf, sets.List(sets.KeySet(others))); narrowed {
		requests = append(requests, []client.ListOption{selector})
	} else if len(others) > 0 {
		requests = append(requests, []client.ListOption{job.Except(nil, kube.LabelPartOf, sets.List(quiet))})
	}
	if selector, narrowed := job.Narrow(nil, kube.LabelPartOf, sets.List(quiet)); narrowed {
		for _, text := range notable() {
			requests = append(requests, []client.ListOption{selector, client.MatchingFieldsSelector{Selector: fields.ParseSelectorOrDie(text)}})
		}
	}
	return requests
}
