package gang

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

type reconciler struct {
	env      engine.Env
	observer Observer
	metrics  metrics
	reports  *reports
	fitSince map[types.UID]time.Time
}

func newReconciler(env engine.Env) *reconciler {
	return &reconciler{env: env, metrics: newMetrics(env.Metrics), reports: &reports{prompt: env.OnDemand}}
}

func (r *reconciler) reconcile(ctx context.Context, _ engine.Key) (engine.Result, error) {
	snapshot, err := r.observer.Snapshot(ctx, r.env.Client)
	if err != nil {
		return engine.Result{}, err
	}
	snapshot.Now, snapshot.FitSince = r.env.Clock.Now(), r.fitSince
	snapshot.Writable = func(g *api.PodGang) bool { return r.env.Scope.Covers(g.Namespace, kube.JobOf(g)) }
	decisions := admission.Plan(snapshot)
	r.metrics.countWaiting(decisions)

	result := engine.Result{Spacing: spacing(snapshot, decisions)}
	r.fitSince = map[types.UID]time.Time{}
	for _, d := range decisions {
		if !d.FitSince.IsZero() {
			r.fitSince[d.Gang.UID] = d.FitSince
		}
		if !d.Recheck.IsZero() {
			result.RequeueWithin(d.Recheck.Sub(snapshot.Now))
		}
		result.InFlight = result.InFlight || d.InFlight
		if len(d.Delete) > 0 {
			// A rollback that is left half done keeps nodes from everybody.
			result.InFlight = true
			result.RequeueWithin(time.Second)
		}
		if d.Wait != nil && !d.InFlight && needsReconciler(d.Wait.Reason) {
			result.Unfinished = append(result.Unfinished, fmt.Sprintf("gang %s/%s waits: %s", d.Gang.Namespace, d.Gang.Name, d.Wait.Message))
		}
	}

	writes := r.reports.due(decisions, snapshot.Now, &result)
	return result, kube.All(writes, func(w write) error { return r.apply(ctx, w, snapshot.Now) })
}

// spacing is several times what a pass takes, within what a lone new gang can be made to wait.
// While gangs start by the dozen it is longer, since larger batches get them all there sooner.
func spacing(s admission.Snapshot, decisions []admission.Decision) time.Duration {
	const perObject, forOne, fewGangs = 25 * time.Microsecond, 300 * time.Millisecond, 4
	admitted := 0
	for i := range decisions {
		if decisions[i].Admitted {
			admitted++
		}
	}
	return min(time.Duration(len(s.Pods)+len(s.Gangs))*perObject, forOne) * time.Duration(1+admitted/fewGangs)
}

// needsReconciler is false where the next step is somebody else's, or the job's kind reports it.
func needsReconciler(reason api.Reason) bool {
	return reason != api.ReasonOtherScheduler && reason != api.ReasonNotJudged && reason != api.ReasonReleased &&
		reason != api.ReasonPodsMissing && reason != api.ReasonWaitingForBase
}

func (r *reconciler) apply(ctx context.Context, w write, now time.Time) error {
	// A rollback is recorded before it is carried out, so that the next process can finish it.
	if len(w.Delete) > 0 {
		if err := r.writeStatus(ctx, w); err != nil {
			return err
		}
		return kube.Each(w.Delete, func(pod *corev1.Pod) error { return kube.Delete(ctx, r.env.Client, pod) })
	}
	if len(w.Evict) > 0 {
		err := r.preempt(ctx, w.Decision, now)
		if refusal := refusedEviction(err); refusal != nil {
			return r.writeStatus(ctx, write{w.Refused(refusal, now), true})
		}
		if err != nil {
			return err
		}
	}
	if err := kube.Each(w.Release, func(release admission.Release) error { return r.release(ctx, release, w.Status.Rollbacks, now) }); err != nil {
		if refusal := kube.Flatten(err)[0]; kube.Rejected(refusal) && !kube.Denied(refusal) {
			// Retrying at once would keep the room from the gangs behind for good.
			return r.writeStatus(ctx, write{w.Refused(refusal, now), true})
		}
		return err
	}
	if w.Admitted {
		r.metrics.admission.Observe(now.Sub(admission.WaitingSince(w.Gang)).Seconds())
	}
	return r.writeStatus(ctx, w)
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
