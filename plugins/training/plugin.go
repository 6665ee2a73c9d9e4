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
	"github.com/kubectl-grove/grove/internal/quota"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

const optionClusterDomain = "training.cluster-domain"

// Plugin serves TFJob and PyTorchJob.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name:   "training",
		Needs:  []string{"gang"},
		Yields: true,
		CRDs:   api.CRDs,
		AddToScheme: func(scheme *runtime.Scheme) error {
			return errors.Join(api.AddToScheme(scheme), topologyapi.AddToScheme(scheme))
		},
		AgentRules: []rbacv1.PolicyRule{
			kube.Rule(api.Group, "tfjobs pytorchjobs", "get list watch delete"),
			kube.Rule(api.Group, "tfjobs/status pytorchjobs/status", "patch"),
			// Some clusters ask for this of whoever writes an owner reference that blocks deletion.
			kube.Rule(api.Group, "tfjobs/finalizers pytorchjobs/finalizers", "update"),
			kube.Rule(gangapi.Group, "podgangs", "list watch create patch delete"),
			kube.Rule(topologyapi.Group, "clustertopologybindings", "list watch"),
			kube.Rule("", "pods services", "list watch create patch delete"),
			kube.Rule(autoscalingv2.GroupName, "horizontalpodautoscalers", "list watch create patch delete"),
			kube.Rule("", "resourcequotas", "list watch"),
			kube.Rule("", "events", "create"),
		},
		EditRules: []rbacv1.PolicyRule{
			kube.Rule(api.Group, "tfjobs pytorchjobs", "create update patch delete deletecollection"),
			kube.Rule(api.Group, "pytorchjobs/scale", "get update patch"),
		},
		Options: []engine.Option{{
			Name: optionClusterDomain, Help: "what follows .svc in the addresses of TF_CONFIG, such as cluster.local",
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
	gate := quota.NewGate(env.Client, env.Live, env.Clock)
	var controllers []engine.Controller
	for _, framework := range api.Frameworks() {
		r := &reconciler{env: env, framework: framework, quota: gate, endings: newEndings()}
		controllers = append(controllers, engine.Controller{
			Name:    strings.ToLower(framework.Kind),
			Workers: 4,
			Watches: []engine.Watch{
				// Our own status write brings on the pass that acts on what it recorded.
				{Object: framework.New(), Keys: engine.OwnKey},
				{Object: &corev1.Pod{}, Keys: r.podOwner},
				{Object: &corev1.Service{}, Keys: r.owner, ChildrenOnly: true},
				{Object: &gangapi.PodGang{}, Keys: r.owner},
				{Object: &autoscalingv2.HorizontalPodAutoscaler{}, Keys: r.owner, ChildrenOnly: true, Changed: engine.Compare(
					func(before, after *autoscalingv2.HorizontalPodAutoscaler) bool {
						return !equality.Semantic.DeepEqual(before.Spec, after.Spec)
					})},
				{Object: &topologyapi.ClusterTopologyBinding{}, Keys: r.unfinishedAround, Changed: engine.SpecChanged, Optional: true},
				{Object: &corev1.ResourceQuota{}, Keys: r.unfinishedAround, Changed: engine.Compare(quota.Freed)},
				{Object: &gangapi.PodGang{}, Keys: quota.BehindTicket(r.unfinishedAround), Changed: quota.TicketChanged},
			},
			Reconcile: r.reconcile,
		})
	}
	return controllers
}

// owner names the job of this reconciler's kind that controls an object.
func (r *reconciler) owner(_ context.Context, obj client.Object) []engine.Key {
	if name := kube.ControllerName(obj, api.GroupVersion().WithKind(r.framework.Kind)); name != "" {
		return []engine.Key{{Namespace: obj.GetNamespace(), Name: name}}
	}
	return nil
}

func (r *reconciler) podOwner(ctx context.Context, obj client.Object) []engine.Key {
	keys := r.owner(ctx, obj)
	if pod, ok := obj.(*corev1.Pod); ok && len(keys) > 0 && kube.PodFinished(pod) && !kube.Deleting(pod) {
		r.endings.add(keys[0], pod)
	}
	return keys
}

// unfinishedAround names the unfinished jobs in an object's namespace, or in all if it has none.
func (r *reconciler) unfinishedAround(ctx context.Context, obj client.Object) []engine.Key {
	list := r.framework.NewList()
	if err := r.env.Client.List(ctx, list, client.InNamespace(obj.GetNamespace())); err != nil {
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
