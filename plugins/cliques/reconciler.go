package cliques

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// A refused child is tried again after as long as it has been refused, within these bounds.
const (
	soonestRetry = time.Second
	latestRetry  = time.Minute
)

// driverRetry is how often a set that needs a missing CRD looks for it.
const driverRetry = 15 * time.Second

// These space the passes of a large set at several times what one takes.
const (
	spacingPerClique = 400 * time.Microsecond
	spacingPerPod    = 40 * time.Microsecond
)

type reconciler struct {
	env   engine.Env
	quota *quota.Gate
}

func (r *reconciler) reconcile(ctx context.Context, key engine.Key) (engine.Result, error) {
	set := &api.PodCliqueSet{}
	if err := r.env.Client.Get(ctx, key, set); err != nil {
		return engine.Result{}, client.IgnoreNotFound(err)
	}
	// Deletion is the garbage collector's, so it needs no agent and no finalizer.
	if !r.env.Scope.Covers(key.Namespace, key.Name) || kube.Paused(set) || kube.Deleting(set) {
		return engine.Result{}, nil
	}
	if err := plan.Check(set); err != nil {
		return r.reportInvalid(ctx, set, err)
	}
	observed, err := r.observe(ctx, set)
	switch {
	case errors.Is(err, errNoNVLink):
		return r.reportInvalid(ctx, set, err)
	case err != nil:
		return engine.Result{}, err
	case len(observed.Orphans) > 0:
		return engine.Result{RequeueAfter: soonestRetry}, r.adopt(ctx, set, observed.Orphans)
	}
	if observed.Topology, err = r.observeTopology(ctx, set); err != nil {
		return engine.Result{}, err
	}
	if err := observed.Topology.CheckNesting(set); err != nil {
		return r.reportInvalid(ctx, set, err)
	}
	layout, err := plan.NewLayout(set, observed, r.env.Clock.Now())
	if err != nil {
		return r.reportInvalid(ctx, set, err)
	}

	problems, failure := plan.SortErrors(r.apply(ctx, layout))
	if ctx.Err() != nil {
		return engine.Result{}, context.Cause(ctx)
	}
	status, err := r.writeStatuses(ctx, layout, problems)
	return r.result(layout, status, problems), errors.Join(failure, err)
}

// apply writes owners before what they own. One refused child does not stop the others.
func (r *reconciler) apply(ctx context.Context, l *plan.Layout) error {
	c, live := r.env.Client, l.Observed
	errs := []error{kube.DeleteEach(ctx, c, live.Leftovers)}
	groups := l.WantedGroups()
	oldGroups := kube.TakeSurplus(live.Groups, groups)
	errs = append(errs, kube.Converge(ctx, c, live.Groups, groups, plan.UpdateGroup))
	cliques := l.WantedCliques()
	oldCliques := kube.TakeSurplus(live.Cliques, cliques)
	errs = append(errs, kube.Converge(ctx, c, live.Cliques, cliques, plan.UpdateClique))
	l.PlanPods()
	errs = append(errs, kube.Converge(ctx, c, live.Autoscalers, l.WantedAutoscalers(), kube.UpdateAutoscaler))

	// No pod is made, and none given up, while a new one would find no peers, parents or devices.
	err := r.convergeSurroundings(ctx, l)
	if errs = append(errs, err); err == nil || l.Set.Spec.Suspend {
		errs = append(errs, kube.Converge(ctx, c, live.Gangs, l.WantedGangs(), l.UpdateGang()))
		err = r.deletePods(ctx, l)
		errs = append(errs, err)
	}
	// Owners go after their pods, or the garbage collector would read and delete each pod as well.
	errs = append(errs, kube.DeleteEach(ctx, c, oldCliques), kube.DeleteEach(ctx, c, oldGroups))
	// A replacement has the hostname of the pod that it replaces, which must go first.
	if err != nil {
		l.Spare()
		return errors.Join(errs...)
	}
	return errors.Join(append(errs, r.createPods(ctx, l))...)
}

// convergeSurroundings writes what the pods depend on.
func (r *reconciler) convergeSurroundings(ctx context.Context, l *plan.Layout) error {
	c, live := r.env.Client, l.Observed
	if legacy := l.RetireLegacyRole(); legacy != nil {
		if err := kube.Delete(ctx, c, legacy); err != nil {
			return err
		}
	}
	return errors.Join(
		r.convergeClaims(ctx, l),
		kube.Converge(ctx, c, live.Domains, l.WantedDomains(), plan.UpdateDomain),
		kube.Converge(ctx, c, live.Services, l.WantedServices(), plan.UpdateService),
		kube.Converge(ctx, c, live.Roles, l.WantedRoles(), plan.UpdateRole),
		kube.Converge(ctx, c, live.Bindings, l.WantedBindings(), plan.UpdateBinding),
	)
}

func (r *reconciler) result(l *plan.Layout, status api.PodCliqueSetStatus, problems plan.Problems) engine.Result {
	result := engine.Result{Spacing: time.Duration(len(l.Cliques)) * spacingPerClique}
	for _, c := range l.Cliques {
		result.Spacing += time.Duration(len(c.Pods)) * spacingPerPod
	}
	job := client.ObjectKeyFromObject(l.Set)
	if !l.Recheck.IsZero() {
		result.RequeueWithin(l.Recheck.Sub(r.env.Clock.Now()))
	}
	if l.Set.Constrained() && !r.watchesBindings() {
		result.RequeueWithin(driverRetry)
	}
	if l.UpdatePending() {
		result.InFlight = true
		result.RequeueWithin(0)
	}
	if l.Turn != nil {
		result.Unfinished = append(result.Unfinished, fmt.Sprintf("job %s is in the middle of an update", job))
	}
	if len(problems) > 0 {
		since := meta.FindStatusCondition(status.Conditions, api.ConditionChildrenCreated).LastTransitionTime
		result.RequeueWithin(min(max(r.env.Clock.Since(since.Time), soonestRetry), latestRetry))
		result.Unfinished = append(result.Unfinished, fmt.Sprintf("job %s lacks children: %s", job, problems[0].Message))
	}
	// The init container goes by its parents' status, which only a reconciler writes.
	if slices.ContainsFunc(l.AwaitingParents(), func(c *plan.Clique) bool {
		return slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return !podspec.Gated(&pod.Spec) })
	}) {
		result.Unfinished = append(result.Unfinished, fmt.Sprintf("job %s has pods that start only when a reconciler has seen their parents ready", job))
	}
	return result
}
