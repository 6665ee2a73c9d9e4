package adopt

import (
	"context"
	"errors"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
)

// A kind that has adapter.Adapter.Leaders cannot be suspended, and makes any pod again that is deleted. So each of its gangs
// is held by itself: the leader is deleted in the foreground, which takes the other pods, and a finalizer keeps its name taken.

// leaderWatches follow the StatefulSets of the leaders, and find the held leaders of a job that has gone.
func (c *controller) leaderWatches() []engine.Watch {
	if !c.adapter.Leaders {
		return nil
	}
	return []engine.Watch{
		{Object: &appsv1.StatefulSet{}, Optional: true, Keys: engine.ControllerKey(c.adapter.GroupVersionKind)},
		{Object: &corev1.Pod{}, Keys: func(_ context.Context, pod client.Object) (keys []engine.Key) {
			if kube.Bears(pod, podspec.FinalizerHeld) {
				for _, name := range c.idOfPod(pod) {
					keys = append(keys, engine.Key{Namespace: pod.GetNamespace(), Name: name})
				}
			}
			return keys
		}},
	}
}

// keepLeaderSet restores to a trimmed object what wantsLeader reads, if it is the StatefulSet of a job's leaders.
func (c *controller) keepLeaderSet(original, cached client.Object) {
	from, isSet := original.(*appsv1.StatefulSet)
	owns := func(a adapter.Adapter) bool { return a.Leaders && kube.ControllerName(from, a.GroupVersionKind) != "" }
	if to, _ := cached.(*appsv1.StatefulSet); isSet && slices.ContainsFunc(c.all, owns) {
		to.OwnerReferences, to.DeletionTimestamp, to.Spec.Replicas = from.OwnerReferences, from.DeletionTimestamp, from.Spec.Replicas
	}
}

// wantsLeader reports whether a job's StatefulSet would create the pod again. Only that knows how far a rolling update surges.
func wantsLeader(job client.Object, set *appsv1.StatefulSet, pod *corev1.Pod) bool {
	index, err := strconv.Atoi(pod.Labels[appsv1.PodIndexLabel])
	return err == nil && index < int(ptr.Deref(set.Spec.Replicas, 0)) &&
		!kube.Deleting(job) && !kube.Deleting(set) && metav1.IsControlledBy(set, job) && metav1.IsControlledBy(pod, set)
}

// leaderSet is empty if the job has none.
func (c *controller) leaderSet(ctx context.Context, job engine.Key) (*appsv1.StatefulSet, error) {
	set := &appsv1.StatefulSet{}
	return set, client.IgnoreNotFound(c.env.Client.Get(ctx, job, set))
}

// dropUnwantedLeaders lets go of those that are held for nothing, and reports whether there were any.
func (c *controller) dropUnwantedLeaders(ctx context.Context, key engine.Key) (dropped bool, _ error) {
	if !c.adapter.Leaders {
		return false, nil
	}
	pods, err := c.podsOf(ctx, key.Namespace, key.Name)
	job := c.adapter.New()
	set, setErr := c.leaderSet(ctx, key)
	if err := errors.Join(err, setErr, client.IgnoreNotFound(c.env.Client.Get(ctx, key, job))); err != nil {
		return false, err
	}
	adopted := c.all.Standing(c.adapter, job) == adapter.Adopted
	unwanted := kube.Filter(pods, func(pod *corev1.Pod) bool {
		return kube.Bears(pod, podspec.FinalizerHeld) && (!adopted || !wantsLeader(job, set, pod))
	})
	return len(unwanted) > 0, c.resumeLeaders(ctx, unwanted)
}

func (c *controller) resumeLeaders(ctx context.Context, leaders []*corev1.Pod) error {
	return kube.Each(leaders, func(leader *corev1.Pod) error {
		_, err := kube.Lift(engine.As(ctx, "no longer held"), c.env.Client, leader, podspec.FinalizerHeld)
		return err
	})
}

// mustHoldLeader is mustHold for one gang of the workload, whose leader may be nil.
func mustHoldLeader(w workload.Workload, gang int, leader *corev1.Pod) bool {
	w.Gangs = w.Gangs[gang : gang+1]
	if leader == nil || !podspec.Gated(&leader.Spec) {
		return false
	}
	// To hold a gang is to delete all its pods.
	held := podspec.Held(leader)
	return (held || !slices.ContainsFunc(w.Gangs[0].PodSets, hasPaused)) && mustHold(w, adapter.HoldUnderQuota, held)
}

func hasPaused(set workload.PodSet) bool {
	return slices.ContainsFunc(set.Pods, func(pod *corev1.Pod) bool { return kube.Paused(pod) })
}

// planLeaders returns the leaders that are to be deleted and held, and those that are to be held no longer.
func planLeaders(w workload.Workload, job adapter.Job, pods []*corev1.Pod) (hold, resume []*corev1.Pod) {
	held := sets.New[*corev1.Pod]()
	for i, gang := range job.Gangs {
		stored := w.Stored[w.Gangs[i].Name]
		if !mustHoldLeader(w, i, gang.Leader) {
			continue
		}
		held.Insert(gang.Leader)
		// Pods may also be created for a leader just after the garbage collector has finished with it.
		hasPods := slices.ContainsFunc(w.Gangs[i].PodSets, func(set workload.PodSet) bool { return len(set.Pods) > 0 })
		if hasPods && stored != nil && workload.Held(stored) && !kube.Bears(gang.Leader, metav1.FinalizerDeleteDependents) {
			hold = append(hold, gang.Leader)
		}
	}
	return hold, kube.Filter(pods, func(pod *corev1.Pod) bool { return kube.Bears(pod, podspec.FinalizerHeld) && !held.Has(pod) })
}

// settleLeaders holds the gangs that wait, and resumes those that are admitted.
func (p *pass) settleLeaders(ctx context.Context) error {
	set, err := p.leaderSet(ctx, client.ObjectKeyFromObject(p.object))
	if err != nil {
		return err
	}
	hold, resume := planLeaders(p.workload, p.job, p.pods)
	hold = kube.Filter(hold, func(leader *corev1.Pod) bool { return wantsLeader(p.object, set, leader) })
	return errors.Join(p.resumeLeaders(ctx, resume), kube.Each(hold, func(leader *corev1.Pod) error { return p.holdLeader(ctx, leader) }))
}

// holdLeader goes by the pod's version, and so leaves one that has been released meanwhile.
func (p *pass) holdLeader(ctx context.Context, leader *corev1.Pod) error {
	kept := leader.DeepCopy()
	if !kube.Bears(leader, podspec.FinalizerHeld) {
		kept.Finalizers = append(kept.Finalizers, podspec.FinalizerHeld)
		err := p.env.Client.Patch(engine.As(ctx, "held until it is admitted"), kept, client.MergeFromWithOptions(leader, client.MergeFromWithOptimisticLock{}))
		if err != nil {
			return kube.Refused("patch", leader, client.IgnoreNotFound(err))
		}
	}
	err := p.env.Client.Delete(ctx, kept, client.Preconditions{ResourceVersion: &kept.ResourceVersion}, client.PropagationPolicy(metav1.DeletePropagationForeground))
	return kube.Refused("delete", leader, client.IgnoreNotFound(err))
}
