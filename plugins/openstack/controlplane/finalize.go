package controlplane

import (
	"context"
	"slices"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
)

const finalizer = "grove.io/control-plane"

// finalize hands the confirmation down to the children, which the garbage collector could not delete without one.
// Machines that stay, such as the bare metal, keep the passwords and keys.
func finalize(ctx context.Context, p *director.Pass, plane *api.OpenStackControlPlane) (director.Verdict, error) {
	sets, err := setsWithMachines(ctx, p)
	if err != nil {
		return director.Verdict{}, err
	}
	sets = slices.DeleteFunc(sets, func(set api.Object) bool { return api.Confirmed(set) })
	if slices.ContainsFunc(sets, func(set api.Object) bool { return !director.Takes(plane, set) }) {
		if err := keepCredentials(ctx, p); err != nil {
			return director.Verdict{}, err
		}
	}
	if !api.Confirmed(plane) {
		if slices.ContainsFunc(sets, func(set api.Object) bool { return director.Takes(plane, set) }) {
			return director.Unconfirmed(plane), nil
		}
		return director.Verdict{}, nil
	}
	for _, kind := range []api.Object{&api.OpenStackVMSet{}, &api.OpenStackClient{}} {
		children, err := director.List(ctx, p.Client, kind, plane.Namespace)
		children = slices.DeleteFunc(children, func(child api.Object) bool { return !director.Takes(plane, child) })
		if err := director.Gather(err, kube.Each(children, func(child api.Object) error { return p.Confirm(ctx, child) })); err != nil {
			return director.Verdict{}, err
		}
	}
	return director.Verdict{}, nil
}
