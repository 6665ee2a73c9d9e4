// Package gang gives a PodGang's pods their nodes together or not at all, on the
// stock scheduler: it finds room for the whole gang, then pins and ungates each pod.
package gang

import (
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/gang/backend"
	"github.com/kubectl-grove/grove/plugins/gang/provision"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// Plugin serves PodGang.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name: "gang",
		CRDs: api.CRDs,
		AddToScheme: func(scheme *runtime.Scheme) error {
			return errors.Join(api.AddToScheme(scheme), topologyapi.AddToScheme(scheme))
		},
		AgentRules: slices.Concat(backend.Rules(), provision.Rules(), []rbacv1.PolicyRule{
			kube.Rule(api.Group, "podgangs", "list watch"),
			kube.Rule(api.Group, "podgangs/status", "patch"),
			kube.Rule("", "pods", "list watch patch delete"),
			kube.Rule("", "pods/status", "patch"),
			kube.Rule("", "pods/eviction", "create"),
			kube.Rule(policyv1.GroupName, "poddisruptionbudgets", "list watch"),
			kube.Rule("", "nodes persistentvolumes persistentvolumeclaims", "list watch"),
			kube.Rule(resourcev1.GroupName, "deviceclasses resourceslices resourceclaims resourceclaimtemplates", "list watch"),
			kube.Rule("", "events", "create"),
		}),
		Controllers: func(env engine.Env) []engine.Controller {
			return append(slices.Concat(controllers(env), backend.Controllers(env)), provision.Controller(env))
		},
	}
}

func controllers(env engine.Env) []engine.Controller {
	// All gangs compete for the same nodes, so the cluster is one unit of work.
	cluster := func(context.Context, client.Object) []engine.Key { return []engine.Key{{}} }
	return []engine.Controller{{
		Name:    "gang",
		Workers: 1,
		Watches: []engine.Watch{
			{Object: &api.PodGang{}, Keys: cluster},
			{Object: &corev1.Pod{}, Keys: cluster, Changed: engine.Compare(podChanged)},
			{Object: &corev1.Node{}, Keys: cluster, Changed: engine.Compare(nodeChanged)},
			{Object: &corev1.PersistentVolumeClaim{}, Keys: cluster},
			{Object: &corev1.PersistentVolume{}, Keys: cluster},
			{Object: &policyv1.PodDisruptionBudget{}, Keys: cluster},
			{Object: &resourcev1.DeviceClass{}, Keys: cluster},
			{Object: &resourcev1.ResourceSlice{}, Keys: cluster},
			{Object: &resourcev1.ResourceClaim{}, Keys: cluster},
			{Object: &resourcev1.ResourceClaimTemplate{}, Keys: cluster},
		},
		Reconcile: newReconciler(env).reconcile,
	}}
}

func podChanged(before, after *corev1.Pod) bool {
	return before.Spec.NodeName == "" ||
		before.Generation != after.Generation ||
		before.Status.Phase != after.Status.Phase ||
		kube.Deleting(before) != kube.Deleting(after) ||
		kube.PodReady(before) != kube.PodReady(after) ||
		!maps.Equal(before.Labels, after.Labels)
}

func nodeChanged(before, after *corev1.Node) bool {
	return !maps.Equal(before.Labels, after.Labels) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec) ||
		!equality.Semantic.DeepEqual(before.Status.Allocatable, after.Status.Allocatable)
}
