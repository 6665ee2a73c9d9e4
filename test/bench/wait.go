//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/kubectl-grove/grove/test/harness"
)

// initContainer has agent wait see all its parents but one come and get ready, and reads its memory before the last does.
func (b *bench) initContainer(ctx context.Context, c *cluster) error {
	const namespace, parents = "order", 20
	if err := c.addNamespace(ctx, namespace); err != nil {
		return err
	}
	set := newSet(namespace, "parents", parents, 1, 0)
	args := []string{"wait", "--namespace", namespace}
	for i := range parents + 1 {
		args = append(args, fmt.Sprintf("--podcliques=parents-%d-worker:1", i))
	}
	waiter, err := harness.Start(c.bin.Command(ctx, c.Kubeconfig, "agent", args...))
	if err != nil {
		return err
	}
	defer waiter.Kill()
	if err := errors.Join(logs(ctx, waiter, "waiting for parents-0-worker"), c.Create(ctx, set)); err != nil {
		return err
	}
	if err := logs(ctx, waiter, fmt.Sprintf("waiting for parents-%d-worker", parents)); err != nil {
		return err
	}
	peak, err := peakMemory(waiter.Cmd.Process.Pid)
	if err = errors.Join(err, c.scale(ctx, set, parents+1)); err != nil {
		return err
	}
	if err := logs(ctx, waiter, "all parents are ready"); err != nil {
		return err
	}
	whole, err := peakMemory(c.agent.Cmd.Process.Pid)
	b.addMemory("wait", "Peak of agent wait", peak, whole, "agent run", 25)
	return err
}
