package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

// changeOptions are the flags of every verb that changes a job.
type changeOptions struct {
	dryRun  dryRun
	wait    bool
	timeout timeout
}

func (o *changeOptions) addTo(cmd *cobra.Command, waitsFor string) {
	o.dryRun.addTo(cmd)
	o.timeout.addTo(cmd, 0)
	cmd.Flags().BoolVar(&o.wait, "wait", false, "wait until "+waitsFor)
}

func (o *changeOptions) check() error {
	if o.wait && o.dryRun != dryRunNone {
		return errors.New("a dry run starts nothing to wait for; drop --wait or --dry-run")
	}
	return nil
}

// change is one verb: the edits that it makes to a job, their name in the output, and what --wait waits for.
type change struct {
	edits  func(*cluster, job.Kind, *view.Job) ([]job.Edit, error)
	action string
	goal   goal
}

// runChange works out all edits before it makes the first.
func (a *app) runChange(ctx context.Context, refs []string, verb change, o changeOptions) error {
	if err := o.check(); err != nil {
		return err
	}
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	var jobs []client.Object
	var edits []job.Edit
	for _, ref := range refs {
		j, err := a.Jobs.Get(ctx, c, c.namespace, ref)
		if err != nil {
			return err
		}
		more, err := verb.edits(c, a.Jobs.KindOf(j), j)
		if err != nil {
			return err
		}
		jobs, edits = append(jobs, j.Object), append(edits, more...)
	}
	for _, edit := range edits {
		if o.dryRun != dryRunClient {
			if err := edit.Apply(ctx, c.writer(o.dryRun)); err != nil {
				return fmt.Errorf("change %s: %w", kube.Ref(edit.Object), err)
			}
		}
		a.say("%s %s%s", kube.Ref(edit.Object), verb.action, o.dryRun.suffix())
	}
	if o.dryRun != dryRunNone {
		return nil
	}
	return a.start(ctx, c, jobs, verb.goal, o)
}

func (a *app) jobScale() *cobra.Command {
	var (
		o  changeOptions
		to job.Scaling
	)
	cmd := &cobra.Command{
		Use:   "scale NAME --replicas N [--role ROLE]",
		Short: "Resize a job, or one of its roles or scaling groups",
		Example: `  kubectl grove job scale llm --replicas 2
  kubectl grove job scale llm --role decode --replicas 8 --wait
  kubectl grove job scale llm --role prefill --replica 0 --replicas 3`,
		Args: names(1, 1),
		RunE: func(cmd *cobra.Command, refs []string) error {
			switch one := cmd.Flags().Changed("replica"); {
			case !cmd.Flags().Changed("replicas") || to.Size < 0:
				return errors.New("give the new size with --replicas, as 0 or more")
			case one && (to.Role == "" || to.Replica < 0):
				return errors.New("--replica is the index, from 0, of the replica whose --role is to be resized; the size is --replicas")
			}
			return a.runChange(cmd.Context(), refs, change{action: "scaled", goal: goalReady, edits: func(c *cluster, kind job.Kind, j *view.Job) ([]job.Edit, error) {
				edits, warnings, err := kind.Scale(cmd.Context(), c, j, to, a.Clock.Now())
				a.warn(warnings...)
				return edits, err
			}}, o)
		},
	}
	cmd.Flags().Int32Var(&to.Size, "replicas", 0, "the new size")
	cmd.Flags().StringVar(&to.Role, "role", "", "a clique, scaling group or replica type (default: the whole service, or a training job's workers)")
	cmd.Flags().Int32Var(&to.Replica, "replica", -1, "resize the role in this replica of the job only")
	o.addTo(cmd, "all pods are ready")
	return cmd
}

func (a *app) jobSuspend() *cobra.Command {
	return a.suspension(true, goalStopped, "suspended", "the pods are gone", &cobra.Command{
		Use:     "suspend NAME...",
		Short:   "Delete jobs' pods, and keep the jobs",
		Long:    "Delete jobs' pods, which frees their GPUs. The jobs and the sizes that they were scaled to stay, until job resume.",
		Example: "  kubectl grove job suspend llm --wait",
	})
}

func (a *app) jobResume() *cobra.Command {
	return a.suspension(false, goalAvailable, "resumed", "the jobs are available", &cobra.Command{
		Use:     "resume NAME...",
		Short:   "Let suspended jobs queue again",
		Example: "  kubectl grove job resume llm --wait",
	})
}

func (a *app) suspension(suspend bool, until goal, action, waitsFor string, cmd *cobra.Command) *cobra.Command {
	var o changeOptions
	cmd.Args = names(1, -1)
	cmd.RunE = func(cmd *cobra.Command, refs []string) error {
		return a.runChange(cmd.Context(), refs, change{action: action, goal: until, edits: func(_ *cluster, kind job.Kind, j *view.Job) ([]job.Edit, error) {
			edit, err := kind.Suspend(j, suspend)
			return []job.Edit{edit}, err
		}}, o)
	}
	o.addTo(cmd, waitsFor)
	return cmd
}
