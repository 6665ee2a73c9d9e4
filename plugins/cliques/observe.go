package cliques

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func (r *reconciler) observe(ctx context.Context, set *api.PodCliqueSet) (*plan.Observed, error) {
	var (
		groups   api.PodCliqueScalingGroupList
		cliques  api.PodCliqueList
		gangs    gangapi.PodGangList
		pods     corev1.PodList
		services corev1.ServiceList
		roles    rbacv1.RoleList
		bindings rbacv1.RoleBindingList
	)
	for _, list := range []client.ObjectList{&groups, &cliques, &gangs, &pods, &services, &roles, &bindings} {
		if err := r.env.Client.List(ctx, list, engine.ChildrenOf(client.ObjectKeyFromObject(set))...); err != nil {
			return nil, fmt.Errorf("list the children of %s: %w", set.Name, err)
		}
	}
	return plan.Observe(set, plan.Labelled{
		Groups:   kube.Pointers(groups.Items),
		Cliques:  kube.Pointers(cliques.Items),
		Gangs:    kube.Pointers(gangs.Items),
		Pods:     kube.Pointers(pods.Items),
		Services: kube.Pointers(services.Items),
		Roles:    kube.Pointers(roles.Items),
		Bindings: kube.Pointers(bindings.Items),
	}), nil
}
