package training

import (
	"context"
	"fmt"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

func (r *reconciler) observe(ctx context.Context, job api.Job, ended []*corev1.Pod) (*plan.Observed, error) {
	var (
		pods        corev1.PodList
		services    corev1.ServiceList
		gangs       gangapi.PodGangList
		autoscalers autoscalingv2.HorizontalPodAutoscalerList
	)
	for _, list := range []client.ObjectList{&pods, &services, &gangs, &autoscalers} {
		if err := r.env.Client.List(ctx, list, engine.ChildrenOf(client.ObjectKeyFromObject(job))...); err != nil {
			return nil, fmt.Errorf("list the children of %s: %w", job.GetName(), err)
		}
	}
	observed := plan.Observe(job, plan.Labelled{
		Pods: kube.Pointers(pods.Items), Services: kube.Pointers(services.Items), Gangs: kube.Pointers(gangs.Items),
		Autoscalers: kube.Pointers(autoscalers.Items), Ended: ended,
	})
	reader := r.env.Live
	if r.watchesTopologies() {
		reader = r.env.Client
	}
	var err error
	observed.Topologies, err = ReadTopologies(ctx, reader, job)
	return observed, err
}

// watchesTopologies is false if the cluster lacked the kind when the engine started.
func (r *reconciler) watchesTopologies() bool {
	return r.env.Watches(&topologyapi.ClusterTopologyBinding{})
}

// ReadTopologies lists the cluster's topologies if the job asks to be packed. The absence of their kind is no error.
func ReadTopologies(ctx context.Context, reader client.Reader, job api.Job) ([]topologyapi.ClusterTopologyBinding, error) {
	if job.State().Finished() || len(api.Packs(job, api.RolesOf(job))) == 0 {
		return nil, nil
	}
	var list topologyapi.ClusterTopologyBindingList
	if err := reader.List(ctx, &list); err != nil && !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("list ClusterTopologyBindings: %w", err)
	}
	return list.Items, nil
}

// adopt gives our labels to the children that Kubeflow's operator made, without which the cache does not hold or find them.
func (r *reconciler) adopt(ctx context.Context, job api.Job) (adopted bool, err error) {
	var (
		pods        corev1.PodList
		services    corev1.ServiceList
		autoscalers autoscalingv2.HorizontalPodAutoscalerList
	)
	theirs := client.MatchingLabels(r.framework.PodLabels(job.GetName()))
	for list, selector := range map[client.ObjectList]client.ListOption{
		&pods: theirs, &services: theirs, &autoscalers: client.MatchingFields{metav1.ObjectNameField: job.GetName()},
	} {
		if err := r.env.Live.List(ctx, list, client.InNamespace(job.GetNamespace()), selector); err != nil {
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
		return kube.Refused("adopt", child, client.IgnoreNotFound(r.env.Client.Patch(engine.As(ctx, "adopted"), labelled, client.MergeFrom(child))))
	})
}
