//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	cliquesapi "github.com/kubectl-grove/grove/plugins/cliques/api"
)

const (
	agentUser = "grove-agent"
	// settledFor outlasts the 30 s after which a gang's message may be reworded.
	settledFor = 35 * time.Second
)

// startup is what starting and stopping one workload came to, in each round.
type startup struct {
	start, stop []time.Duration
	writes      []int
	// agentCPU is in seconds.
	agentCPU []float64
}

// launch creates a workload in a new namespace, and waits until its pods are ready and the agent has finished with it.
func (b *bench) launch(ctx context.Context, c *cluster, workload client.Object, pods int, into *startup) (*census, error) {
	namespace := workload.GetNamespace()
	census, err := c.newCensus(ctx, namespace)
	if err = errors.Join(err, c.calm(ctx)); err != nil {
		return nil, err
	}
	before, err := c.cpu()
	if err != nil {
		return nil, err
	}
	took, err := b.step(c, fmt.Sprintf("%s, %d pods to Ready", namespace, pods), func() (time.Duration, error) {
		return census.time(ctx, func() error { return c.Create(ctx, workload) }, ready(pods))
	})
	if err != nil {
		return nil, err
	}
	// The ReplicaSet's controller does for a Deployment what the agent does for a set.
	writer := "replicaset-controller"
	if set, ok := workload.(*cliquesapi.PodCliqueSet); ok {
		writer = agentUser
		if err := eventually(ctx, "the set's status", func(ctx context.Context) (bool, error) {
			err := c.Get(ctx, client.ObjectKeyFromObject(set), set)
			return set.Status.AvailableReplicas == set.Spec.Replicas, err
		}); err != nil {
			return nil, err
		}
		if err := c.agentCalm(ctx); err != nil {
			return nil, err
		}
	}
	if b.wants("writes") {
		if err := c.calm(ctx); err != nil {
			return nil, err
		}
	}
	after, err := c.cpu()
	if err != nil {
		return nil, err
	}
	into.agentCPU = append(into.agentCPU, after[agentProcess]-before[agentProcess])
	written, err := c.writes(namespace, writer)
	b.note("  %d writes: %s", written.total(), written)
	into.start, into.writes = append(into.start, took), append(into.writes, written.total())
	return census, err
}

func (b *bench) scaleToZero(ctx context.Context, c *cluster, workload client.Object, census *census, into *startup) error {
	if err := c.calm(ctx); err != nil {
		return err
	}
	took, err := b.step(c, workload.GetNamespace()+", scaled to 0", func() (time.Duration, error) {
		return census.time(ctx, func() error { return c.scale(ctx, workload, 0) }, exist(0))
	})
	into.stop = append(into.stop, took)
	return err
}

func (b *bench) thousandPods(ctx context.Context, c *cluster) error {
	idle, err := peakMemory(c.agent.Cmd.Process.Pid)
	if err != nil {
		return err
	}
	pods := 1000 / b.shrink / 2 * 2
	var plain startup
	compared := b.wants("start", "stop", "writes")
	for round := range b.rounds {
		// They take turns, so that a machine whose speed drifts treats both alike.
		if compared {
			deployment := newDeployment(fmt.Sprint("deployment-", round), "bench", pods, 0)
			census, err := b.launch(ctx, c, deployment, pods, &plain)
			if err == nil {
				err = b.scaleToZero(ctx, c, deployment, census, &plain)
			}
			if err != nil {
				return err
			}
		}
		set := newSet(fmt.Sprint("set-", round), "bench", pods/2, 2, 0)
		census, err := b.launch(ctx, c, set, pods, &b.small)
		if err == nil && round == 0 && b.wants("writes") {
			err = b.settled(ctx, c, set.Namespace, b.small.writes[0])
		}
		if err == nil && (round < b.rounds-1 || b.wants("stop", "memory")) {
			err = b.scaleToZero(ctx, c, set, census, &b.small)
		}
		if err != nil {
			return err
		}
	}

	if compared {
		b.addRatio("start", "1,000 pods in 500 gangs, apply to Ready", median(b.small.start), median(plain.start), "a Deployment", 3.5)
		perPod := func(s startup) float64 { return float64(slices.Max(s.writes)) / float64(pods) }
		b.add(figure{
			"writes", "API writes per pod, events included", fmt.Sprintf("%.2f", perPod(b.small)),
			fmt.Sprintf("a ReplicaSet: %.2f", perPod(plain)), "5.5", perPod(b.small) <= 5.5,
		})
	}
	if b.wants("stop") {
		b.addRatio("stop", "Scale 1,000 pods to 0", median(b.small.stop), median(plain.stop), "a Deployment", 2)
	}
	peak, err := peakMemory(c.agent.Cmd.Process.Pid)
	b.addMemory("memory", "Agent's peak at 1,000 pods", peak, idle, "with no job", 80)
	return err
}

func (b *bench) settled(ctx context.Context, c *cluster, namespace string, before int) error {
	if err := pause(ctx, settledFor); err != nil {
		return err
	}
	after, err := c.writes(namespace, agentUser)
	more := after.total() - before
	b.add(figure{"writes", "API writes in " + short(settledFor) + " once settled", fmt.Sprint(more), "-", "0", more == 0})
	return err
}

func (b *bench) tenThousandPods(ctx context.Context, c *cluster) error {
	idle, err := peakMemory(c.agent.Cmd.Process.Pid)
	if err != nil {
		return err
	}
	pods := 10000 / b.shrink / 2 * 2
	set := newSet("large", "bench", pods/2, 2, 0)
	var large startup
	if _, err := b.launch(ctx, c, set, pods, &large); err != nil {
		return err
	}
	if b.wants("growth") {
		b.addRatio("growth", "10,000 pods in 5,000 gangs, apply to Ready", large.start[0], median(b.small.start), "1,000 pods", 12)
	}
	if b.wants("cpu") {
		used, baseline := large.agentCPU[0], median(b.small.agentCPU)
		b.add(figure{
			"cpu", "Agent's CPU for 10,000 pods in 5,000 gangs", fmt.Sprintf("%.1f s, %.2f times", used, used/baseline),
			fmt.Sprintf("1,000 pods: %.1f s", baseline), "11 times, 25 s", used <= 11*baseline && used <= 25,
		})
	}
	peak, err := peakMemory(c.agent.Cmd.Process.Pid)
	b.addMemory("memory", "Agent's peak at 10,000 pods on 1,000 nodes", peak, idle, "with no job", 300)
	if err != nil || !b.wants("read") {
		return err
	}
	return b.read(ctx, c, set, pods, "in 5,000 gangs")
}
