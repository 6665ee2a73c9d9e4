package cliques

import (
	"context"
	"fmt"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// otherBudgets returns the selectors of the namespace's disruption budgets that no set has made.
func (c *controller) otherBudgets(ctx context.Context, namespace string) (selectors []labels.Selector, err error) {
	var list policyv1.PodDisruptionBudgetList
	if err := c.env.Client.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list disruption budgets: %w", err)
	}
	for _, budget := range kube.Pointers(list.Items) {
		if gangapi.Preemptible(budget) {
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector); err == nil {
			selectors = append(selectors, selector)
		}
	}
	return selectors, nil
}

// budgetChanged names the set that made a budget, or else all that may have to give way to it.
func (c *controller) budgetChanged(ctx context.Context, budget client.Object) (keys []engine.Key) {
	if gangapi.Preemptible(budget) {
		return c.backlogs.childChanged(ctx, budget)
	}
	var list api.PodCliqueSetList
	_ = c.env.Client.List(ctx, &list, client.InNamespace(budget.GetNamespace())) // a cache fails only as it stops
	for _, set := range kube.Pointers(list.Items) {
		key := client.ObjectKeyFromObject(set)
		for index := range min(set.Spec.Replicas, plan.BudgetedReplicas) {
			c.backlogs.of(key).add(index)
		}
		keys = append(keys, key)
	}
	return keys
}
