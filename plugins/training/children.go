package training

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// extrasPerPass lets a large job report progress and notice edits. The new pods bring on the next pass.
const extrasPerPass = 512

// apply makes no pod while it would find no peers, or no gang to release it.
func (r *reconciler) apply(ctx context.Context, p *plan.Plan) error {
	c, live := r.env.Client, p.Observed
	needed := errors.Join(
		kube.Each(live.Leftovers, func(obj client.Object) error {
			if kube.Deleting(obj) {
				return nil
			}
			return kube.Delete(ctx, c, obj)
		}),
		kube.Converge(ctx, c, live.Gangs, p.WantedGangs(), p.UpdateGang),
		r.convergeServices(ctx, p),
	)
	err := errors.Join(needed,
		r.deletePods(ctx, p.Job, p.Doomed()),
		kube.Each(p.Stops(), func(stop plan.Stop) error { return r.stop(ctx, stop) }),
		kube.Converge(ctx, c, live.Autoscalers, p.WantedAutoscalers(), kube.UpdateAutoscaler),
	)
	// An earlier job's pods have the very names that this one's will.
	namesakes := slices.ContainsFunc(live.Leftovers, func(obj client.Object) bool { _, pod := obj.(*corev1.Pod); return pod })
	if needed != nil || namesakes || p.Gang() == nil {
		return err
	}
	return errors.Join(err, r.createPods(ctx, p))
}

func (r *reconciler) convergeServices(ctx context.Context, p *plan.Plan) error {
	live := p.Observed.Services
	before := maps.Clone(live)
	err := kube.Converge(ctx, r.env.Client, live, p.WantedServices(), plan.UpdateService)
	created := slices.DeleteFunc(slices.Collect(maps.Keys(live)), func(name string) bool { return before[name] != nil })
	deleted := slices.DeleteFunc(slices.Collect(maps.Keys(before)), func(name string) bool {
		return live[name] != nil || kube.Deleting(before[name]) || kube.Paused(before[name])
	})
	r.announce(ctx, p.Job, "Create", "Service", created, err)
	r.announce(ctx, p.Job, "Delete", "Service", deleted, err)
	return err
}

func (r *reconciler) deletePods(ctx context.Context, job api.Job, pods []*corev1.Pod) error {
	err := kube.Each(pods, func(pod *corev1.Pod) error { return kube.Delete(ctx, r.env.Client, pod) })
	r.announce(ctx, job, "Delete", "Pod", names(pods), err)
	return err
}

func (r *reconciler) stop(ctx context.Context, stop plan.Stop) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"spec":{"activeDeadlineSeconds":%d}}`, stop.Pod.UID, stop.Seconds)
	err := r.env.Client.Patch(engine.As(ctx, "given a deadline"), kube.Copy(stop.Pod), client.RawPatch(types.MergePatchType, patch))
	return kube.Refused("stop", stop.Pod, client.IgnoreNotFound(err))
}

// createPods makes the minimum whole or not at all, and only then the rest: gated pods use quota.
func (r *reconciler) createPods(ctx context.Context, p *plan.Plan) (err error) {
	settings := plan.Settings{Image: r.env.AgentImage, ClusterDomain: r.env.Options[optionClusterDomain]}
	gang := quota.Gang{Object: p.Gang()}
	var extras []*plan.Slot
	for _, role := range p.Roles {
		minimum, rest := p.Creatable(role)
		if extras = append(extras, rest...); len(minimum) > 0 {
			gang.Missing = append(gang.Missing, p.NewPods(minimum, settings))
		}
		for _, slot := range role.In(plan.Live) {
			if podspec.Gated(&slot.Pod.Spec) && !kube.Paused(slot.Pod) {
				gang.Gated = append(gang.Gated, slot.Pod)
			}
		}
	}
	var created []*corev1.Pod
	if namespace := p.Job.GetNamespace(); len(gang.Missing) > 0 {
		created, err = r.quota.Create(ctx, namespace, []quota.Gang{gang}, api.MaxPods, quota.Peers(ctx, r.env.Client, &gangapi.PodGangList{}, namespace))
		p.Record(created)
	}
	if err == nil && p.HasMinimum() {
		var more []*corev1.Pod
		more, err = kube.CreatePods(ctx, r.env.Client, p.NewPods(extras[:min(len(extras), extrasPerPass)], settings))
		p.Record(more)
		created = append(created, more...)
	}
	r.announce(ctx, p.Job, "Create", "Pod", names(created), err)
	return err
}

// announce records one event for a batch of writes, where Kubeflow has one for each.
// The verb is Create or Delete. A refusal that the status has already is not repeated.
func (r *reconciler) announce(ctx context.Context, job api.Job, verb, kind string, done []string, err error) {
	for _, err := range kube.Flatten(err) {
		if refusal := (*kube.Refusal)(nil); errors.As(err, &refusal) && strings.EqualFold(refusal.Verb, verb) && refusal.Kind == kind {
			if kube.Rejected(err) && !job.State().Conditions.Is(api.Waiting) && !job.State().Finished() {
				r.env.Events.Record(ctx, job, corev1.EventTypeWarning, "Failed"+verb+kind, err.Error())
			}
			return
		}
	}
	if len(done) > 0 {
		slices.SortFunc(done, kube.CompareNumbered)
		r.env.Events.Record(ctx, job, corev1.EventTypeNormal, "Successful"+verb+kind, verb+"d: "+kube.Some(done))
	}
}

func names(pods []*corev1.Pod) []string {
	names := make([]string, len(pods))
	for i, pod := range pods {
		names[i] = pod.Name
	}
	return names
}
