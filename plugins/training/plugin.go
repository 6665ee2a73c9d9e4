// Package training turns Kubeflow's TFJob and PyTorchJob into Services, gated
// pods and the PodGang that gets those pods their nodes, and sees them to their end.
package training

import (
	"context"
	"errors"
	"strings"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

const optionClusterDomain = "training.cluster-domain"

// Plugin serves TFJob and PyTorchJob.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name:  "training",
		Needs: []string{"gang"},
		CRDs:  api.CRDs,
		AddToScheme: func(scheme *runtime.Scheme) error {
			return errors.Join(api.AddToScheme(scheme), topologyapi.AddToScheme(scheme))
		},
		AgentRules: append(workload.Rules(),
			kube.Rule(api.Group, "tfjobs pytorchjobs", "get list watch delete"),
			kube.Rule(api.Group, "tfjobs/status pytorchjobs/status", "patch"),
			// Some clusters ask for this of whoever writes an owner reference that blocks deletion.
			kube.Rule(api.Group, "tfjobs/finalizers pytorchjobs/finalizers", "update"),
			kube.Rule("", "pods services", "list watch create patch delete"),
			kube.Rule(autoscalingv2.GroupName, "horizontalpodautoscalers", "list watch create patch delete"),
		),
		EditRules: []rbacv1.PolicyRule{
			kube.Rule(api.Group, "tfjobs pytorchjobs", "create update patch delete deletecollection"),
			kube.Rule(api.Group, "pytorchjobs/scale", "get update patch"),
		},
		Options: []engine.Option{{
			Name: optionClusterDomain, Help: "the cluster domain that follows .svc in the addresses in TF_CONFIG, such as cluster.local",
			Check: func(domain string) error {
				if len(validation.IsDNS1123Subdomain(domain)) > 0 {
					return errors.New("give a DNS name, such as cluster.local")
				}
				return nil
			},
		}},
		Controllers: controllers,
	}
}

// controllers runs the one reconciler once for each kind.
func controllers(env engine.Env) []engine.Controller {
	var controllers []engine.Controller
	for _, framework := range api.Frameworks() {
		c := &controller{env: env, framework: framework, endings: newEndings()}
		reconciler := &workload.Reconciler[api.Job]{Env: env, Kind: api.GroupVersion().WithKind(framework.Kind), New: framework.New, Controller: c}
		controllers = append(controllers, engine.Controller{
			Name:    strings.ToLower(framework.Kind),
			Workers: 4,
			Watches: append(workload.QuotaWatches(env, c.owner), []engine.Watch{
				// Our own status write brings on the pass that acts on what it recorded.
				{Object: framework.New(), Job: true, Keys: engine.OwnKey},
				{Object: &corev1.Pod{}, Keys: c.podOwner},
				{Object: &corev1.Service{}, Keys: c.owner, ChildrenOnly: true},
				{Object: &gangapi.PodGang{}, Keys: c.owner},
				{Object: &autoscalingv2.HorizontalPodAutoscaler{}, Keys: c.owner, ChildrenOnly: true, Changed: engine.Compare(
					func(before, after *autoscalingv2.HorizontalPodAutoscaler) bool {
						return !equality.Semantic.DeepEqual(before.Spec, after.Spec)
					})},
				{Object: &topologyapi.ClusterTopologyBinding{}, Keys: c.unfinished, Changed: engine.SpecChanged, Optional: true},
			}...),
			Reconcile: reconciler.Reconcile,
		})
	}
	return controllers
}

// owner names the job of this controller's kind that controls an object.
func (c *controller) owner(ctx context.Context, obj client.Object) []engine.Key {
	return engine.ControllerKey(api.GroupVersion().WithKind(c.framework.Kind))(ctx, obj)
}

func (c *controller) podOwner(ctx context.Context, obj client.Object) []engine.Key {
	keys := c.owner(ctx, obj)
	if pod, ok := obj.(*corev1.Pod); ok && len(keys) > 0 && plan.Ended(pod, c.framework.Container) && !kube.Deleting(pod) {
		c.endings.add(keys[0], pod)
	}
	return keys
}

// unfinished names the jobs that a change of topology may concern.
func (c *controller) unfinished(ctx context.Context, _ client.Object) []engine.Key {
	list := c.framework.NewList()
	if err := c.env.Client.List(ctx, list); err != nil {
		// A cache fails only as it stops.
		return nil
	}
	var keys []engine.Key
	for _, job := range list.Jobs() {
		if !job.State().Finished() {
			keys = append(keys, client.ObjectKeyFromObject(job))
		}
	}
	return keys
}
