package policy

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// adopted is all in a cluster that depends on adoption.
type adopted struct {
	// jobs leaves out those that have ended.
	jobs []*job
	// held pods have podspec.FinalizerHeld.
	gated, held []*corev1.Pod
	gangs       []*metav1.PartialObjectMetadata
}

// jobKey finds a pod's job. Kind is the adapter's name, and id its ID.
type jobKey struct{ namespace, kind, id string }

func (a Adoption) survey(ctx context.Context, reader client.Reader) (found adopted, err error) {
	byID, kinds := map[jobKey]*job{}, a.withTemplates()
	for _, kind := range kinds {
		jobs, err := listJobs(ctx, reader, kind, adapter.Relay{})
		if err != nil {
			return found, err
		}
		for _, j := range jobs {
			typed := kind.New()
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(j.Object, typed); err != nil {
				return found, fmt.Errorf("read %s: %w", j.title(), err)
			}
			byID[jobKey{j.GetNamespace(), kind.Name(), kind.ID(typed)}] = j
			if a.Adapters.Kinds().ControllerOf(j) != "" {
				j.parent = metav1.GetControllerOf(j)
			}
			// One that is invalid has its gates all the same.
			if described, _ := kind.Describe(typed, nil); described.End == nil {
				j.suspended, j.mayHold = described.Suspended, described.Hold != adapter.HoldNever
				found.jobs = append(found.jobs, j)
			}
		}
	}
	for _, relay := range a.Relays {
		makers, err := listJobs(ctx, reader, adapter.Adapter{Kind: relay.Kind, TemplatePaths: relay.TemplatePaths}, relay)
		if err != nil {
			return found, err
		}
		found.jobs = append(found.jobs, makers...)
	}

	pods := client.MatchingFields{"spec.nodeName": ""}
	if slices.ContainsFunc(found.jobs, (*job).gated) {
		// Whether such a job has started shows only in its pods.
		pods = nil
	}
	if err := kube.EachPage(ctx, reader, &corev1.PodList{}, func(page *corev1.PodList) {
		for _, pod := range kube.Pointers(page.Items) {
			if meet(pod, kinds, byID) {
				found.gated = append(found.gated, nameOnly(pod))
			}
			if kube.Bears(pod, podspec.FinalizerHeld) {
				found.held = append(found.held, nameOnly(pod))
			}
		}
	}, pods); err != nil {
		return found, fmt.Errorf("list pods: %w", err)
	}

	gangs, err := kube.ListMetadata(ctx, reader, gangapi.GroupVersion().WithKind(gangapi.Kind), client.MatchingLabels{kube.LabelManagedBy: kube.ManagedBy})
	if err != nil {
		return found, fmt.Errorf("list PodGangs: %w", err)
	}
	found.gangs = kube.Filter(gangs, func(gang *metav1.PartialObjectMetadata) bool {
		return !kube.Deleting(gang) && slices.ContainsFunc(a.Adapters, func(a adapter.Adapter) bool { return strings.HasSuffix(gang.Name, "."+a.Name()) })
	})
	return found, nil
}

func nameOnly(pod *corev1.Pod) *corev1.Pod {
	return &corev1.Pod{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}}
}

// meet notes the jobs that a pod shows to have started, and reports whether it is an adopted one that is gated.
func meet(pod *corev1.Pod, kinds adapter.Adapters, jobs map[jobKey]*job) bool {
	gated, adopted := podspec.Gated(&pod.Spec), asksForGang(pod)
	for _, kind := range kinds {
		if j := jobs[jobKey{pod.Namespace, kind.Name(), kind.IDOf(pod)}]; j != nil {
			adopted, j.started = true, j.started || !gated && !kube.PodFinished(pod)
		}
	}
	return adopted && gated && kube.JobOf(pod) == "" && !kube.Deleting(pod)
}

// listJobs reads them whole, since a list in their spec can only be replaced.
func listJobs(ctx context.Context, reader client.Reader, kind adapter.Adapter, relay adapter.Relay) (jobs []*job, err error) {
	list := &unstructured.UnstructuredList{}
	list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind.Kind + "List"))
	err = kube.EachPage(ctx, reader, list, func(page *unstructured.UnstructuredList) {
		for _, item := range page.Items {
			if j := (&job{Unstructured: &item, adapter: kind, relay: relay}); !kube.Deleting(j) && j.involved() {
				jobs = append(jobs, j)
			}
		}
	})
	if err != nil && !kube.Absent(err) {
		return nil, fmt.Errorf("list %s: %w", kind.GroupResource(), err)
	}
	return jobs, nil
}
