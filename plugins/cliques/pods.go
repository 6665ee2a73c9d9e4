package cliques

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// podsPerPass lets a large set report progress and notice edits. The new pods bring on the next pass.
const podsPerPass = 512

func (r *reconciler) deletePods(ctx context.Context, l *plan.Layout) error {
	remove := func(pod *corev1.Pod) error { return kube.Delete(ctx, r.env.Client, pod) }
	first, last := l.Doomed()
	if err := kube.Each(first, remove); err != nil {
		return err
	}
	return kube.Each(last, remove)
}

func (r *reconciler) deleteAllPods(ctx context.Context, set *api.PodCliqueSet) error {
	var pods corev1.PodList
	if err := r.env.Client.List(ctx, &pods, engine.ChildrenOf(client.ObjectKeyFromObject(set))...); err != nil {
		return err
	}
	return kube.Each(kube.Pointers(pods.Items), func(pod *corev1.Pod) error {
		if owner := metav1.GetControllerOfNoCopy(pod); owner == nil || owner.Kind != api.KindClique || kube.Deleting(pod) || kube.Paused(pod) {
			return nil
		}
		return kube.Delete(ctx, r.env.Client, pod)
	})
}

// createPods goes in the order of the queue: base minimums, scaled minimums, extras.
// Gated pods use quota, and none may take it from a pod that it would wait for.
func (r *reconciler) createPods(ctx context.Context, l *plan.Layout) error {
	budget := podsPerPass
	var errs []error
	for _, scaled := range []bool{false, true} {
		gangs := r.minimums(l, func(g *plan.Gang) bool { return (g.Base != nil) == scaled && (!scaled || g.Base.HasMinimum()) })
		created, err := r.quota.Create(ctx, l.Set.Namespace, gangs, budget, quota.Peers(ctx, r.env.Client, &gangapi.PodGangList{}, l.Set.Namespace))
		l.Record(created)
		budget, errs = budget-len(created), append(errs, err)
	}

	var extras []*corev1.Pod
	for _, g := range l.Gangs {
		if g.HasMinimum() && (g.Base == nil || g.Base.HasMinimum()) {
			for _, c := range g.Cliques {
				slots := c.Missing[:min(len(c.Missing), max(budget-len(extras), 0))]
				extras = append(extras, l.NewPods(c, slots, r.env.AgentImage)...)
			}
		}
	}
	created, err := kube.CreatePods(ctx, r.env.Client, extras)
	l.Record(created)
	return errors.Join(append(errs, err)...)
}

// minimums lists the picked gangs whose minimum can be completed now.
func (r *reconciler) minimums(l *plan.Layout, pick func(*plan.Gang) bool) []quota.Gang {
	var gangs []quota.Gang
	for _, g := range l.Gangs {
		live := l.Observed.Gangs[g.Name]
		if live == nil || g.HasMinimum() || !pick(g) || slices.ContainsFunc(g.Cliques, func(c *plan.Clique) bool { return l.Live(c) == nil }) {
			continue
		}
		gang := quota.Gang{Object: live}
		for _, c := range g.Cliques {
			if slots := c.ForMinimum(); len(slots) > 0 {
				gang.Missing = append(gang.Missing, l.NewPods(c, slots, r.env.AgentImage))
			}
			for _, pod := range c.Pods {
				if podspec.Gated(&pod.Spec) && !l.Frozen(c) {
					gang.Gated = append(gang.Gated, pod)
				}
			}
		}
		gangs = append(gangs, gang)
	}
	return gangs
}
