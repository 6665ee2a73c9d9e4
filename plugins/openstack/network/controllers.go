// Package network reconciles NetConfig, NetAttachment, Net, MACAddress and IPSet.
//
// An IPSet names hosts. The NetConfig alone gives them addresses, and records those in
// the specs of its Nets and its MACAddress, each write conditional on what it read.
// A Net repeats its spec in its status if that takes no address from its holder, and
// IPSets copy from there. So nobody is told of an address before it is on record.
package network

import (
	"context"

	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

const (
	netFinalizer        = "openstacknet." + api.Group
	attachmentFinalizer = "openstacknetattachment"
)

// Rules is what the controllers do outside this API.
func Rules() []rbacv1.PolicyRule {
	var rules []rbacv1.PolicyRule
	for _, kind := range []foreign.Kind{foreign.NodePolicy(), foreign.AttachmentDefinition(), foreign.SRIOVNetwork(), foreign.SRIOVPolicy()} {
		rules = append(rules, kube.Rule(kind.Group, kind.Resource, "list watch create patch delete"))
	}
	return rules
}

// Controllers returns the five controllers.
func Controllers(env engine.Env) []engine.Controller {
	return []engine.Controller{
		director.Reconciler[*api.OpenStackNetConfig]{
			Kind: &api.OpenStackNetConfig{}, Sync: syncNetConfig,
			Finalizer: "openstacknetconfig." + api.Group, Finalize: finalizeNetConfig,
			Reads: append(roster.Owners(), &api.OpenStackNetAttachment{}, &api.OpenStackNet{}, &api.OpenStackMACAddress{}, &api.OpenStackIPSet{}),
		}.Controller(env),
		director.Reconciler[*api.OpenStackNetAttachment]{
			Kind: &api.OpenStackNetAttachment{}, Sync: syncAttachment,
			Finalizer: attachmentFinalizer, Finalize: finalizeAttachment,
			Follows: []director.Follow{
				director.Children(foreign.NodePolicy().GroupVersionResource),
				director.Children(foreign.SRIOVNetwork().GroupVersionResource),
				director.Children(foreign.SRIOVPolicy().GroupVersionResource),
			},
		}.Controller(env),
		director.Reconciler[*api.OpenStackNet]{
			Kind: &api.OpenStackNet{}, Sync: syncNet,
			Finalizer: netFinalizer, Finalize: finalizeNet,
			Reads:   []api.Object{&api.OpenStackNetAttachment{}},
			Follows: []director.Follow{director.Children(foreign.AttachmentDefinition().GroupVersionResource)},
		}.Controller(env),
		director.Reconciler[*api.OpenStackMACAddress]{
			Kind: &api.OpenStackMACAddress{}, Sync: syncMACAddress, Finalizer: "openstackmacaddress." + api.Group,
		}.Controller(env),
		director.Reconciler[*api.OpenStackIPSet]{
			Kind: &api.OpenStackIPSet{}, Sync: syncIPSet,
			Reads: []api.Object{&api.OpenStackNetConfig{}, &api.OpenStackNet{}, &api.OpenStackBaremetalSet{}},
		}.Controller(env),
	}
}

// due reports whether an object's own pass is about to come. Records are large, so whoever would
// write one lets that pass go first, and is queued again by its status.
func due[T api.Object](obj T) bool {
	return !api.Observed(obj) && !kube.Paused(obj) && !kube.Deleting(obj)
}

func syncMACAddress(_ context.Context, _ *director.Pass, macs *api.OpenStackMACAddress) (director.Verdict, error) {
	macs.Status.MACReservations, macs.Status.ReservedMACCount = map[string]api.HostMACs{}, 0
	for _, role := range macs.Spec.RoleReservations {
		for host, held := range role.Reservations {
			macs.Status.MACReservations[host] = held
			macs.Status.ReservedMACCount += len(held.Reservations)
		}
	}
	return director.In(api.Created, "MACAddressesCreated", "%d MAC addresses are reserved", macs.Status.ReservedMACCount), nil
}
