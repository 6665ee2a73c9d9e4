// Package openstack serves the osp-director.openstack.org API, with which
// operators turn bare metal and KubeVirt machines into an OpenStack cloud.
package openstack

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/baremetal"
	"github.com/kubectl-grove/grove/plugins/openstack/clientpod"
	"github.com/kubectl-grove/grove/plugins/openstack/controlplane"
	"github.com/kubectl-grove/grove/plugins/openstack/deploy"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/generator"
	"github.com/kubectl-grove/grove/plugins/openstack/guard"
	"github.com/kubectl-grove/grove/plugins/openstack/heat"
	"github.com/kubectl-grove/grove/plugins/openstack/network"
	"github.com/kubectl-grove/grove/plugins/openstack/provision"
	"github.com/kubectl-grove/grove/plugins/openstack/recovery"
	"github.com/kubectl-grove/grove/plugins/openstack/vmset"
)

// Plugin is off until it is enabled by name.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name:        "openstack",
		OptIn:       true,
		CRDs:        api.CRDs,
		AddToScheme: api.AddToScheme,
		Options:     director.Options(),
		AgentRules: slices.Concat(network.Rules(), vmset.Rules(), baremetal.Rules(), provision.Rules(), heat.Rules(), generator.Rules(), deploy.Rules(), recovery.Rules(), []rbacv1.PolicyRule{
			kube.Rule(api.Group, resources(""), "get list watch create patch delete"),
			kube.Rule(api.Group, resources("/status"), "patch"),
			kube.Rule(api.Group, resources("/finalizers"), "update"),
			kube.Rule("", "secrets pods", "get list watch create patch delete"),
			kube.Rule("", "configmaps", "get list watch create patch"),
			kube.Rule("", "persistentvolumeclaims serviceaccounts", "get create patch"),
			kube.Rule(rbacv1.GroupName, "roles rolebindings", "get create patch"),
			kube.Rule("", "events", "create"),
		}),
		Finalizers:    []string{recovery.Finalizer},
		RefuseRemoval: refuseRemoval,
		Confidential:  confidential(),
		Check:         check,
		Install: func(engine.Installation) ([]client.Object, error) {
			// These objects reach beyond their namespace, so the right to write them is no part of the standard edit role.
			return append(guard.Policies(), &rbacv1.ClusterRole{
				ObjectMeta: metav1.ObjectMeta{Name: "grove-openstack-edit"},
				Rules:      []rbacv1.PolicyRule{kube.Rule(api.Group, resources(""), "get list watch create update patch delete deletecollection")},
			}), nil
		},
		Controllers: func(env engine.Env) []engine.Controller {
			return append(slices.Concat(network.Controllers(env), recovery.Controllers(env)),
				controlplane.Controller(env),
				vmset.Controller(env),
				clientpod.Controller(env),
				provision.Controller(env),
				baremetal.Controller(env),
				heat.Controller(env),
				generator.Controller(env),
				deploy.Controller(env),
			)
		},
	}
}

func confidential() []string {
	var names []string
	for _, kind := range api.Kinds() {
		if api.Confidential(kind.Object) {
			names = append(names, kind.Resource)
		}
	}
	return names
}

func resources(suffix string) string {
	var names []string
	for _, kind := range api.Kinds() {
		names = append(names, kind.Resource+suffix)
	}
	return strings.Join(names, " ")
}
