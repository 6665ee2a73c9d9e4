package gang

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/gang/provision"
)

// write is a decision that needs the API server.
type write struct {
	admission.Decision
	// status says that the gang's status is to be written too.
	status bool
	// released lists the pods whose gates the API server has lifted so far.
	released []*corev1.Pod
}

func (r *reconciler) apply(ctx context.Context, w *write, now time.Time) error {
	if err := r.evictAndRelease(ctx, w, now); err != nil {
		return err
	}
	// The status comes before any deletion, so that the next process can finish a rollback, and no job creates again what is withdrawn.
	if err := r.writeStatus(ctx, *w); err != nil {
		return err
	}
	if w.Status.Requeuing && len(w.Delete) > 0 {
		r.awaitSuspension(ctx, w.Gang)
	}
	if err := r.untrack(ctx, w.Delete); err != nil {
		return err
	}
	return errors.Join(
		kube.Each(slices.Concat(w.Delete, w.Withdraw), func(pod *corev1.Pod) error { return r.delete(ctx, pod, &w.Status) }),
		kube.Each(w.ForceDelete, func(pod *corev1.Pod) error {
			return kube.Delete(engine.As(ctx, "deleted by force"), r.env.Client, pod, client.GracePeriodSeconds(0))
		}),
	)
}

// delete also shortens the grace period of a pod that is terminating already, if its gang's time is up.
func (r *reconciler) delete(ctx context.Context, pod *corev1.Pod, status *api.PodGangStatus) error {
	if status.TimeLimitExceeded() != "" && admission.LongGracePeriod(pod) {
		return kube.Delete(ctx, r.env.Client, pod, client.GracePeriodSeconds(admission.StopGracePeriod/time.Second))
	}
	return kube.Delete(ctx, r.env.Client, pod)
}

// suspensionWait bounds awaitSuspension, so that no tenant can keep its nodes by an annotation.
const suspensionWait = 3 * time.Second

// awaitSuspension honours api.AnnotationSuspendFirst for gangs whose status says that they queue again.
func (r *reconciler) awaitSuspension(ctx context.Context, gangs ...*api.PodGang) {
	asks := func(g *api.PodGang) bool {
		return g.Annotations[api.AnnotationSuspendFirst] != "" && g.Labels[api.LabelBaseGang] == ""
	}
	if gangs = kube.Filter(gangs, asks); len(gangs) == 0 || r.env.DryRun {
		return
	}
	_ = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, suspensionWait, true, func(ctx context.Context) (bool, error) { // the pods go either way
		return !slices.ContainsFunc(gangs, func(g *api.PodGang) bool {
			cached := &api.PodGang{}
			return r.env.Client.Get(ctx, client.ObjectKeyFromObject(g), cached) == nil && asks(cached)
		}), nil
	})
}

// evictAndRelease changes the decision if the API server refuses it: retrying at once would keep the nodes from the gangs behind for good.
func (r *reconciler) evictAndRelease(ctx context.Context, w *write, now time.Time) error {
	if len(w.Delete) > 0 {
		return nil
	}
	if err := kube.Each(w.Nominate, func(n admission.Nomination) error { return r.nominate(ctx, n) }); err != nil {
		return err
	}
	if len(w.Evict) > 0 {
		err := r.preempt(ctx, w.Decision, now)
		if refusal := refusedEviction(err); refusal != nil {
			w.Decision, w.status = w.Refused(refusal, now), true
			return nil
		}
		if err != nil {
			return err
		}
		// A gang that is drained has just had its status written.
		w.status = w.status && w.Evict[0].Gang != w.Gang
	}
	err := r.vacate(ctx, w.Release)
	if err == nil {
		var mu sync.Mutex
		err = kube.Each(w.Release, func(release admission.Release) error {
			lifted, err := r.release(ctx, release, now)
			if lifted {
				mu.Lock()
				defer mu.Unlock()
				w.released = append(w.released, release.Pod)
			}
			return err
		})
	}
	if refusals := kube.Flatten(err); len(refusals) > 0 && kube.Rejected(refusals[0]) && !kube.Denied(refusals[0]) {
		w.Decision, w.status = w.Refused(refusals[0], now), true
		return nil
	}
	if err == nil && w.Admitted {
		r.metrics.admission.Observe(now.Sub(admission.WaitingSince(w.Gang, now)).Seconds())
	}
	return err
}

// vacate deletes the placeholder pods on the nodes of a release, which the model has not counted.
func (r *reconciler) vacate(ctx context.Context, releases []admission.Release) error {
	nodes := make([]string, len(releases))
	for i, release := range releases {
		nodes[i] = release.Node
	}
	return provision.Vacate(ctx, r.env.Client, nodes...)
}

// release pins a pod and lifts its gate in one patch, so that it is never free to go anywhere.
func (r *reconciler) release(ctx context.Context, release admission.Release, now time.Time) (lifted bool, _ error) {
	action := "released"
	if release.Node != "" {
		action += " to " + release.Node
	}
	// Both versions are encoded to find the patch, so they go without the bulk that no release changes.
	before := *release.Pod
	before.Spec.InitContainers, before.Spec.Containers, before.Status = nil, nil, corev1.PodStatus{}
	release.Pod = &before
	after := release.Apply(now)
	// With the UID in the patch, it cannot hit a successor of the same name.
	before.UID = ""
	err := r.env.Client.Patch(engine.As(ctx, action), after, client.MergeFrom(&before))
	return err == nil && !podspec.Gated(&after.Spec), kube.Refused("release", release.Pod, client.IgnoreNotFound(err))
}

func (r *reconciler) nominate(ctx context.Context, n admission.Nomination) error {
	action := "nominated to " + cmp.Or(n.Node, "no node")
	return r.patchPodStatus(engine.As(ctx, action), n.Pod, fmt.Sprintf(`{"nominatedNodeName":%q}`, n.Node))
}

// patchPodStatus does nothing if the pod is gone, and a successor has its name.
func (r *reconciler) patchPodStatus(ctx context.Context, pod *corev1.Pod, status string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"uid":%q},"status":%s}`, pod.UID, status)
	if err := r.patchStatus(ctx, pod, client.RawPatch(types.StrategicMergePatchType, patch)); !apierrors.IsInvalid(err) && !apierrors.IsConflict(err) {
		return err
	}
	return nil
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
	for _, n := range w.Status.RefusedNodes {
		// A rollback has its own event.
		known := func(old api.RefusedNode) bool { return old.Name == n.Name && old.Reason == n.Reason }
		if n.Reason != api.RefusedByScheduler && !slices.ContainsFunc(w.Gang.Status.RefusedNodes, known) {
			r.env.Events.Record(ctx, w.Gang, corev1.EventTypeWarning, string(n.Reason), "node "+n.Name+": "+n.Message)
		}
	}
	return nil
}
