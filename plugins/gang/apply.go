package gang

import (
	"context"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
)

// write is a decision that needs the API server.
type write struct {
	admission.Decision
	// status says that the gang's status is to be written too.
	status bool
}

func (r *reconciler) apply(ctx context.Context, w write, now time.Time) error {
	if err := r.evictAndRelease(ctx, &w, now); err != nil {
		return err
	}
	// The status comes before any deletion, so that the next process can finish a rollback, and no job creates again what is withdrawn.
	if err := r.writeStatus(ctx, w); err != nil {
		return err
	}
	return kube.DeleteEach(ctx, r.env.Client, slices.Concat(w.Delete, w.Withdraw))
}

// evictAndRelease changes the decision if the API server refuses it: retrying at once would keep the nodes from the gangs behind for good.
func (r *reconciler) evictAndRelease(ctx context.Context, w *write, now time.Time) error {
	if len(w.Delete) > 0 {
		return nil
	}
	if len(w.Evict) > 0 {
		err := r.preempt(ctx, w.Decision, now)
		if refusal := refusedEviction(err); refusal != nil {
			*w = write{w.Refused(refusal, now), true}
			return nil
		}
		if err != nil {
			return err
		}
	}
	err := kube.Each(w.Release, func(release admission.Release) error { return r.release(ctx, release, w.Status.Rollbacks, now) })
	if refusals := kube.Flatten(err); len(refusals) > 0 && kube.Rejected(refusals[0]) && !kube.Denied(refusals[0]) {
		*w = write{w.Refused(refusals[0], now), true}
		return nil
	}
	if err == nil && w.Admitted {
		r.metrics.admission.Observe(now.Sub(admission.WaitingSince(w.Gang)).Seconds())
	}
	return err
}

// release pins a pod and lifts its gate in one patch, so that it is never free to go anywhere.
func (r *reconciler) release(ctx context.Context, release admission.Release, attempt int32, now time.Time) error {
	action := "released"
	if release.Node != "" && release.NotJudged == "" {
		action += " to " + release.Node
	}
	// With the UID in the patch, it cannot hit a successor of the same name.
	before := release.Pod.DeepCopy()
	before.UID = ""
	err := r.env.Client.Patch(engine.As(ctx, action), release.Apply(attempt, now), client.MergeFrom(before))
	if apierrors.IsNotFound(err) {
		return nil
	}
	return kube.Refused("release", release.Pod, err)
}

func (r *reconciler) writeStatus(ctx context.Context, w write) error {
	if !w.status {
		return nil
	}
	if err := kube.WriteStatus(ctx, r.env.Client, w.Gang, w.Status); err != nil {
		return err
	}
	if w.Status.Rollbacks > w.Gang.Status.Rollbacks {
		r.metrics.rollbacks.Inc()
	}
	if eventType, reason, message := news(w.Decision); reason != "" {
		r.env.Events.Record(ctx, w.Gang, eventType, reason, message)
	}
	return nil
}
