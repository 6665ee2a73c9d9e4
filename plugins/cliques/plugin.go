// Package cliques turns a PodCliqueSet into scaling groups, cliques, Services,
// gated pods and the PodGangs that get those pods their nodes.
package cliques

import (
	"context"
	"errors"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/nvlink"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// Plugin serves PodCliqueSet, PodCliqueScalingGroup and PodClique.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name:  "cliques",
		Needs: []string{"gang"},
		CRDs:  api.CRDs,
		AddToScheme: func(scheme *runtime.Scheme) error {
			return errors.Join(api.AddToScheme(scheme), nvlink.AddToScheme(scheme), topologyapi.AddToScheme(scheme))
		},
		AgentRules: []rbacv1.PolicyRule{
			kube.Rule(api.Group, "podcliquesets", "get list watch"),
			kube.Rule(api.Group, "podcliquescalinggroups", "list watch create patch delete"),
			// Nobody may grant what they do not have, and the init container's Role grants get.
			kube.Rule(api.Group, "podcliques", "get list watch create patch delete"),
			kube.Rule(api.Group, "podcliquesets/status podcliquescalinggroups/status podcliques/status", "patch"),
			// Some clusters ask for this of whoever writes an owner reference that blocks deletion.
			kube.Rule(api.Group, "podcliquesets/finalizers podcliquescalinggroups/finalizers podcliques/finalizers", "update"),
			kube.Rule(gangapi.Group, "podgangs", "list watch create patch delete"),
			kube.Rule(topologyapi.Group, "clustertopologybindings", "get list watch"),
			kube.Rule("", "pods", "list watch create delete"),
			kube.Rule("", "services", "list watch create patch delete"),
			kube.Rule(rbacv1.GroupName, "roles rolebindings", "list watch create patch delete"),
			kube.Rule(autoscalingv2.GroupName, "horizontalpodautoscalers", "list watch create patch delete"),
			kube.Rule(resourcev1.GroupName, "resourceclaims", "list watch create patch delete"),
			kube.Rule(resourcev1.GroupName, "resourceclaimtemplates", "get"),
			kube.Rule(nvlink.Group, "computedomains", "list create patch delete"),
			kube.Rule("", "resourcequotas", "list watch"),
			kube.Rule("", "events", "create"),
		},
		EditRules: []rbacv1.PolicyRule{
			kube.Rule(api.Group, "podcliquesets", "create update patch delete deletecollection"),
			kube.Rule(api.Group, "podcliquesets/scale podcliquescalinggroups/scale podcliques/scale", "get update patch"),
		},
		Options: []engine.Option{{
			Name: optionSharedNamespaces, Check: engine.CheckNamespaces,
			Help: "the namespaces whose ResourceClaimTemplates the sets of all namespaces may copy, separated by commas, or * for all",
		}},
		Controllers: controllers,
	}
}

// controllers has one controller for the whole tree: a set's children are planned
// together, in one pass, rather than each level waiting for the one above.
func controllers(env engine.Env) []engine.Controller {
	r := &reconciler{env: env, quota: quota.NewGate(env.Client, env.Live, env.Clock)}
	return []engine.Controller{{
		Name:    "cliques",
		Workers: 8,
		Watches: []engine.Watch{
			{Object: &api.PodCliqueSet{}, Keys: engine.OwnKey, Changed: engine.SpecChanged},
			{Object: &api.PodCliqueScalingGroup{}, Keys: engine.JobKey, Changed: engine.SpecChanged},
			{Object: &api.PodClique{}, Keys: engine.JobKey, Changed: engine.SpecChanged},
			{Object: &gangapi.PodGang{}, Keys: engine.JobKey},
			{Object: &corev1.Pod{}, Keys: engine.JobKey},
			{Object: &corev1.Service{}, Keys: engine.JobKey, ChildrenOnly: true},
			{Object: &rbacv1.Role{}, Keys: engine.JobKey, ChildrenOnly: true},
			{Object: &rbacv1.RoleBinding{}, Keys: engine.JobKey, ChildrenOnly: true},
			{Object: &autoscalingv2.HorizontalPodAutoscaler{}, Keys: engine.JobKey, ChildrenOnly: true, Changed: engine.Compare(autoscalerChanged)},
			{Object: &resourcev1.ResourceClaim{}, Keys: engine.JobKey, ChildrenOnly: true, Changed: engine.SpecChanged},
			{Object: &topologyapi.ClusterTopologyBinding{}, Keys: r.boundTo, Changed: engine.SpecChanged, Optional: true},
			{Object: &corev1.ResourceQuota{}, Keys: r.neighbours, Changed: engine.Compare(quota.Freed)},
			{Object: &gangapi.PodGang{}, Keys: quota.BehindTicket(r.neighbours), Changed: quota.TicketChanged},
		},
		Reconcile: r.reconcile,
	}}
}

// autoscalerChanged ignores the status, which is rewritten at every measurement.
func autoscalerChanged(before, after *autoscalingv2.HorizontalPodAutoscaler) bool {
	return engine.SpecChanged(before, after) || !equality.Semantic.DeepEqual(before.Spec, after.Spec)
}

// neighbours names the sets that share an object's namespace, and so its quotas.
func (r *reconciler) neighbours(ctx context.Context, obj client.Object) []engine.Key {
	var sets api.PodCliqueSetList
	if err := r.env.Client.List(ctx, &sets, client.InNamespace(obj.GetNamespace())); err != nil {
		// A cache fails only as it stops.
		return nil
	}
	keys := make([]engine.Key, len(sets.Items))
	for i := range sets.Items {
		keys[i] = client.ObjectKeyFromObject(&sets.Items[i])
	}
	return keys
}
