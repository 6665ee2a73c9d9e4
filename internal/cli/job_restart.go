package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

type restartOptions struct {
	changeOptions
	role     string
	now, yes bool
}

func (a *app) jobRestart() *cobra.Command {
	var o restartOptions
	cmd := &cobra.Command{
		Use:     "restart NAME",
		Short:   "Replace a service's pods at the pace of an update, or a training job's together",
		Example: "  kubectl grove job restart llm --wait\n  kubectl grove job restart llm --role router\n  kubectl grove job restart llm --now --yes",
		Args:    names(1, 1),
		RunE: func(cmd *cobra.Command, refs []string) error {
			if o.now {
				return a.restartNow(cmd.Context(), refs[0], o)
			}
			return a.runChange(cmd.Context(), refs, change{action: "restarted", goal: goalAvailable, edits: func(_ *cluster, kind job.Kind, j *view.Job) ([]job.Edit, error) {
				edit, err := kind.Restart(j, o.role, a.Clock.Now())
				return []job.Edit{edit}, err
			}}, o.changeOptions)
		},
	}
	cmd.Flags().StringVar(&o.role, "role", "", "restart only this role or scaling group")
	cmd.Flags().BoolVar(&o.now, "now", false, "delete the pods all at once, after asking")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask first")
	o.addTo(cmd, "the new pods have taken over")
	return cmd
}

func (a *app) restartNow(ctx context.Context, ref string, o restartOptions) error {
	if err := o.check(); err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	j, err := a.Jobs.Get(ctx, c, c.namespace, ref)
	if err != nil {
		return err
	}
	if j.State.Over() {
		return j.ErrOver()
	}
	roles, err := j.RolesNamed(o.role)
	if err != nil {
		return err
	}
	var list corev1.PodList
	if err := c.List(ctx, &list, client.InNamespace(j.Namespace), client.MatchingLabels(j.Selector())); err != nil {
		return err
	}
	pods := slices.DeleteFunc(kube.Pointers(list.Items), func(pod *corev1.Pod) bool {
		// How a training job's pod has ended may not be on record yet.
		return !j.Has(pod) || !slices.Contains(roles, j.RoleOf(pod)) || (j.Run != nil && kube.PodFinished(pod))
	})
	if err := a.confirm(ctx, o.yes || o.dryRun != dryRunNone, fmt.Sprintf("Delete %s of %s at once?", view.Plural(len(pods), "pod"), j.Name)); err != nil {
		return err
	}
	if o.dryRun != dryRunClient {
		if err := kube.Each(pods, func(pod *corev1.Pod) error { return kube.Delete(ctx, c.writer(o.dryRun), pod) }); err != nil {
			return err
		}
	}
	a.say("%s restarted%s", kube.Ref(j.Object), o.dryRun.suffix())
	if o.dryRun != dryRunNone {
		return nil
	}
	return a.start(ctx, c, []client.Object{j.Object}, goalAvailable, o.changeOptions)
}
