//go:build linux

package main

import (
	"context"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
)

const (
	burstJobs, burstRacks = 250, 32
	burstPods, burstGPUs  = 4, 2
)

func (b *bench) burst(ctx context.Context) error {
	floor, kueue := plainJobs(), b.kueueContender()
	grove, beside := groveWithQueue(), groveAgent()
	beside.setUp, beside.name = installWithRacks, "plain Jobs beside Grove"
	contenders := []*contender{floor}
	if b.wants("beside") {
		contenders = append(contenders, beside)
	}
	if b.wants("burst") {
		contenders = append(contenders, grove, kueue)
	}
	if err := b.compete(ctx, (burstRacks+b.shrink-1)/b.shrink, rackSize, b.submitBurst, contenders...); err != nil {
		return err
	}

	if b.wants("beside") {
		b.addRatio("beside", "250 Jobs without a label, with Grove installed", median(beside.times), median(floor.times), "without Grove", 1.1)
	}
	if b.wants("burst") {
		b.add(figure{row: "burst", work: "250 Jobs of 4 pods that require a rack, create to Ready", measured: short(median(grove.times)), baseline: "plain Jobs: " + short(median(floor.times))})
		b.addShare("burst", "The time above plain Jobs", "%.1f s", grove, kueue, func(who *contender) float64 { return (median(who.times) - median(floor.times)).Seconds() })
		b.addCosts("burst", grove, kueue)
	}
	return nil
}

func installWithRacks(ctx context.Context, c *cluster) error {
	if err := c.install(ctx, unthrottled); err != nil {
		return err
	}
	_, err := c.grove(ctx, "topology", "create", "default", "--detect")
	return err
}

func (b *bench) submitBurst(ctx context.Context, c *cluster, who *contender) error {
	census, err := c.newCensus(ctx, jobsNamespace)
	if err != nil {
		return err
	}
	jobs := make([]*batchv1.Job, burstJobs/b.shrink)
	for i := range jobs {
		jobs[i] = newJob(jobsNamespace, fmt.Sprint("job-", i), burstPods, burstGPUs)
	}
	pods := len(jobs) * burstPods
	return b.submit(ctx, c, who, census, jobs, pods, ready(pods))
}
