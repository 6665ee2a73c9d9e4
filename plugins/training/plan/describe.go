package plan

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// Describe returns the job's one gang, if it should have pods. Finished replicas leave it, and take their share of the minimum along.
func (p *Plan) Describe(settings Settings) workload.Workload {
	w := workload.Workload{Job: p.Job, Kind: kindOf(p.Job), Stored: p.Observed.Gangs, Topology: p.Observed.Topology, RunRecord: p.Status.RunTime}
	if !p.Active() {
		w.Suspended = !p.Status.Finished()
		return w
	}
	w.Handover, _ = api.Handover(p.Job, p.roles) // the job is valid
	w.SchedulerName, w.PriorityClassName = p.roles[0].Template.Spec.SchedulerName, p.Job.Policy().Scheduling().PriorityClass
	w.Annotations = p.backendSettings(w.Handover.Backend)

	// No new pod may meet one of an earlier run, and an earlier job's pods have the very names that this one's will.
	blocked := p.EditPending() || p.MemoryProblem() != nil || len(p.Slots(Outdated)) > 0 ||
		slices.ContainsFunc(p.Observed.Leftovers, func(obj client.Object) bool { return kube.KindOf(obj) == "Pod" })
	// Old pods are members only of a gang that holds nodes. Admission would otherwise release them, or judge the new spec by them.
	members := []SlotState{Missing, Live, Leaving}
	if slices.ContainsFunc(p.Slots(Live, Leaving, Outdated), (*Slot).hasNode) {
		members = append(members, Outdated)
	}
	gang := workload.Gang{Name: p.Job.GetName(), Pack: p.packOf(nil)}
	for _, role := range p.Roles {
		set := workload.PodSet{Name: role.Name, Role: role.Name, Minimum: role.Minimum, Pack: p.packOf(role.Role)}
		for _, slot := range role.In(members...) {
			switch place := (workload.Slot{Name: slot.Name, Index: int(slot.Index)}); {
			case slot.State == Live:
				set.Pods = append(set.Pods, slot.Pod)
			case slot.State == Missing && !blocked:
				set.Missing = append(set.Missing, place)
			default:
				set.Blocked = append(set.Blocked, place)
			}
		}
		if len(role.Slots) > 0 {
			set.NewPod = func(slot workload.Slot) *corev1.Pod { return p.newPod(role.Slots[slot.Index], settings, w.Handover) }
		}
		gang.PodSets = append(gang.PodSets, set)
	}
	w.Gangs, w.Finite = []workload.Gang{gang}, true
	return w
}

func kindOf(job api.Job) schema.GroupVersionKind {
	return api.GroupVersion().WithKind(job.Framework().Kind)
}

// packOf returns a role's pack, or the whole job's for nil.
func (p *Plan) packOf(role *api.Role) (pack workload.Pack) {
	for _, asked := range api.Packs(p.Job, p.roles) {
		switch {
		case asked.Role != role:
		case asked.Required:
			pack.Required = asked.Level
		default:
			pack.Preferred = asked.Level
		}
	}
	return pack
}

// ReadTopology looks up the binding that the job names, or else the cluster's only one, if the job asks to be packed.
func ReadTopology(ctx context.Context, reader client.Reader, job api.Job) (workload.Topology, error) {
	if job.State().Finished() || len(api.Packs(job, api.RolesOf(job))) == 0 {
		return workload.Topology{}, nil
	}
	return workload.ReadAnnotatedTopology(ctx, reader, job)
}

// backendSettings are the gang's annotations for another scheduler's group object.
func (p *Plan) backendSettings(backend podspec.Backend) map[string]string {
	settings := map[string]string{}
	if backend == podspec.Volcano || backend == podspec.Coscheduling {
		settings[gangapi.AnnotationMinResources] = gangapi.FormatResources(p.minResources())
	}
	if seconds := p.Job.Policy().Scheduling().ScheduleTimeoutSeconds; seconds != nil && backend == podspec.Coscheduling {
		settings[gangapi.AnnotationScheduleTimeout] = itoa(*seconds)
	}
	return settings
}

func (p *Plan) minResources() corev1.ResourceList {
	if given := p.Job.Policy().Scheduling().MinResources; len(given) > 0 {
		return given
	}
	sum := corev1.ResourceList{}
	for _, role := range p.Roles {
		sum = quotav1.Add(sum, quota.Times(quota.Requests(&corev1.Pod{Spec: role.Template.Spec}), int(role.Minimum)))
	}
	return sum
}
