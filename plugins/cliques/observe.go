package cliques

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/nvlink"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

var errNoNVLink = errors.New("annotation " + api.AnnotationMNNVLGroup + " asks for multi-node NVLink, but the cluster has no ComputeDomain kind; " +
	"install NVIDIA's DRA driver, or set the annotation to none")

// observe reads the children of some replicas, and those that all share.
func (c *controller) observe(ctx context.Context, set *api.PodCliqueSet, replicas []int32) (*plan.Observed, error) {
	parts := []string{partName(plan.NoReplica)}
	for _, index := range replicas {
		parts = append(parts, partName(index))
	}
	all, err := c.children(ctx, set, parts)
	observed := plan.Observe(set, all)
	if err == nil {
		observed.OtherBudgets, err = c.otherBudgets(ctx, set.Namespace)
	}
	if err == nil {
		observed.OtherAutoscalers, err = c.otherAutoscalers(ctx, set, observed)
	}
	return observed, err
}

// otherAutoscalers asks the API server, since the cache holds only the jobs' own, and an edit of a size is rare.
func (c *controller) otherAutoscalers(ctx context.Context, set *api.PodCliqueSet, observed *plan.Observed) (sets.Set[plan.ScaleTarget], error) {
	targets := sets.New[plan.ScaleTarget]()
	if !observed.Resized(set) {
		return targets, nil
	}
	err := kube.EachPage(ctx, c.env.Live, &autoscalingv2.HorizontalPodAutoscalerList{}, func(page *autoscalingv2.HorizontalPodAutoscalerList) {
		for _, autoscaler := range kube.Pointers(page.Items) {
			ref := autoscaler.Spec.ScaleTargetRef
			if schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group == api.Group && !metav1.IsControlledBy(autoscaler, set) {
				targets.Insert(plan.ScaleTarget{Kind: ref.Kind, Name: ref.Name})
			}
		}
	}, client.InNamespace(set.Namespace))
	if err != nil {
		return nil, fmt.Errorf("list HorizontalPodAutoscalers: %w", err)
	}
	return targets, nil
}

func partName(replica int32) string { return strconv.Itoa(int(replica)) }

func partOf(child client.Object) string { return partName(plan.ReplicaOf(child)) }

// children reads those of all replicas if parts is nil.
func (c *controller) children(ctx context.Context, set *api.PodCliqueSet, parts []string) (plan.Labelled, error) {
	all := plan.Labelled{
		Groups:      cached[*api.PodCliqueScalingGroup](c.env, set, parts),
		Cliques:     cached[*api.PodClique](c.env, set, parts),
		Gangs:       cached[*gangapi.PodGang](c.env, set, parts),
		Pods:        cached[*corev1.Pod](c.env, set, parts),
		Services:    cached[*corev1.Service](c.env, set, parts),
		Roles:       cached[*rbacv1.Role](c.env, set, parts),
		Bindings:    cached[*rbacv1.RoleBinding](c.env, set, parts),
		Autoscalers: cached[*autoscalingv2.HorizontalPodAutoscaler](c.env, set, parts),
		Budgets:     cached[*policyv1.PodDisruptionBudget](c.env, set, parts),
		Claims:      cached[*resourcev1.ResourceClaim](c.env, set, parts),
	}
	// ComputeDomains are read from the server, so that the CRD may come and go without a watch to keep up.
	wanted := plan.WantsDomains(set)
	if wanted || slices.ContainsFunc(all.Pods, func(pod *corev1.Pod) bool { return plan.DomainOf(pod) != "" }) {
		var domains nvlink.ComputeDomainList
		err := c.env.Live.List(ctx, &domains, client.InNamespace(set.Namespace), client.MatchingLabels(kube.JobLabels(set.Name)))
		switch unserved := kube.Absent(err); {
		case unserved && wanted:
			return all, c.invalid(set, errNoNVLink)
		case !unserved && err != nil:
			return all, fmt.Errorf("list the ComputeDomains of %s: %w", set.Name, err)
		}
		all.Domains = kube.Filter(kube.Pointers(domains.Items), func(d *nvlink.ComputeDomain) bool { return parts == nil || slices.Contains(parts, partOf(d)) })
	}
	return all, nil
}

func cached[T client.Object](env engine.Env, set *api.PodCliqueSet, parts []string) []T {
	if parts == nil {
		return engine.Children[T](env, client.ObjectKeyFromObject(set))
	}
	return engine.ChildrenIn[T](env, client.ObjectKeyFromObject(set), parts)
}

// adopt gives orphans their owner back, and with them the pods that they own.
func adopt(ctx context.Context, env engine.Env, set *api.PodCliqueSet, orphans []client.Object) error {
	// The cache may not yet show that the user is deleting this very set and keeping its children.
	var fresh api.PodCliqueSet
	if err := env.Live.Get(ctx, client.ObjectKeyFromObject(set), &fresh); err != nil || fresh.UID != set.UID || kube.Deleting(&fresh) {
		return client.IgnoreNotFound(err)
	}
	return kube.Each(orphans, func(orphan client.Object) error {
		adopted := kube.Copy(orphan)
		adopted.SetOwnerReferences(append(adopted.GetOwnerReferences(), kube.OwnedBy(set, api.GroupVersion().WithKind(api.KindSet))...))
		return kube.Refused("adopt", orphan, env.Client.Patch(engine.As(ctx, "adopted"), adopted, client.MergeFromWithOptions(orphan, client.MergeFromWithOptimisticLock{})))
	})
}
