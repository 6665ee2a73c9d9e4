package training

import (
	"context"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

func (c *controller) observe(ctx context.Context, job api.Job, ended []*corev1.Pod) (observed *plan.Observed, err error) {
	key := client.ObjectKeyFromObject(job)
	observed = plan.Observe(job, plan.Labelled{
		Pods:        engine.Children[*corev1.Pod](c.env, key),
		Services:    engine.Children[*corev1.Service](c.env, key),
		Gangs:       engine.Children[*gangapi.PodGang](c.env, key),
		Autoscalers: engine.Children[*autoscalingv2.HorizontalPodAutoscaler](c.env, key),
		Ended:       ended,
	})
	observed.Topology, err = plan.ReadTopology(ctx, workload.TopologyReader(c.env), job)
	return observed, err
}

// adopt gives our labels to the children that Kubeflow's operator made, without which the cache does not hold or find them.
func (c *controller) adopt(ctx context.Context, job api.Job) (adopted bool, err error) {
	var (
		pods        corev1.PodList
		services    corev1.ServiceList
		autoscalers autoscalingv2.HorizontalPodAutoscalerList
	)
	theirs := client.MatchingLabels(c.framework.PodLabels(job.GetName()))
	for list, selector := range map[client.ObjectList]client.ListOption{
		&pods: theirs, &services: theirs, &autoscalers: client.MatchingFields{metav1.ObjectNameField: job.GetName()},
	} {
		if err := c.env.Live.List(ctx, list, client.InNamespace(job.GetNamespace()), selector); err != nil {
			return false, fmt.Errorf("list the children of %s: %w", job.GetName(), err)
		}
	}
	children := slices.DeleteFunc(slices.Concat(kube.Objects(pods.Items), kube.Objects(services.Items), kube.Objects(autoscalers.Items)),
		func(obj client.Object) bool {
			return !metav1.IsControlledBy(obj, job) || kube.JobOf(obj) == job.GetName()
		})
	return len(children) > 0, kube.Each(children, func(child client.Object) error {
		labels := kube.Merge(child.GetLabels(), kube.JobLabels(job.GetName()))
		if _, isPod := child.(*corev1.Pod); isPod {
			labels[podspec.LabelGang] = job.GetName()
		}
		labelled := kube.Copy(child)
		labelled.SetLabels(labels)
		return kube.Refused("adopt", child, client.IgnoreNotFound(c.env.Client.Patch(engine.As(ctx, "adopted"), labelled, client.MergeFrom(child))))
	})
}
