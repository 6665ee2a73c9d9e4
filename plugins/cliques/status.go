package cliques

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// writeStatuses writes each status that has changed, the set's last, and returns the set's.
func (r *reconciler) writeStatuses(ctx context.Context, l *plan.Layout, problems plan.Problems) (api.PodCliqueSetStatus, error) {
	for _, termination := range l.Terminated {
		r.env.Events.Record(ctx, l.Set, corev1.EventTypeWarning, "GangTerminated", termination.String())
	}
	due := slices.DeleteFunc(slices.Clone(l.Cliques), func(c *plan.Clique) bool {
		if live := l.Live(c); live == nil || kube.Paused(live) {
			return true
		}
		// An on-demand run would be over before the pods are ready.
		return len(problems) == 0 && (l.AwaitsNodes(c) || (!r.env.OnDemand && l.AwaitsReadiness(c)))
	})
	err := errors.Join(
		kube.Each(due, func(c *plan.Clique) error { return r.writeCliqueStatus(ctx, c, l.Live(c), l.CliqueStatus(c, problems)) }),
		kube.Each(l.Groups, func(g *plan.Group) error {
			if live := l.Observed.Groups[g.Name]; live != nil && !kube.Paused(live) {
				return writeIfChanged(ctx, r.env.Client, live, live.Status, l.GroupStatus(g))
			}
			return nil
		}),
	)
	status := l.SetStatus(problems)
	if err != nil && l.UpdatePending() {
		// An update waits for its last replacement only in the children that know of it.
		return status, err
	}
	return status, errors.Join(err, r.writeSetStatus(ctx, l.Set, status))
}

func (r *reconciler) writeCliqueStatus(ctx context.Context, c *plan.Clique, live *api.PodClique, status api.PodCliqueStatus) error {
	if err := writeIfChanged(ctx, r.env.Client, live, live.Status, status); err != nil {
		return err
	}
	if live.Status.ScheduledReplicas > 0 && status.ScheduledReplicas == 0 && len(c.Doomed) == 0 && c.Size > 0 {
		r.env.Events.Record(ctx, live, corev1.EventTypeWarning, "AllScheduledReplicasLost", "no pod of the clique has a node any more")
	}
	return nil
}

func writeIfChanged[Status any](ctx context.Context, c client.Client, obj client.Object, before, after Status) error {
	if kube.Same(before, after) {
		return nil
	}
	return kube.WriteStatus(ctx, c, obj, after)
}

func (r *reconciler) reportInvalid(ctx context.Context, set *api.PodCliqueSet, cause error) (engine.Result, error) {
	result := engine.Result{Unfinished: []string{fmt.Sprintf("job %s is invalid: %v", client.ObjectKeyFromObject(set), cause)}}
	reason := api.ReasonInvalid
	if errors.Is(cause, errNoNVLink) {
		reason = api.ReasonMissingKind
		result.RequeueWithin(driverRetry)
	}
	if set.Spec.Suspend {
		// Freeing the GPUs must not have to wait for a correction.
		if err := r.deleteAllPods(ctx, set); err != nil {
			return result, err
		}
	}
	return result, r.writeSetStatus(ctx, set, plan.InvalidStatus(set, reason, cause, r.env.Clock.Now()))
}

func (r *reconciler) writeSetStatus(ctx context.Context, set *api.PodCliqueSet, status api.PodCliqueSetStatus) error {
	if err := writeIfChanged(ctx, r.env.Client, set, set.Status, status); err != nil {
		return err
	}
	if before, after := trouble(set.Status), trouble(status); after != nil && (before == nil || before.Reason != after.Reason) {
		r.env.Events.Record(ctx, set, corev1.EventTypeWarning, after.Reason, after.Message)
	}
	return nil
}

// trouble returns the first condition that is False for more than the usual steps of starting, or nil.
func trouble(status api.PodCliqueSetStatus) *metav1.Condition {
	routine := []string{api.ReasonCreating, api.ReasonStarting, api.ReasonUpdating, api.ReasonSuspended}
	for _, kind := range []string{api.ConditionValid, api.ConditionChildrenCreated, api.ConditionAvailable} {
		c := meta.FindStatusCondition(status.Conditions, kind)
		if c != nil && c.Status == metav1.ConditionFalse && !slices.Contains(routine, c.Reason) {
			return c
		}
	}
	return nil
}
