package adopt

import (
	"context"
	"maps"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

func (c *controller) watches() []engine.Watch {
	return slices.Concat(workload.QuotaWatches(c.env, c.jobOfGang), c.childJobWatches(), c.leaderWatches(), []engine.Watch{
		{
			Object: c.adapter.New(), Job: true, Optional: true, Keep: c.trim, Keys: engine.OwnKey,
			Changed: func(before, after client.Object) bool { return c.concerns(before) || c.concerns(after) },
			Indexes: map[string]client.IndexerFunc{c.index(): c.idOfJob},
		},
		{
			Object: &corev1.Pod{}, Keep: c.keepAnnotations, Keys: c.jobOfPod, Changed: engine.Compare(podChanged),
			Indexes: map[string]client.IndexerFunc{c.index(): c.idOfPod},
		},
		{Object: &gangapi.PodGang{}, Keys: c.jobOfGang},
		// A job is held only while a quota limits its namespace.
		{Object: &corev1.ResourceQuota{}, Keys: c.jobsAround, Changed: engine.Compare(func(before, after *corev1.ResourceQuota) bool {
			return quota.LimitsPods(before) != quota.LimitsPods(after)
		})},
		{Object: &topologyapi.ClusterTopologyBinding{}, Keys: c.jobsAround, Changed: engine.SpecChanged, Optional: true},
	})
}

func (c *controller) concerns(job client.Object) bool {
	return c.all.Standing(c.adapter, job) != adapter.Foreign
}

// trim keeps little more than the name of a job that has not opted in, as most of a cluster's have not.
func (c *controller) trim(original, cached client.Object) {
	// Other plugins read the jobs of a kind that Grove may serve.
	if c.concerns(cached) || c.adapter.Served != nil {
		cached.SetAnnotations(kube.Without(cached.GetAnnotations(), corev1.LastAppliedConfigAnnotation))
		return
	}
	name, uid, version := client.ObjectKeyFromObject(cached), cached.GetUID(), cached.GetResourceVersion()
	reflect.ValueOf(cached).Elem().SetZero()
	cached.SetNamespace(name.Namespace)
	cached.SetName(name.Name)
	cached.SetUID(uid)
	cached.SetResourceVersion(version)
	c.keepLeaderSet(original, cached)
}

func (c *controller) keepAnnotations(original, cached client.Object) {
	for _, key := range c.adapter.PodAnnotations {
		if value, ok := original.GetAnnotations()[key]; ok {
			cached.SetAnnotations(kube.Merge(cached.GetAnnotations(), map[string]string{key: value}))
		}
	}
}

// index finds a job and its pods by their adapter.Adapter's ID.
func (c *controller) index() string { return "adopt/" + c.adapter.Name() }

func (c *controller) idOfJob(job client.Object) []string {
	if !c.concerns(job) {
		return nil
	}
	return []string{c.adapter.ID(job)}
}

func (c *controller) idOfPod(obj client.Object) []string {
	pod, _ := obj.(*corev1.Pod)
	mark := pod.Labels[adapter.LabelAdopted]
	// The author of a template may have written the gate without the mark.
	if mark == c.adapter.Name() || mark == "" && kube.JobOf(pod) == "" && (podspec.Gated(&pod.Spec) || pod.Labels[podspec.LabelGang] != "") {
		if id := c.adapter.IDOf(pod); id != "" {
			return []string{id}
		}
	}
	return nil
}

func podChanged(before, after *corev1.Pod) bool {
	return kube.PodFinished(before) != kube.PodFinished(after) || kube.Deleting(before) != kube.Deleting(after) || !maps.Equal(before.Labels, after.Labels)
}

func (c *controller) jobOfPod(ctx context.Context, pod client.Object) (keys []engine.Key) {
	for _, id := range c.idOfPod(pod) {
		keys = c.jobs(ctx, client.InNamespace(pod.GetNamespace()), client.MatchingFields{c.index(): id})
	}
	return keys
}

// jobOfGang also names the job that has left a PodGang behind.
func (c *controller) jobOfGang(_ context.Context, gang client.Object) []engine.Key {
	name := kube.ControllerName(gang, c.adapter.GroupVersionKind)
	if c.orphaned(gang) {
		name = kube.JobOf(gang)
	}
	if name == "" {
		return nil
	}
	return []engine.Key{{Namespace: gang.GetNamespace(), Name: name}}
}

// jobsAround names the jobs of an object's namespace, or all if it has none.
func (c *controller) jobsAround(ctx context.Context, obj client.Object) []engine.Key {
	return c.jobs(ctx, client.InNamespace(obj.GetNamespace()))
}

func (c *controller) jobs(ctx context.Context, opts ...client.ListOption) (keys []engine.Key) {
	list := c.adapter.NewList()
	if !c.env.Watches(c.adapter.Object) || c.env.Client.List(ctx, list, opts...) != nil {
		// A cache fails only as it stops.
		return nil
	}
	_ = meta.EachListItem(list, func(item runtime.Object) error { // it is a list
		if job, ok := item.(client.Object); ok && c.concerns(job) {
			keys = append(keys, client.ObjectKeyFromObject(job))
		}
		return nil
	})
	return keys
}
