package job

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

// blameNodes names the nodes that are not ready among those of a job's unready pods.
func blameNodes(ctx context.Context, reader client.Reader, job *view.Job) error {
	if !job.HasUnreadyPods() {
		return nil
	}
	var nodes corev1.NodeList
	if err := reader.List(ctx, &nodes); kube.Denied(err) {
		job.BlameNodes(view.MarkedByNodeController)
		return nil
	} else if err != nil {
		return fmt.Errorf("list nodes: %w", err)
	}
	notReady := sets.New[string]()
	for _, node := range kube.Pointers(nodes.Items) {
		if slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
		}) {
			notReady.Insert(node.Name)
		}
	}
	job.BlameNodes(func(pod *corev1.Pod) bool { return notReady.Has(pod.Spec.NodeName) })
	return nil
}
