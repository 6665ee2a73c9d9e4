package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// changer is what scale and remove-host share.
type changer struct {
	root.Host
	yes    bool
	dryRun *root.DryRun
}

func (o *changer) addTo(cmd *cobra.Command) {
	o.dryRun = root.NewDryRun(cmd)
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "destroy machines without asking for confirmation")
}

func newScale(host root.Host) *cobra.Command {
	o := changer{Host: host}
	var replicas int
	cmd := &cobra.Command{
		Use:   "scale ROLE --replicas N",
		Short: "Change the number of hosts in a role",
		Long: `Change the number of hosts in a role, by updating the ControlPlane, VMSet or BaremetalSet that defines it.
It fails if too few BareMetalHosts are eligible, or if the hosts to remove are not marked for removal.
To mark hosts and scale down in one step, use remove-host.`,
		Example:           "  kubectl grove openstack scale Compute --replicas 5",
		Args:              root.RangeArgs(1, 1, "a role"),
		ValidArgsFunction: completeWith(host, 1, cloud.roleNames),
		RunE: func(cmd *cobra.Command, args []string) error {
			if !cmd.Flags().Changed("replicas") || replicas < 0 || replicas > api.MaxHosts {
				return fmt.Errorf("give --replicas, from 0 to %d", api.MaxHosts)
			}
			return o.run(cmd.Context(), func(c *root.Connection, all cloud) ([]*change, error) {
				roles := all.roles()
				i := slices.IndexFunc(roles, func(r *role) bool { return strings.EqualFold(r.name, args[0]) })
				if i < 0 {
					return nil, unknown("role", args[0], c.Namespace, all.roleNames())
				}
				planned, err := roles[i].dryRunScale(cmd.Context(), c, replicas, nil)
				// The reconciler applies the same rules, so growth can do no harm unchecked.
				if kube.Denied(err) && replicas >= len(roles[i].hostnames()) {
					o.Warn("you do not have permission to list BareMetalHosts, so this command cannot check that enough are eligible")
					err = nil
				}
				return []*change{planned}, err
			})
		},
	}
	cmd.Flags().IntVar(&replicas, "replicas", 0, "the number of hosts")
	o.addTo(cmd)
	return cmd
}

func newRemoveHost(host root.Host) *cobra.Command {
	o := changer{Host: host}
	cmd := &cobra.Command{
		Use:   "remove-host HOST...",
		Short: "Destroy the machines of some hosts, and lower their roles' counts",
		Long: `Mark the machines of some hosts for removal, and lower their roles' counts to match. A virtual machine is deleted with its disks,
and a bare-metal host is given back to Metal3, which wipes it. First take the hosts out of service in OpenStack itself.`,
		Example:           "  kubectl grove openstack remove-host compute-2 --dry-run=client\n  kubectl grove openstack remove-host compute-2 compute-7 --yes",
		Args:              root.RangeArgs(1, -1, "a host"),
		ValidArgsFunction: completeWith(host, -1, cloud.hostnames),
		RunE: func(cmd *cobra.Command, hosts []string) error {
			return o.run(cmd.Context(), func(c *root.Connection, all cloud) ([]*change, error) {
				return planRemoval(cmd.Context(), c, all, hosts)
			})
		},
	}
	o.addTo(cmd)
	return cmd
}

func planRemoval(ctx context.Context, c *root.Connection, all cloud, hosts []string) ([]*change, error) {
	for _, host := range hosts {
		if !slices.Contains(all.hostnames(), host) {
			return nil, unknown("host", host, c.Namespace, all.hostnames())
		}
	}
	var changes []*change
	for _, r := range all.roles() {
		leaving := slices.DeleteFunc(r.hostnames(), func(host string) bool { return !slices.Contains(hosts, host) })
		if len(leaving) == 0 {
			continue
		}
		planned, err := r.dryRunScale(ctx, c, min(r.count, len(r.hostnames())-len(leaving)), leaving)
		if err != nil {
			return nil, err
		}
		others := slices.DeleteFunc(slices.Concat(planned.step.Remove, planned.step.Drop), func(host string) bool { return slices.Contains(leaving, host) })
		if len(others) > 0 {
			return nil, fmt.Errorf("role %s: a count of %d would also remove %s, which is already marked for removal or has no machine; name it as well, or remove its delete-host annotation", r.name, planned.to, view.Some(others))
		}
		changes = append(changes, planned)
	}
	return changes, nil
}

