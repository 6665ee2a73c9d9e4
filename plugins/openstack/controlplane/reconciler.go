// Package controlplane reconciles ControlPlane: passwords, keys, virtual IPs, a VMSet for each role, and the client.
package controlplane

import (
	"cmp"
	"context"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

// The names of the children, of which a namespace has one each.
const (
	passwordsSecret = api.PasswordsSecret
	passwordsKey    = api.PasswordsKey
	sshSecret       = api.SSHSecret
	clientName      = "openstackclient"
	vipRole         = "ControlPlane"
)

// Controller returns the controller.
func Controller(env engine.Env) engine.Controller {
	return director.Reconciler[*api.OpenStackControlPlane]{
		Kind: &api.OpenStackControlPlane{}, Sync: sync, Finalizer: finalizer, Finalize: finalize,
		Reads: roster.Reads(&api.OpenStackVMSet{}, &api.OpenStackClient{}),
		Follows: []director.Follow{
			director.ChildrenOf(&api.OpenStackControlPlane{}, corev1.SchemeGroupVersion.WithResource("secrets")),
			director.ChildrenOf(&api.OpenStackClient{}, corev1.SchemeGroupVersion.WithResource("pods")),
		},
	}.Controller(env)
}

func sync(ctx context.Context, p *director.Pass, plane *api.OpenStackControlPlane) (director.Verdict, error) {
	if err := refuseSecond(ctx, p, plane); err != nil {
		return director.Verdict{}, err
	}
	// Once chosen, the release does not follow the installation's default.
	release, _ := api.ParseRelease(cmp.Or(plane.Spec.OpenStackRelease, string(plane.Status.OSPVersion), p.Settings.Get(director.OptionRelease)))
	plane.Status.OSPVersion, plane.Status.ProvisioningStatus.DesiredCount = release, len(plane.Spec.VirtualMachineRoles)
	vips, err := vipNetworks(ctx, p, plane)
	if err != nil {
		return director.Verdict{}, err
	}
	if err := syncCredentials(ctx, p, plane); err != nil {
		return director.Verdict{}, err
	}
	// The virtual IPs come first, so that they get the lowest addresses of a new subnet.
	if verdict, err := syncVIPs(ctx, p, plane, vips); err != nil || verdict != (director.Verdict{}) {
		return verdict, err
	}

	var sets []*api.OpenStackVMSet
	var errs []error
	for _, key := range slices.Sorted(maps.Keys(plane.Spec.VirtualMachineRoles)) {
		role := plane.Spec.VirtualMachineRoles[key]
		set, err := director.Own(ctx, p, &api.OpenStackVMSet{ObjectMeta: p.Meta(api.IPSetName(role.RoleName))}, func(set *api.OpenStackVMSet) {
			root := role.Root()
			set.Spec.Machine = *role.Machine.DeepCopy()
			set.Spec.FlatDisk, set.Spec.RootDisk = api.FlatDisk{}, &root
			set.Spec.RoleName, set.Spec.VMCount, set.Spec.IsTripleoRole = role.RoleName, role.RoleCount, ptr.Deref(role.IsTripleoRole, true)
			set.Spec.DeploymentSSHSecret, set.Spec.PasswordSecret = sshSecret, plane.Spec.PasswordSecret
		})
		sets, errs = append(sets, set), append(errs, err)
	}
	client, err := director.Own(ctx, p, &api.OpenStackClient{ObjectMeta: p.Meta(clientName)}, func(client *api.OpenStackClient) {
		spec := &client.Spec
		spec.ImageURL, spec.StorageClass, spec.Networks = plane.Spec.OpenStackClientImageURL, plane.Spec.OpenStackClientStorageClass, slices.Clone(plane.Spec.OpenStackClientNetworks)
		spec.CloudName, spec.DeploymentSSHSecret, spec.IdmSecret, spec.CAConfigMap = plane.Name, sshSecret, plane.Spec.IdmSecret, plane.Spec.CAConfigMap
	})
	pod := &corev1.Pod{ObjectMeta: p.Meta(clientName)}
	if err := director.Gather(append(errs, err, p.Read(ctx, pod))...); err != nil {
		return director.Verdict{}, err
	}
	plane.Status.ProvisioningStatus.ClientReady = pod.Status.Phase == corev1.PodRunning && !kube.Deleting(pod)
	return sumUp(plane, sets, client, director.Exists(pod)), nil
}

func sumUp(plane *api.OpenStackControlPlane, sets []*api.OpenStackVMSet, client *api.OpenStackClient, podExists bool) director.Verdict {
	standing := &plane.Status.ProvisioningStatus
	standing.ReadyCount = 0
	for _, set := range sets {
		if director.StateOf(set).Ready() {
			standing.ReadyCount++
		}
	}
	switch {
	case director.StateOf(client).Failed():
		return director.Quote(api.Error, client)
	case !podExists:
		return director.Quote(api.Waiting, client)
	}
	for _, state := range []api.State{api.Error, api.Provisioning, api.Deprovisioning, api.Waiting} {
		for _, set := range sets {
			if director.StateOf(set) == state {
				return director.Quote(state, set)
			}
		}
	}
	return director.In(api.Provisioned, "OpenStackVMSetProvisioned", "%d of %d roles are ready", standing.ReadyCount, len(sets))
}

func refuseSecond(ctx context.Context, p *director.Pass, plane *api.OpenStackControlPlane) error {
	all, err := director.List(ctx, p.Client, plane, plane.Namespace)
	accepted := func(c *api.OpenStackControlPlane) bool { return c.Status.OSPVersion != "" }
	for _, other := range all {
		if other.Name != plane.Name && director.Precedes(other, plane, accepted) {
			return director.Refuse("SecondControlPlane", "the namespace already has ControlPlane %s, and may have only one", other.Name)
		}
	}
	return err
}

// vipNetworks checks every subnet that the spec names, and returns the roles' that have a virtual IP.
func vipNetworks(ctx context.Context, p *director.Pass, plane *api.OpenStackControlPlane) (roster.Networks, error) {
	var ofRoles []string
	for _, key := range slices.Sorted(maps.Keys(plane.Spec.VirtualMachineRoles)) {
		ofRoles = append(ofRoles, plane.Spec.VirtualMachineRoles[key].Networks...)
	}
	networks, err := roster.Resolve(ctx, p, slices.Concat(ofRoles, plane.Spec.OpenStackClientNetworks))
	if err != nil {
		return networks, err
	}
	networks.Subnets = nil
	for _, subnet := range ofRoles {
		if ptr.Deref(networks.Nets[subnet].Spec.VIP, true) && !slices.Contains(networks.Subnets, subnet) {
			networks.Subnets = append(networks.Subnets, subnet)
		}
	}
	return networks, p.LabelOwner(ctx, networks.Config.Name, networks.Subnets)
}

// syncVIPs returns the zero Verdict once all have their addresses.
func syncVIPs(ctx context.Context, p *director.Pass, plane *api.OpenStackControlPlane, vips roster.Networks) (verdict director.Verdict, err error) {
	roles := map[string]roster.Networks{}
	if len(vips.Subnets) > 0 {
		roles[vipRole] = vips
	}
	for service, subnet := range plane.Spec.ServiceVIPs(plane.Status.OSPVersion) {
		if roles[service], err = roster.Resolve(ctx, p, []string{subnet}); err != nil {
			return verdict, err
		}
	}
	status := map[string]api.Host{}
	for _, role := range slices.Sorted(maps.Keys(roles)) {
		hosts, err := roster.Open(ctx, p, role, nil, nil)
		if err == nil {
			err = hosts.Request(ctx, p, roles[role], api.IPSetSpec{HostCount: 1, VIP: role == vipRole, ServiceVIP: role != vipRole})
		}
		if err != nil {
			return verdict, err
		}
		for name, host := range hosts.Hosts(plane.Status.VIPStatus) {
			if host.HostRef, host.ProvisioningState = name, api.Waiting; hosts.Addressed() {
				host.ProvisioningState = api.Created
			}
			status[name] = host
		}
		if !hosts.Addressed() && verdict == (director.Verdict{}) {
			verdict = hosts.Wait()
		}
	}
	// An IPSet that is being made again has no hosts for a moment, during which this entry keeps its addresses.
	for name, host := range plane.Status.VIPStatus {
		if _, ok := status[name]; !ok && verdict != (director.Verdict{}) {
			status[name] = host
		}
	}
	plane.Status.VIPStatus = status
	return verdict, nil
}
