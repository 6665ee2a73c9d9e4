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
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// Forecast says what admission would decide if gangs and their pods joined the queue now.
type Forecast func(ctx context.Context, reader client.Reader, gangs []*gangapi.PodGang, pods []*corev1.Pod, now time.Time) (view.Forecast, error)

// readSet decodes a set, and looks up the binding that it names.
func readSet(ctx context.Context, reader client.Reader, obj *unstructured.Unstructured) (*api.PodCliqueSet, plan.Topology, error) {
	set := &api.PodCliqueSet{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, set); err != nil || set.TopologyName() == "" {
		return set, plan.Topology{}, err
	}
	topology, err := cliques.ReadTopology(ctx, reader, set.TopologyName())
	return set, topology, err
}

// Vet checks a new set's domains against its binding. That the binding is missing is only a warning, since it may be about to be applied.
func (Kind) Vet(ctx context.Context, reader client.Reader, in job.Input) (warnings []string, err error) {
	set, topology, err := readSet(ctx, reader, in.Object)
	switch {
	case kube.Denied(err):
		// The reconciler will judge, and say so in the status.
		return nil, nil
	case err != nil || !set.Constrained():
		return nil, err
	case topology.Binding == nil:
		return []string{"job " + set.Name + ": " + topology.Condition(set).Message}, nil
	case in.Source == nil:
		// Flags have been checked as flags.
		return nil, nil
	}
	domains := topology.Binding.Domains()
	var errs []error
	for _, invalid := range append(set.ValidateDomains(domains), set.ValidateNesting(domains)...) {
		errs = append(errs, in.Source.Locate(invalid))
	}
	for _, warning := range set.DomainWarnings(domains) {
		warnings = append(warnings, in.Source.At(warning.Path, warning.Text))
	}
	return warnings, errors.Join(errs...)
}

// rehearsal collects the children that new sets would have.
type rehearsal struct {
	gangs []*gangapi.PodGang
	pods  []*corev1.Pod
	// levels are those that the sets pack by.
	levels   []topologyapi.Level
	refusals []view.Finding
}

// Preview builds the sets' gangs and pods as the reconciler would, and asks admission about them.
func (k Kind) Preview(ctx context.Context, trial client.Client, jobs []*unstructured.Unstructured, image string, now time.Time) (view.Preview, error) {
	var r rehearsal
	for _, obj := range jobs {
		set, topology, err := readSet(ctx, trial, obj)
		if err != nil {
			return view.Preview{}, err
		}
		layout, err := plan.Rehearse(set, topology, now)
		if err != nil {
			return view.Preview{}, err
		}
		if err := r.add(ctx, trial, layout, image, now); err != nil {
			return view.Preview{}, err
		}
	}
	forecast, err := k.Forecast(ctx, trial, r.gangs, r.pods, now)
	if err != nil {
		return view.Preview{}, err
	}
	return r.preview(ctx, trial, forecast)
}

// add leaves out the gangs of a set whose pods the server refuses, since none of them would queue.
func (r *rehearsal) add(ctx context.Context, trial client.Client, l *plan.Layout, image string, now time.Time) error {
	refusals := len(r.refusals)
	admitted := map[string]*corev1.Pod{}
	for _, c := range l.Cliques {
		for _, pod := range l.NewPods(c, c.Missing, image) {
			role := c.Template.Name
			if admitted[role] == nil {
				admitted[role] = pod.DeepCopy()
				if err := r.admit(ctx, trial, admitted[role], role); err != nil {
					return err
				}
			}
			r.pods = append(r.pods, like(admitted[role], pod, now))
		}
	}
	if len(r.refusals) == refusals {
		r.gangs = append(r.gangs, l.WantedGangs()...)
	}
	if binding := l.Observed.Topology.Binding; binding != nil {
		named := slices.Concat(l.Set.Domains())
		for _, level := range binding.Spec.Levels {
			if slices.Contains(named, api.Domain(level.Domain)) && level.Key != corev1.LabelHostname && !slices.Contains(r.levels, level) {
				r.levels = append(r.levels, level)
			}
		}
	}
	return nil
}

// admit has the server fill in what decides a pod's place: priority, default requests, tolerations, sidecars.
func (r *rehearsal) admit(ctx context.Context, trial client.Client, pod *corev1.Pod, role string) error {
	pod.OwnerReferences = nil
	switch err := trial.Create(ctx, pod); {
	case err == nil:
	case kube.Rejected(err) && !kube.Denied(err):
		r.refusals = append(r.refusals, view.Finding{
			Cause: view.Refused, Subject: "role " + role + " of job " + kube.JobOf(pod), Detail: err.Error(), Remedy: "correct what the server names",
		})
	default:
		return fmt.Errorf("try a pod of role %s: %w", role, err)
	}
	return nil
}

// like gives a pod what the server added to another of its role.
func like(admitted, pod *corev1.Pod, now time.Time) *corev1.Pod {
	hostname, claims := pod.Spec.Hostname, pod.Spec.ResourceClaims
	pod.Spec = admitted.Spec
	pod.Spec.Hostname, pod.Spec.ResourceClaims = hostname, claims
	pod.Labels = kube.Merge(admitted.Labels, pod.Labels)
	pod.UID, pod.CreationTimestamp = types.UID(pod.Namespace+"/"+pod.Name), metav1.NewTime(now)
	return pod
}

func (r *rehearsal) preview(ctx context.Context, reader client.Reader, forecast view.Forecast) (view.Preview, error) {
	preview := view.Preview{Evicts: forecast.Evicts, Findings: append(r.refusals, forecast.Findings...)}
	nodes := &metav1.PartialObjectMetadataList{}
	nodes.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("NodeList"))
	if len(r.levels) > 0 {
		if err := reader.List(ctx, nodes); err != nil {
			return view.Preview{}, fmt.Errorf("list nodes: %w", err)
		}
	}
	domains := map[string]map[string]string{}
	for _, node := range nodes.Items {
		domains[node.Name] = map[string]string{}
		for _, level := range r.levels {
			if value, ok := node.Labels[level.Key]; ok {
				domains[node.Name][level.Domain] = value
			}
		}
	}
	for _, level := range r.levels {
		if !slices.Contains(preview.Levels, level.Domain) {
			preview.Levels = append(preview.Levels, level.Domain)
		}
	}
	for _, pod := range r.pods {
		node := forecast.Nodes[pod.Name]
		preview.Pods = append(preview.Pods, view.Landing{Pod: pod.Spec.Hostname, Node: node, Domains: domains[node]})
	}
	return preview, nil
}