func unknown(noun, name, namespace string, known []string) error {
	if len(known) == 0 {
		return fmt.Errorf("namespace %s has no %s %q, and no others either; choose the namespace with -n", namespace, noun, name)
	}
	return fmt.Errorf("namespace %s has no %s %q; it has %s", namespace, noun, name, view.Some(known))
}

// run checks every change before it makes any.
func (o *changer) run(ctx context.Context, plan func(*root.Connection, cloud) ([]*change, error)) error {
	c, err := o.Connect(ctx)
	if err != nil {
		return err
	}
	all, err := readCloud(ctx, c, c.Namespace)
	if err != nil {
		return err
	}
	changes, err := plan(c, all)
	if err != nil {
		return err
	}
	var doomed []string
	for _, planned := range changes {
		doomed = slices.Concat(doomed, planned.step.Remove, planned.step.Drop)
	}
	if len(doomed) > 0 && !o.dryRun.On() {
		if err := o.Confirm(ctx, o.yes, fmt.Sprintf("Remove %s, and destroy the data on the disks?", strings.Join(doomed, ", "))); err != nil {
			return err
		}
	}
	for _, planned := range changes {
		if err := o.apply(ctx, c, planned); err != nil {
			return err
		}
	}
	if !o.dryRun.On() {
		c.Reconcile(ctx, c.Namespace)
	}
	return nil
}

// apply is safe to interrupt: a mark alone removes nothing, and a count is held until its host has been given up.
func (o *changer) apply(ctx context.Context, c *root.Connection, planned *change) error {
	send := func(obj client.Object, kind types.PatchType, format string, args ...any) error {
		if o.dryRun.Local() {
			return nil
		}
		return kube.Refused("update", obj, o.dryRun.Writer(c).Patch(ctx, kube.Copy(obj), client.RawPatch(kind, fmt.Appendf(nil, format, args...))))
	}
	const annotate = `{"metadata":{"uid":%q,"annotations":{%q:%q}}}`
	for _, machine := range planned.mark {
		if err := send(machine, types.MergePatchType, annotate, machine.GetUID(), api.AnnotationDeleteHost, "true"); err != nil {
			return err
		}
		o.Say("%s marked for removal%s", kube.Ref(machine), o.dryRun.Suffix())
	}
	holder := strings.ToLower(api.KindOf(planned.holder).Kind) + "/" + planned.holder.GetName()
	if planned.to == planned.count {
		o.Say("%s: role %s stays at %d%s", holder, planned.name, planned.to, o.dryRun.Suffix())
	} else {
		err := send(planned.holder, types.JSONPatchType, `[{"op":"test","path":%[1]q,"value":%[2]d},{"op":"replace","path":%[1]q,"value":%[3]d}]`, planned.path, planned.count, planned.to)
		if apierrors.IsInvalid(err) {
			return errors.Join(err, errors.New("the count may have changed in the meantime; run the command again"))
		}
		if err != nil {
			return err
		}
		o.Say("%s: role %s scaled from %d to %d%s", holder, planned.name, planned.count, planned.to, o.dryRun.Suffix())
	}
	if len(planned.abandon) == 0 {
		return nil
	}
	return send(planned.set, types.MergePatchType, annotate, planned.set.GetUID(), api.AnnotationAbandonedHosts, strings.Join(planned.abandon, ","))
}
