package gang

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// sendEviction deletes a pod whose only disruption budget is one that its job has made, since the eviction API would uphold that.
func (r *reconciler) sendEviction(ctx context.Context, pod *corev1.Pod, eviction *policyv1.Eviction) error {
	var list policyv1.PodDisruptionBudgetList
	if err := r.env.Client.List(ctx, &list, client.InNamespace(pod.Namespace)); err != nil {
		return err
	}
	budgets := kube.Filter(kube.Pointers(list.Items), func(budget *policyv1.PodDisruptionBudget) bool {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		return err == nil && selector.Matches(labels.Set(pod.Labels))
	})
	switch options := eviction.DeleteOptions; {
	case len(budgets) != 1 || !api.Preemptible(budgets[0]):
		return r.env.Client.SubResource("eviction").Create(ctx, kube.Copy(pod), eviction)
	case len(options.DryRun) > 0:
		return nil
	default:
		return r.env.Client.Delete(ctx, kube.Copy(pod), &client.DeleteOptions{Preconditions: options.Preconditions, GracePeriodSeconds: options.GracePeriodSeconds})
	}
}
