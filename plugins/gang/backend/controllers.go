package backend

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// Rules is all that the controllers may do, besides reading gangs and pods.
func Rules() []rbacv1.PolicyRule {
	rules := []rbacv1.PolicyRule{
		kube.Rule(api.Group, "podgangs", "patch"),
		kube.Rule(topologyapi.Group, "clustertopologybindings", "list watch"),
		kube.Rule(topologyapi.Group, "clustertopologybindings/status", "patch"),
		// Some clusters ask for this of whoever writes an owner reference that blocks deletion.
		kube.Rule(api.Group, "podgangs/finalizers", "update"),
		kube.Rule(topologyapi.Group, "clustertopologybindings/finalizers", "update"),
		kube.Rule(kaiTopologyGroup, "topologies", "list create delete"),
		kube.Rule(volcanoGroup, "queues", "list"),
	}
	for _, group := range []string{kaiGroup, volcanoGroup, coschedulingGroup, schedulingv1beta1.GroupName} {
		// The same clusters ask for delete of whoever changes an object's owner.
		rules = append(rules, kube.Rule(group, "podgroups", "list create patch delete"))
	}
	return rules
}

// Controllers has one controller for the gangs' group objects, and one for the bindings' topology objects.
func Controllers(env engine.Env) []engine.Controller {
	return []engine.Controller{{
		Name:    "backend",
		Workers: 4,
		Watches: []engine.Watch{
			// A change of status counts too: it is the first sign that the group object has gone.
			{Object: &api.PodGang{}, Keys: handedOver},
			{Object: &topologyapi.ClusterTopologyBinding{}, Optional: true, Keys: func(ctx context.Context, binding client.Object) []engine.Key {
				return gangsUsing(ctx, env, binding.GetName())
			}},
		},
		Reconcile: reconciler{env}.reconcile,
	}, {
		Name:    "backend-topology",
		Workers: 1,
		// A run for one job leaves alone the bindings that the job does not need.
		Watches: []engine.Watch{
			{Object: &topologyapi.ClusterTopologyBinding{}, Optional: true, Changed: engine.SpecChanged, Keys: func(ctx context.Context, binding client.Object) []engine.Key {
				if env.Scope.Job != "" {
					return nil
				}
				return engine.OwnKey(ctx, binding)
			}},
			{Object: &api.PodGang{}, Changed: engine.SpecChanged, Keys: func(_ context.Context, g client.Object) []engine.Key {
				if name := bindingForKAI(g); name != "" && env.Scope.CoversChild(g) {
					return []engine.Key{{Name: name}}
				}
				return nil
			}},
		},
		Reconcile: topologyReconciler{env}.reconcile,
	}}
}

func handedOver(ctx context.Context, g client.Object) []engine.Key {
	if g.GetLabels()[api.LabelBackend] == "" {
		return nil
	}
	return engine.OwnKey(ctx, g)
}

// bindingForKAI names the binding of a gang that KAI places, or returns "".
func bindingForKAI(g client.Object) string {
	if g.GetLabels()[api.LabelBackend] != string(podspec.KAI) {
		return ""
	}
	return g.GetAnnotations()[api.AnnotationTopologyName]
}

func gangsUsing(ctx context.Context, env engine.Env, binding string) []engine.Key {
	var gangs api.PodGangList
	if err := env.Client.List(ctx, &gangs, client.MatchingLabels{api.LabelBackend: string(podspec.KAI)}); err != nil {
		env.Log.DebugContext(ctx, "the gangs of a binding wait for their next pass", "binding", binding, "error", err)
	}
	var keys []engine.Key
	for _, g := range kube.Pointers(gangs.Items) {
		if bindingForKAI(g) == binding {
			keys = append(keys, client.ObjectKeyFromObject(g))
		}
	}
	return keys
}
