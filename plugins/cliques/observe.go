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
	var (
		groups      api.PodCliqueScalingGroupList
		cliques     api.PodCliqueList
		gangs       gangapi.PodGangList
		pods        corev1.PodList
		services    corev1.ServiceList
		roles       rbacv1.RoleList
		bindings    rbacv1.RoleBindingList
		autoscalers autoscalingv2.HorizontalPodAutoscalerList
		claims      resourcev1.ResourceClaimList
		domains     nvlink.ComputeDomainList
	)
	for _, list := range []client.ObjectList{&groups, &cliques, &gangs, &pods, &services, &roles, &bindings, &autoscalers, &claims} {
		if err := r.env.Client.List(ctx, list, engine.ChildrenOf(client.ObjectKeyFromObject(set))...); err != nil {
			return nil, fmt.Errorf("list the children of %s: %w", set.Name, err)
		}
	}
	// ComputeDomains are read from the server, so that the CRD may come and go without a watch to keep up.
	wanted := plan.WantsDomains(set)
	if wanted || slices.ContainsFunc(kube.Pointers(pods.Items), func(pod *corev1.Pod) bool { return plan.DomainOf(pod) != "" }) {
		err := r.env.Live.List(ctx, &domains, client.InNamespace(set.Namespace), client.MatchingLabels(kube.JobLabels(set.Name)))
		switch unserved := meta.IsNoMatchError(err) || apierrors.IsNotFound(err); {
		case unserved && wanted:
			return nil, errNoNVLink
		case !unserved && err != nil:
			return nil, fmt.Errorf("list the ComputeDomains of %s: %w", set.Name, err)
		}
	}
	return plan.Observe(set, plan.Labelled{
		Groups:      kube.Pointers(groups.Items),
		Cliques:     kube.Pointers(cliques.Items),
		Gangs:       kube.Pointers(gangs.Items),
		Pods:        kube.Pointers(pods.Items),
		Services:    kube.Pointers(services.Items),
		Roles:       kube.Pointers(roles.Items),
		Bindings:    kube.Pointers(bindings.Items),
		Autoscalers: kube.Pointers(autoscalers.Items),
		Claims:      kube.Pointers(claims.Items),
		Domains:     kube.Pointers(domains.Items),
	}), nil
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
