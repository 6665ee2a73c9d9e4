package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// Forecast says what admission would decide if gangs and their pods joined the queue now.
type Forecast func(ctx context.Context, reader client.Reader, gangs []*gangapi.PodGang, pods []*corev1.Pod, now time.Time) (view.Forecast, error)

// Outline says how many processes a job has, and what they are told.
func (k Kind) Outline(obj *unstructured.Unstructured) string {
	decoded, err := k.decode(obj)
	if err != nil {
		return ""
	}
	roles := api.RolesOf(decoded)
	torch, ok := decoded.(*api.PyTorchJob)
	if !ok {
		var tasks []string
		for _, role := range roles {
			tasks = append(tasks, fmt.Sprintf("%d %s", role.Size, role.Name))
		}
		if roles.Size() == 1 {
			return "1 pod, which gets no TF_CONFIG"
		}
		return view.Plural(int(roles.Size()), "pod") + ", in TF_CONFIG as " + strings.Join(tasks, ", ")
	}

	setting, processes := torch.Processes()
	each := "PET_NPROC_PER_NODE=" + setting
	switch {
	case torch.Spec.ElasticPolicy != nil:
		least, most := torch.ElasticBounds()
		return fmt.Sprintf("%d to %d nodes, each with %s; torchrun gives out the ranks", least, most, each)
	case roles.Find(api.Master) == nil:
		return fmt.Sprintf("%s, each with %s", view.Plural(int(roles.Size()), "node"), each)
	}
	return fmt.Sprintf("%s of ranks 0 to %d, each with %s; a script without torchrun sees WORLD_SIZE=%d",
		view.Plural(int(roles.Size()), "node"), roles.Size()-1, each, roles.Size()*int64(processes))
}

// rehearse plans a job as if it had just been created.
func rehearse(ctx context.Context, reader client.Reader, decoded api.Job, now time.Time) (*plan.Plan, error) {
	observed := plan.Observe(decoded, plan.Labelled{})
	var err error
	observed.Topologies, err = training.ReadTopologies(ctx, reader, decoded)
	return plan.New(decoded, observed, now), err
}

// Vet checks a new job's levels against its topology. That there is none is only a warning, since it may be about to be applied.
func (k Kind) Vet(ctx context.Context, reader client.Reader, in job.Input) (warnings []string, err error) {
	decoded, err := k.decode(in.Object)
	if err != nil {
		return nil, err
	}
	return vet(ctx, reader, decoded, in)
}

func vet(ctx context.Context, reader client.Reader, decoded api.Job, in job.Input) (warnings []string, err error) {
	p, err := rehearse(ctx, reader, decoded, time.Time{})
	switch {
	case kube.Denied(err):
		// The reconciler will judge, and say so in the status.
		return nil, nil
	case err != nil || len(p.Packs()) == 0:
		return nil, err
	}
	if binding, lack := p.Topology(); binding == nil {
		return []string{"job " + decoded.GetName() + " cannot be packed yet: " + lack}, nil
	}
	var errs []error
	for _, pack := range p.Packs() {
		// Flags have been checked as flags.
		if key, lack := p.PackKey(pack); key == "" && in.Source != nil {
			errs = append(errs, in.Source.Locate(field.Invalid(pack.Path, pack.Level, lack)))
		}
	}
	return nil, errors.Join(errs...)
}

// Preview builds the jobs' gangs and pods as the reconciler would, and asks admission about them.
func (k Kind) Preview(ctx context.Context, trial client.Client, jobs []*unstructured.Unstructured, image string, now time.Time) (view.Preview, error) {
	var all []api.Job
	for _, obj := range jobs {
		decoded, err := k.decode(obj)
		if err != nil {
			return view.Preview{}, err
		}
		all = append(all, decoded)
	}
	return k.preview(ctx, trial, all, image, now)
}

func (k Kind) preview(ctx context.Context, trial client.Client, jobs []api.Job, image string, now time.Time) (view.Preview, error) {
	r := job.Rehearsal{Trial: trial, Now: now}
	var gangs []*gangapi.PodGang
	for _, decoded := range jobs {
		p, err := rehearse(ctx, trial, decoded, now)
		if err != nil {
			return view.Preview{}, err
		}
		refusals := r.Refusals()
		for _, role := range p.Roles {
			minimum, extras := p.Creatable(role)
			if err := r.AddPods(ctx, role.Name, p.NewPods(slices.Concat(minimum, extras), plan.Settings{Image: image})); err != nil {
				return view.Preview{}, err
			}
		}
		if r.Refusals() == refusals {
			gangs = append(gangs, p.WantedGangs()...)
		}
		if binding, _ := p.Topology(); binding != nil {
			for _, level := range binding.Spec.Levels {
				if slices.ContainsFunc(p.Packs(), func(pack api.Pack) bool { return pack.Level == level.Domain }) {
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
