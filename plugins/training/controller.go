package training

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// controller is the workload.Controller of one of Kubeflow's kinds.
type controller struct {
	env       engine.Env
	framework api.Framework
	endings   *endings
}

// Plan stores what has happened to the pods before any is touched.
func (c *controller) Plan(ctx context.Context, job api.Job) (workload.Plan, error) {
	key := client.ObjectKeyFromObject(job)
	if job.Policy().ManagedBy == api.ManagedByMultiKueue {
		c.Forget(key)
		return nil, nil //nolint:nilnil // nothing to do
	}
	if job.State().Foreign() {
		if adopted, err := c.adopt(ctx, job); adopted || err != nil {
			return nil, err
		}
	}
	ended := c.endings.of(key)
	observed, err := c.observe(ctx, job, ended)
	if err != nil {
		return nil, err
	}
	if err := kube.FirstErrors(job.Validate()); err != nil {
		return nil, invalid(job, observed, err)
	}
	if err := c.reserve(ctx, job); errors.Is(err, kube.ErrNoMemory) {
		observed.NoMemory = err.Error()
	} else if err != nil {
		return nil, err
	}

	p := &pass{controller: c, plan: plan.New(job, observed, c.env.Clock.Now()), ended: ended}
	if p.plan.Unrecorded {
		return nil, p.record(ctx)
	}
	if expiry := p.plan.ExpiresAt(); !expiry.IsZero() && !c.env.Clock.Now().Before(expiry) {
		return nil, kube.Delete(ctx, c.env.Client, job)
	}
	return p, nil
}

// reserve sets memory aside for as long as the job should have pods.
func (c *controller) reserve(ctx context.Context, job api.Job) error {
	status := job.State()
	if status.Finished() || job.Policy().Suspend {
		c.env.Unreserve(ctx)
		return nil
	}
	accepted := status.ObservedGeneration == job.GetGeneration() && !status.Conditions.Is(api.Invalid) && plan.LacksMemory(status) == ""
	return c.env.Reserve(ctx, job.Memory(), accepted)
}

// invalid returns nil for a job that has ended, whose spec no longer matters.
func invalid(job api.Job, observed *plan.Observed, cause error) error {
	if job.State().Finished() {
		return nil
	}
	invalid := &workload.InvalidError{Cause: cause}
	if job.Policy().Suspend {
		invalid.Suspended = slices.DeleteFunc(slices.Collect(maps.Values(observed.Pods)), kube.PodFinished)
	}
	return invalid
}

// ReportInvalid sets the condition Invalid.
func (c *controller) ReportInvalid(ctx context.Context, job api.Job, invalid *workload.InvalidError) error {
	status := *job.State().DeepCopy()
	plan.MarkInvalid(&status, c.framework.Kind, job.GetGeneration(), invalid.Cause, c.env.Clock.Now())
	return c.writeStatus(ctx, job, status, []plan.Event{{Type: corev1.EventTypeWarning, Reason: status.Conditions.Find(api.Invalid).Reason, Message: invalid.Error()}})
}

// Forget drops the ends of the job's pods.
func (c *controller) Forget(key engine.Key) { c.endings.forget(key, c.endings.of(key)) }

// writeStatus records the events only with the status that they explain, so that none is repeated.
func (c *controller) writeStatus(ctx context.Context, job api.Job, status api.JobStatus, events []plan.Event) error {
	if equality.Semantic.DeepEqual(*job.State(), status) {
		return nil
	}
	status.LastReconcileTime = ptr.To(kube.Stamp(c.env.Clock.Now()))
	if err := kube.WriteStatus(ctx, c.env.Client, job, status); err != nil {
		return err
	}
	if job.State().ObservedGeneration == 0 && !status.Conditions.Is(api.Invalid) {
		// Whoever uses kubectl apply sees no warning of job create's.
		warnings := job.Warnings()
		for _, warning := range warnings[:min(len(warnings), 8)] {
			c.env.Events.Record(ctx, job, corev1.EventTypeWarning, "CheckField", warning.String())
		}
	}
	for _, event := range events {
		c.env.Events.Record(ctx, job, event.Type, event.Reason, event.Message)
	}
	return nil
}
