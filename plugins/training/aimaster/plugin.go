// Package aimaster runs DeepRec's TFJob: a supervisor pod, and then a Kubeflow TFJob of the same name, whoever serves that kind.
package aimaster

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// Plugin serves the training.pai.ai TFJob. It is part of the plugin training, and follows that in a list.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name: "training", Part: "aimaster",
		Wraps: "tfjobs." + trainingapi.Group,
		CRDs:  api.CRDs,
		AddToScheme: func(scheme *runtime.Scheme) error {
			return errors.Join(api.AddToScheme(scheme), trainingapi.AddToScheme(scheme))
		},
		Finalizers: []string{api.FinalizerJob},
		Release:    releaseAll,
		AgentRules: []rbacv1.PolicyRule{
			kube.Rule(api.Group, "tfjobs", "get list watch patch delete"),
			kube.Rule(api.Group, "tfjobs/status", "patch"),
			kube.Rule(api.Group, "tfjobs/finalizers", "update"),
			kube.Rule(trainingapi.Group, "tfjobs", "list watch create patch delete"),
			kube.Rule("", "pods services", "list watch create patch delete"),
			kube.Rule("", "events", "create"),
		},
		EditRules: []rbacv1.PolicyRule{kube.Rule(api.Group, "tfjobs", "create update patch delete deletecollection")},
		Controllers: func(env engine.Env) []engine.Controller {
			r := &reconciler{env: env}
			return []engine.Controller{{
				Name:    "aimaster",
				Workers: 2,
				Watches: []engine.Watch{
					{Object: &api.TFJob{}, Job: true, Keys: engine.OwnKey},
					{Object: &trainingapi.TFJob{}, Keys: engine.OwnKey},
					{Object: &corev1.Pod{}, Keys: podKeys},
					{Object: &corev1.Service{}, Keys: owner, ChildrenOnly: true},
				},
				Reconcile: r.reconcile,
			}}
		},
	}
}

// podKeys also names the job of a protected training pod, which may be all that is left of it.
func podKeys(ctx context.Context, pod client.Object) []engine.Key {
	if job := pod.GetLabels()[trainingapi.LabelJob]; job != "" && kube.Bears(pod, podFinalizers()...) {
		return []engine.Key{{Namespace: pod.GetNamespace(), Name: job}}
	}
	return owner(ctx, pod)
}

func owner(ctx context.Context, obj client.Object) []engine.Key {
	return engine.ControllerKey(api.GroupVersion().WithKind(api.Kind))(ctx, obj)
}
