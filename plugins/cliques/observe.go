package cliques

import (
	"context"
	"errors"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/nvlink"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

var errNoNVLink = errors.New("annotation " + api.AnnotationMNNVLGroup + " asks for multi-node NVLink, and the cluster has no ComputeDomain kind; " +
	"install NVIDIA's DRA driver, or set the annotation to none")

func (r *reconciler) observe(ctx context.Context, set *api.PodCliqueSet) (*plan.Observed, error) {
	var all plan.Labelled
	if err := errors.Join(
		children(ctx, r.env, set, &api.PodCliqueScalingGroupList{}, &all.Groups),
		children(ctx, r.env, set, &api.PodCliqueList{}, &all.Cliques),
		children(ctx, r.env, set, &gangapi.PodGangList{}, &all.Gangs),
		children(ctx, r.env, set, &corev1.PodList{}, &all.Pods),
		children(ctx, r.env, set, &corev1.ServiceList{}, &all.Services),
		children(ctx, r.env, set, &rbacv1.RoleList{}, &all.Roles),
		children(ctx, r.env, set, &rbacv1.RoleBindingList{}, &all.Bindings),
		children(ctx, r.env, set, &autoscalingv2.HorizontalPodAutoscalerList{}, &all.Autoscalers),
		children(ctx, r.env, set, &resourcev1.ResourceClaimList{}, &all.Claims),
	); err != nil {
		return nil, fmt.Errorf("list the children of %s: %w", set.Name, err)
	}
	// ComputeDomains are read from the server, so that the CRD may come and go without a watch to keep up.
	wanted := plan.WantsDomains(set)
	if wanted || slices.ContainsFunc(all.Pods, func(pod *corev1.Pod) bool { return plan.DomainOf(pod) != "" }) {
		var domains nvlink.ComputeDomainList
		err := r.env.Live.List(ctx, &domains, client.InNamespace(set.Namespace), client.MatchingLabels(kube.JobLabels(set.Name)))
		switch unserved := meta.IsNoMatchError(err) || apierrors.IsNotFound(err); {
		case unserved && wanted:
			return nil, errNoNVLink
		case !unserved && err != nil:
			return nil, fmt.Errorf("list the ComputeDomains of %s: %w", set.Name, err)
		}
		all.Domains = kube.Pointers(domains.Items)
	}
	return plan.Observe(set, all), nil
}

func children[T client.Object](ctx context.Context, env engine.Env, set *api.PodCliqueSet, list client.ObjectList, into *[]T) (err error) {
	*into, err = engine.Shared[T](ctx, env.Client, list, client.ObjectKeyFromObject(set))
	return err
}

// adopt gives orphans their owner back, and with them the pods that they own.
func (r *reconciler) adopt(ctx context.Context, set *api.PodCliqueSet, orphans []client.Object) error {
	// The cache may not yet show that the user is deleting this very set and keeping its children.
	var fresh api.PodCliqueSet
	if err := r.env.Live.Get(ctx, client.ObjectKeyFromObject(set), &fresh); err != nil || fresh.UID != set.UID || kube.Deleting(&fresh) {
		return client.IgnoreNotFound(err)
	}
	return kube.Each(orphans, func(orphan client.Object) error {
		adopted := kube.Copy(orphan)
		adopted.SetOwnerReferences(append(adopted.GetOwnerReferences(), kube.OwnedBy(set, api.GroupVersion().WithKind(api.KindSet))...))
		return kube.Refused("adopt", orphan, r.env.Client.Patch(engine.As(ctx, "adopted"), adopted, client.MergeFromWithOptions(orphan, client.MergeFromWithOptimisticLock{})))
	})
}
