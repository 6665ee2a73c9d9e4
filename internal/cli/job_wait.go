package cli

import (
	"context"
	"fmt"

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
		Short: "Wait until jobs are available",
		Long: `Wait until every replica of the jobs has its minimum of pods ready, and exit 1 at the timeout.
Where no agent runs and you have the rights, the plugin reconciles the namespace meanwhile.`,
		Example: "  kubectl grove job wait llm --timeout 10m\n  kubectl grove job wait llm --for scheduled",
		Args:    names(1, -1),
		RunE: func(cmd *cobra.Command, refs []string) error {
			wanted := goal(until)
			if wanted != goalAvailable && wanted != goalReady && wanted != goalScheduled && wanted != goalDeleted {
				return fmt.Errorf("--for=%q: choose available, ready, scheduled or deleted", until)
			}
			return a.runJobWait(cmd.Context(), refs, wanted, limit)
		},
	}
	cmd.Flags().StringVar(&until, "for", string(goalAvailable), "available (the minimum is ready and no update is running), ready (so are all pods), scheduled (the minimum has nodes) or deleted")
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
		if j != nil {
			t.ref = kube.Ref(j.Object)
		}
		a.say("%s %s", t.ref, reached)
	}
}
