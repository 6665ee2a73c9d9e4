package cli

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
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

// Preview builds the sets' gangs and pods as the reconciler would, and asks admission about them.
func (k Kind) Preview(ctx context.Context, trial client.Client, jobs []*unstructured.Unstructured, image string, now time.Time) (view.Preview, error) {
	r := job.Rehearsal{Trial: trial, Now: now}
	var gangs []*gangapi.PodGang
	for _, obj := range jobs {
		set, topology, err := readSet(ctx, trial, obj)
		if err != nil {
			return view.Preview{}, err
		}
		l, err := plan.Rehearse(set, topology, now)
		if err != nil {
			return view.Preview{}, err
		}
		refusals := r.Refusals()
		for _, c := range l.Cliques {
			if err := r.AddPods(ctx, c.Template.Name, l.NewPods(c, c.Missing, image)); err != nil {
				return view.Preview{}, err
			}
		}
		if r.Refusals() == refusals {
			gangs = append(gangs, l.WantedGangs()...)
		}
		if topology.Binding != nil {
			named := slices.Concat(set.Domains())
			for _, level := range topology.Binding.Spec.Levels {
				if slices.Contains(named, api.Domain(level.Domain)) {
					r.AddLevel(level.Domain, level.Key)
				}
			}
		}
	}
	forecast, err := k.Forecast(ctx, trial, gangs, r.Pods, now)
	if err != nil {
		return view.Preview{}, err
	}
	return r.Preview(ctx, forecast)
}
