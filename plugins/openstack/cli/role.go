package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/alloc"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

// role is some machines, and the field that counts them.
type role struct {
	name  string
	count int
	// holder has the count at the JSON pointer path. It is the ControlPlane, if that would undo a change to the set.
	holder api.Object
	path   string
	// set and ipSet are nil until they have been made.
	set   api.Object
	ipSet *api.OpenStackIPSet
}

// roles lists the roles of one namespace. Of two that have the same name, the one with the hosts comes first.
func (all cloud) roles() []*role {
	var roles []*role
	for _, plane := range only[*api.OpenStackControlPlane](all) {
		for _, key := range slices.Sorted(maps.Keys(plane.Spec.VirtualMachineRoles)) {
			r, escaped := plane.Spec.VirtualMachineRoles[key], strings.NewReplacer("~", "~0", "/", "~1").Replace(key)
			roles = append(roles, &role{name: r.RoleName, count: r.RoleCount, holder: plane, path: "/spec/virtualMachineRoles/" + escaped + "/roleCount"})
		}
	}
	for _, set := range only[*api.OpenStackVMSet](all) {
		if i := slices.IndexFunc(roles, func(r *role) bool { return r.name == set.Spec.RoleName && api.Owns(r.holder, set) }); i >= 0 {
			roles[i].set = set
		} else {
			roles = append(roles, &role{name: set.Spec.RoleName, count: set.Spec.VMCount, holder: set, path: "/spec/vmCount", set: set})
		}
	}
	for _, set := range only[*api.OpenStackBaremetalSet](all) {
		roles = append(roles, &role{name: set.Spec.RoleName, count: set.Spec.Count, holder: set, path: "/spec/count", set: set})
	}
	var served, others []*role
	for _, r := range roles {
		for _, ipSet := range only[*api.OpenStackIPSet](all) {
			if r.set != nil && ipSet.Name == api.IPSetName(r.name) && api.Owns(r.set, ipSet) {
				r.ipSet = ipSet
			}
		}
		if r.ipSet != nil {
			served = append(served, r)
		} else {
			others = append(others, r)
		}
	}
	return append(served, others...)
}

func (all cloud) roleNames() (names []string) {
	for _, r := range all.roles() {
		names = append(names, r.name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (all cloud) hostnames() (names []string) {
	for _, r := range all.roles() {
		names = append(names, r.hostnames()...)
	}
	return names
}

func (r *role) hostnames() []string {
	if r.ipSet == nil {
		return nil
	}
	return r.ipSet.Hostnames()
}

// change is a new count for a role, and what the reconciler will make of it.
type change struct {
	*role
	to int
	// mark has the machines to mark, and abandon names the vanished ones to give up.
	mark    []*unstructured.Unstructured
	abandon []string
	step    alloc.Shrinkage
}

// dryRunScale runs the reconciler's planner on the machines as they will be once the leaving hosts are marked.
// It fails where the reconciler would refuse.
func (r *role) dryRunScale(ctx context.Context, reader client.Reader, to int, leaving []string) (*change, error) {
	c := &change{role: r, to: to}
	var dropping []string
	if r.ipSet != nil {
		dropping = r.ipSet.Spec.DeletedHosts
	}
	var err error
	switch set := r.set.(type) {
	case *api.OpenStackVMSet:
		if to < len(r.hostnames()) {
			err = c.dryRunVMs(ctx, reader, set, dropping, leaving)
		}
	case *api.OpenStackBaremetalSet:
		err = c.dryRunMetal(ctx, reader, kube.Copy(set), dropping, leaving)
	}
	if err == nil && c.step.Refusal != "" {
		err = errors.New(c.step.Refusal)
	}
	if err != nil {
		return c, fmt.Errorf("role %s: %w", r.name, err)
	}
	return c, nil
}

func (c *change) marks(machine *unstructured.Unstructured) {
	director.Annotate(machine, api.AnnotationDeleteHost, "true")
	c.mark = append(c.mark, machine)
}

func (c *change) dryRunVMs(ctx context.Context, reader client.Reader, set *api.OpenStackVMSet, dropping, leaving []string) error {
	list, err := foreign.VirtualMachine().List(ctx, reader, client.InNamespace(set.Namespace), client.MatchingLabels(api.OwnerSelector(set)))
	if err != nil && !foreign.NotServed(err) {
		return err
	}
	vms := map[string]*unstructured.Unstructured{}
	for _, vm := range list {
		if vms[vm.GetName()] = vm; slices.Contains(leaving, vm.GetName()) {
			c.marks(vm)
		}
	}
	c.step = alloc.Shrink(foreign.Seats(set, c.hostnames(), dropping, vms), c.to, true)
	return nil
}

func (c *change) dryRunMetal(ctx context.Context, reader client.Reader, set *api.OpenStackBaremetalSet, dropping, leaving []string) error {
	// Whoever may not read the settings is left with the default.
	settings, err := install.ReadSettings(ctx, reader)
	if err != nil && !kube.Denied(err) && !errors.Is(err, kube.ErrNotInstalled) {
		return err
	}
	hosts, err := foreign.BareMetalHost().List(ctx, reader, client.InNamespace(director.Settings(settings.Options).Get(director.OptionBaremetalNamespace)))
	if err != nil {
		return err
	}
	request := alloc.MetalRequest{Set: set, Hostnames: c.hostnames(), Dropping: dropping}
	for _, host := range hosts {
		if m := foreign.Metal(host, set); m.Ours && slices.Contains(leaving, m.Hostname) {
			c.marks(host)
		}
		request.Machines = append(request.Machines, foreign.Metal(host, set))
	}
	set.Spec.Count = c.to
	missing := alloc.PlanMetal(request).Missing
	for _, host := range leaving {
		if machine := roster.HostsOf(set)[host].HostRef; slices.Contains(missing, machine) {
			c.abandon = append(c.abandon, machine)
		}
	}
	if len(c.abandon) > 0 {
		c.abandon = append(api.ListAnnotation(set, api.AnnotationAbandonedHosts), c.abandon...)
		director.Annotate(set, api.AnnotationAbandonedHosts, strings.Join(c.abandon, ","))
	}
	plan := alloc.PlanMetal(request)
	switch c.step = plan.Shrinkage; {
	case len(plan.Missing) > 0:
		return fmt.Errorf("BareMetalHost %s no longer exists, so the count cannot change; restore it, or drop its host with remove-host", strings.Join(plan.Missing, ", "))
	case plan.Shortage != "" && c.to > c.count:
		return errors.New(plan.Shortage)
	}
	return nil
}
