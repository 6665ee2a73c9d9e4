package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

func (a *app) jobWait() *cobra.Command {
	var (
		until string
		limit timeout
	)
	cmd := &cobra.Command{
		Use:   "wait NAME...",
		Short: "Wait until services are available, and training jobs have ended",
		Long: `Wait until every replica of a service has its minimum of pods ready, or a training job has succeeded.
Exit 1 at the timeout, or if a training job fails, with the failed pod's exit code and last lines.
Where no agent runs and you have the rights, the plugin reconciles the namespace meanwhile.`,
		Example: "  kubectl grove job wait llm --timeout 10m\n  kubectl grove job wait llm --for scheduled",
		Args:    names(1, -1),
		RunE: func(cmd *cobra.Command, refs []string) error {
			wanted := goal(until)
			if !slices.Contains([]goal{goalDone, goalSucceeded, goalAvailable, goalReady, goalScheduled, goalDeleted}, wanted) {
				return fmt.Errorf("--for=%q: choose available, ready, scheduled or deleted, or for a training job succeeded", until)
			}
			return a.runJobWait(cmd.Context(), refs, wanted, limit)
		},
	}
	cmd.Flags().StringVar(&until, "for", string(goalDone), "available (the minimum is ready and no update is running), ready (so are all pods), scheduled (the minimum has nodes), "+
		"succeeded, done (succeeded for a training job, available for a service) or deleted")
	limit.addTo(cmd, 0)
	return cmd
}

func (a *app) runJobWait(ctx context.Context, refs []string, wanted goal, limit timeout) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	f := &follower{app: a, cluster: c, goal: wanted, timeout: limit, deadline: limit.deadline(a.Clock.Now()), reached: a.announce(wanted)}
	var targets []target
	for _, ref := range refs {
		targets = append(targets, target{c.namespace, ref})
	}
	if wanted == goalDeleted {
		return f.wait(ctx, targets)
	}
	// A misspelt name must fail before anything is reconciled, and a job that is there already needs no pass.
	there := true
	for _, ref := range refs {
		j, err := a.Jobs.Get(ctx, c, c.namespace, ref)
		if err != nil {
			return err
		}
		if wanted == goalSucceeded && j.Run == nil {
			return fmt.Errorf("%s is a service, which never ends; wait --for available", j.Name)
		}
		there = there && wanted.reachedBy(j)
	}
	if there {
		return f.wait(ctx, targets)
	}
	if f.driver, err = a.newDriver(c, engine.Options{Scope: engine.Scope{Namespace: c.namespace}}); err != nil {
		return err
	}
	defer f.driver.close()
	f.driver.optional = true
	return f.wait(ctx, targets)
}

func (a *app) announce(reached goal) func(target, *view.Job) {
	return func(t target, j *view.Job) {
		if j == nil {
			a.say("%s %s", t.ref, reached)
		} else {
			a.say("%s %s", kube.Ref(j.Object), reached.of(j))
		}
	}
}
