package training

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

const (
	// A refused child is tried again after as long as it has been refused, within these bounds.
	soonestRetry = time.Second
	latestRetry  = time.Minute
	// An on-demand run stays for a pod that should be gone within longestFarewell, and until it is overdue by farewellSlack.
	longestFarewell = time.Minute
	farewellSlack   = 5 * time.Second
)

type reconciler struct {
	env       engine.Env
	framework api.Framework
	quota     *quota.Gate
	endings   *endings
}

func (r *reconciler) reconcile(ctx context.Context, key engine.Key) (result engine.Result, err error) {
	ended := r.endings.of(key)
	// A job that is paused or invalid will want them later.
	keep := false
	defer func() {
		if err == nil && !keep {
			r.endings.forget(key, ended)
		}
	}()
	job := r.framework.New()
	if err := r.env.Client.Get(ctx, key, job); err != nil {
		return result, client.IgnoreNotFound(err)
	}
	keep = kube.Paused(job)
	// Deletion is the garbage collector's, so it needs no agent and no finalizer.
	if !r.env.Scope.Covers(key.Namespace, key.Name) || kube.Paused(job) || kube.Deleting(job) || job.Policy().ManagedBy == api.ManagedByMultiKueue {
		return result, nil
	}
	if job.State().Foreign() {
		if adopted, err := r.adopt(ctx, job); adopted || err != nil {
			keep = true
			return result, err
		}
	}
	observed, err := r.observe(ctx, job, ended)
	if err != nil {
		return result, err
	}
	if err := kube.FirstErrors(job.Validate()); err != nil {
		keep = true
		return r.reportInvalid(ctx, job, observed, err)
	}

	p := plan.New(job, observed, r.env.Clock.Now())
	if p.Unrecorded {
		return result, r.writeStatus(ctx, job, p.Status, p.Events)
	}
	if expiry := p.ExpiresAt(); !expiry.IsZero() && !r.env.Clock.Now().Before(expiry) {
		return result, kube.Delete(ctx, r.env.Client, job)
	}
	problem, failure := plan.SortErrors(r.apply(ctx, p))
	if ctx.Err() != nil {
		return result, context.Cause(ctx)
	}
	p.ReportWait(problem)
	return r.result(p, problem), errors.Join(failure, r.writeStatus(ctx, job, p.Status, p.Events))
}

// writeStatus records the events only with the status that they explain, so that none is repeated.
func (r *reconciler) writeStatus(ctx context.Context, job api.Job, status api.JobStatus, events []plan.Event) error {
	if equality.Semantic.DeepEqual(*job.State(), status) {
		return nil
	}
	status.LastReconcileTime = ptr.To(kube.Stamp(r.env.Clock.Now()))
	if err := kube.WriteStatus(ctx, r.env.Client, job, status); err != nil {
		return err
	}
	if job.State().ObservedGeneration == 0 && !status.Conditions.Is(api.Invalid) {
		// Whoever uses kubectl apply sees no warning of job create's.
		warnings := job.Warnings()
		for _, warning := range warnings[:min(len(warnings), 8)] {
			r.env.Events.Record(ctx, job, corev1.EventTypeWarning, "CheckField", warning.String())
		}
	}
	for _, event := range events {
		r.env.Events.Record(ctx, job, event.Type, event.Reason, event.Message)
	}
	return nil
}

// reportInvalid leaves the pods as they are, unless the job is suspended: freeing the GPUs must not have to wait for a correction.
func (r *reconciler) reportInvalid(ctx context.Context, job api.Job, observed *plan.Observed, cause error) (engine.Result, error) {
	if job.State().Finished() {
		return engine.Result{}, nil
	}
	var err error
	if job.Policy().Suspend {
		err = r.deletePods(ctx, job, slices.DeleteFunc(slices.Collect(maps.Values(observed.Pods)), func(pod *corev1.Pod) bool {
			return kube.Deleting(pod) || kube.Paused(pod) || kube.PodFinished(pod)
		}))
	}
	status := *job.State().DeepCopy()
	plan.MarkInvalid(&status, r.framework.Kind, job.GetGeneration(), cause, r.env.Clock.Now())
	event := plan.Event{Type: corev1.EventTypeWarning, Reason: status.Conditions.Find(api.Invalid).Reason, Message: cause.Error()}
	result := engine.Result{Unfinished: []string{fmt.Sprintf("job %s is invalid: %v", client.ObjectKeyFromObject(job), cause)}}
	return result, errors.Join(err, r.writeStatus(ctx, job, status, []plan.Event{event}))
}

func (r *reconciler) result(p *plan.Plan, problem *plan.Problem) engine.Result {
	var result engine.Result
	job, now := client.ObjectKeyFromObject(p.Job), r.env.Clock.Now()
	unfinished := func(format string, args ...any) {
		result.Unfinished = append(result.Unfinished, fmt.Sprintf("job %s ", job)+fmt.Sprintf(format, args...))
	}
	if !p.Recheck.IsZero() {
		result.RequeueWithin(p.Recheck.Sub(now))
	}
	if expiry := p.ExpiresAt(); !expiry.IsZero() {
		result.RequeueWithin(expiry.Sub(now))
		unfinished("is due to be deleted at %s", expiry.UTC().Format(time.RFC3339))
	}
	if problem != nil {
		retry := latestRetry
		if c := p.Status.Conditions.Find(api.Waiting); c != nil {
			retry = min(max(now.Sub(c.LastTransitionTime.Time), soonestRetry), latestRetry)
		}
		result.RequeueWithin(retry)
		unfinished("lacks children: %s", problem.Message)
	}
	if !p.Active() {
		return result
	}
	if len(p.Packs()) > 0 && !r.watchesTopologies() {
		result.RequeueWithin(latestRetry)
	}
	for _, slot := range p.Slots(plan.Leaving, plan.Outdated) {
		if gone := slot.Pod.DeletionTimestamp; gone != nil && gone.Sub(now) < longestFarewell && now.Before(gone.Add(farewellSlack)) {
			result.InFlight = true
			result.RequeueWithin(gone.Add(farewellSlack).Sub(now))
		}
	}
	if problem == nil && !p.Status.Conditions.Is(api.Waiting) {
		unfinished("has not ended, and only a reconciler records that, or replaces a pod that fails")
	}
	return result
}
