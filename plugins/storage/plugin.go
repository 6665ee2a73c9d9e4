// Package storage tells a storage array which PersistentVolume and which pods use each of its volumes.
//
// One controller writes the cluster's truth into each ResourceTopology's spec, and
// another carries that to the array. A provider that hangs holds up only the second.
package storage

import (
	"errors"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/storage/api"
	"github.com/kubectl-grove/grove/plugins/storage/backend"
)

const workers = 4

// Plugin serves ResourceTopology.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name:  "storage",
		OptIn: true,
		CRDs:  api.CRDs,
		AddToScheme: func(scheme *runtime.Scheme) error {
			return errors.Join(api.AddToScheme(scheme), backend.AddToScheme(scheme))
		},
		Finalizers: []string{api.Finalizer},
		AgentRules: []rbacv1.PolicyRule{
			kube.Rule(api.Group, "resourcetopologies", "list watch create patch delete"),
			kube.Rule(api.Group, "resourcetopologies/status", "patch"),
			kube.Rule(api.Group, "storagebackendclaims", "list watch"),
			kube.Rule("", "pods persistentvolumes persistentvolumeclaims", "list watch"),
			kube.Rule("", "events", "create"),
		},
		Options: options(),
		Install: install,
		Controllers: func(env engine.Env) []engine.Controller {
			// A volume belongs to no job.
			if env.Scope.Job != "" {
				return nil
			}
			c := cluster{env, readSettings(env.Options)}
			return []engine.Controller{topologyController(c), labelController(c)}
		},
	}
}
