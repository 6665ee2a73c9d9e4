package gang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// evictionRefusedError is an eviction that the API server will refuse again for now.
type evictionRefusedError struct{ message string }

func (e evictionRefusedError) Error() string { return e.message }

// preempt frees the capacity that a decision counts on. Wherever it is interrupted, the next pass
// keeps the capacity of the pods that are terminating, and a victim gang's status has it lose the rest.
func (r *reconciler) preempt(ctx context.Context, d admission.Decision, now time.Time) error {
	if err := kube.Each(d.Evict, func(e admission.Eviction) error { return r.evict(ctx, d.Gang, e.Pod, metav1.DryRunAll) }); err != nil {
		return err
	}
	// One eviction stands for each gang, and for each pod that has none.
	var losers []admission.Eviction
	var members []*corev1.Pod
	for _, e := range d.Evict {
		if e.Gang != nil {
			members = append(members, e.Pod)
		}
		if e.Gang == nil || !slices.ContainsFunc(losers, func(other admission.Eviction) bool { return other.Gang == e.Gang }) {
			losers = append(losers, e)
		}
	}
	if err := kube.Each(losers, func(e admission.Eviction) error { return r.markPreempted(ctx, e, now) }); err != nil {
		return err
	}
	var requeued []*api.PodGang
	for _, e := range losers {
		if e.Gang != nil && e.Whole {
			requeued = append(requeued, e.Gang)
		}
	}
	r.awaitSuspension(ctx, requeued...)
	if err := r.untrack(ctx, members); err != nil {
		return err
	}
	if err := kube.Each(d.Evict, func(e admission.Eviction) error {
		if err := r.evict(ctx, d.Gang, e.Pod); err != nil {
			return err
		}
		r.metrics.evictions.Inc()
		return r.markDisrupted(engine.As(ctx, "evicted"), e.Pod, "grove: evicted "+cause(e.Reason, "a gang"))
	}); err != nil {
		return err
	}
	for _, e := range losers {
		r.teams.countPreemption(e)
	}
	r.announce(ctx, d, losers)
	return nil
}

func (r *reconciler) evict(ctx context.Context, preemptor *api.PodGang, pod *corev1.Pod, dryRun ...string) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{DryRun: dryRun, Preconditions: metav1.NewUIDPreconditions(string(pod.UID))},
	}
	if limit := int64(admission.MaxGracePeriod / time.Second); max(ptr.Deref(pod.Spec.TerminationGracePeriodSeconds, 0), ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) > limit {
		eviction.DeleteOptions.GracePeriodSeconds = &limit
	}
	switch err := r.sendEviction(ctx, pod, eviction); {
	case apierrors.IsNotFound(err):
		return nil
	case kube.Denied(err) || !kube.Rejected(err) && !apierrors.IsTooManyRequests(err):
		return kube.Refused("evict", pod, err)
	case pod.Namespace != preemptor.Namespace:
		// The answer could name what the gang's readers may not see.
		return evictionRefusedError{fmt.Sprintf("the eviction of a pod in another namespace was refused (%s)", apierrors.ReasonForError(err))}
	default:
		return evictionRefusedError{fmt.Sprintf("the eviction of pod %s was refused: %v", pod.Name, err)}
	}
}

// markPreempted keeps the pods that a gang loses from queueing as replacements, and records that it loses all.
func (r *reconciler) markPreempted(ctx context.Context, e admission.Eviction, now time.Time) error {
	if e.Gang == nil {
		return nil
	}
	// Fields that are empty stay as they are, such as another preemptor's requeuing.
	patch := kube.MergePatch{"status": api.PodGangStatus{
		Phase: cmp.Or(e.Gang.Status.Phase, api.PhasePending), PreemptedAt: ptr.To(kube.Stamp(now)), Requeuing: e.Whole,
	}}
	return r.patchStatus(engine.As(ctx, "preempted"), e.Gang, patch)
}

// markDisrupted leaves a victim as kube-scheduler's own preemption would, which pod failure policies go by.
func (r *reconciler) markDisrupted(ctx context.Context, pod *corev1.Pod, message string) error {
	return r.patchPodStatus(ctx, pod, fmt.Sprintf(`{"conditions":[{"type":%q,"status":"True","reason":%q,"message":%q}]}`,
		corev1.DisruptionTarget, corev1.PodReasonPreemptionByScheduler, message))
}

func (r *reconciler) patchStatus(ctx context.Context, obj client.Object, patch client.Patch) error {
	return kube.Refused("patch", obj, client.IgnoreNotFound(r.env.Client.Status().Patch(ctx, kube.Copy(obj), patch)))
}

func (r *reconciler) announce(ctx context.Context, d admission.Decision, losers []admission.Eviction) {
	if d.Evict[0].Gang != d.Gang {
		r.env.Events.Record(ctx, d.Gang, corev1.EventTypeNormal, "Preempting", fmt.Sprintf("pods evicted to make room for this gang: %d", len(d.Evict)))
	}
	for _, e := range losers {
		preemptor := "a gang"
		if e.Pod.Namespace == d.Gang.Namespace {
			preemptor = "gang " + d.Gang.Name
		}
		switch why := cause(e.Reason, preemptor); {
		case e.Gang == nil:
			r.env.Events.Record(ctx, e.Pod, corev1.EventTypeWarning, "Preempted", "evicted "+why)
		case e.Whole:
			r.env.Events.Record(ctx, e.Gang, corev1.EventTypeWarning, "Preempted", "the gang is requeued: its pods were evicted "+why)
		default:
			r.env.Events.Record(ctx, e.Gang, corev1.EventTypeWarning, "Preempted", "its pods beyond the minimum are requeued: they were evicted "+why)
		}
	}
}

// cause follows the word evicted.
func cause(reason admission.EvictionReason, preemptor string) string {
	var why string
	switch reason {
	case admission.HigherPodPriority:
		if preemptor == "a gang" {
			return "for a gang of higher priority"
		}
		return "for " + preemptor + ", which has a higher priority"
	case admission.InClusterQueue:
		why = "for " + preemptor + " that is ahead in the same queue"
	case admission.InCohortReclamation:
		why = "for " + preemptor + " whose queue reclaims the quota that it lent"
	case admission.InCohortReclaimWhileBorrowing:
		why = "for " + preemptor + " of higher priority that borrows the same quota"
	case admission.InCohortFairSharing:
		why = "for " + preemptor + " whose queue has a smaller share of the borrowed quota"
	case admission.ClusterQueueStopped, admission.LocalQueueStopped:
		why = "because the queue is being drained"
	}
	return fmt.Sprintf("%s (%s)", why, reason)
}

// refusedEviction returns the first eviction among the errors that was refused, or nil.
func refusedEviction(err error) error {
	if refusal := (evictionRefusedError{}); errors.As(err, &refusal) {
		return refusal
	}
	return nil
}
