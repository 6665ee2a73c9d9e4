//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

const backlogJobs, backlogRacks = 100, 2

// backlogJob runs each of its pods for a time, from when that is Ready.
type backlogJob struct {
	name    string
	gpus    int
	runTime time.Duration
}

// newBacklog draws sizes from 1 to 64 GPUs, each power of two as often, and times from 2 to 6 s.
// Each round has its own, since the draw alone moves the result by several points.
func (b *bench) newBacklog(round int) []backlogJob {
	random, jobs := rand.New(rand.NewPCG(b.month.Seed, uint64(round))), make([]backlogJob, backlogJobs/b.shrink)
	for i := range jobs {
		jobs[i] = backlogJob{fmt.Sprint("job-", i), 1 << random.IntN(7), 2*time.Second + time.Duration(random.Int64N(int64(4*time.Second)))}
	}
	return jobs
}

func (b *bench) backlog(ctx context.Context) error {
	grove, kueue := groveWithQueue(), b.kueueContender()
	// A round takes a minute whoever runs it, and one baseline is enough.
	baseline := cmp.Or(kueue, plainJobs())
	if err := b.compete(ctx, backlogRacks, rackSize, b.submitBacklog, grove, baseline); err != nil {
		return err
	}
	uses := map[*contender]float64{}
	for _, who := range []*contender{grove, baseline} {
		byRound := make([]float64, len(who.times))
		for round, took := range who.times {
			for _, job := range b.newBacklog(round) {
				byRound[round] += float64(job.gpus) * job.runTime.Seconds() / (backlogRacks * rackSize * gpusPerNode * took.Seconds())
			}
		}
		b.note("%s, GPU use by round: %.3f", who.name, byRound)
		uses[who] = median(byRound)
	}
	b.add(figure{
		"backlog", "GPU use while 100 Jobs in a queue take turns on 16 nodes", fmt.Sprintf("%.3f", uses[grove]),
		fmt.Sprintf("%s: %.3f", baseline.name, uses[baseline]), "0.90", uses[grove] >= 0.9,
	})
	b.addShare("backlog", "Idle GPU time for each second of work", "%.3f s", grove, kueue, func(who *contender) float64 { return 1/uses[who] - 1 })
	b.addCosts("backlog", grove, kueue)
	return nil
}

func (b *bench) submitBacklog(ctx context.Context, c *cluster, who *contender) error {
	watching, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var jobs []*batchv1.Job
	pods, runTimes, started := 0, map[string]time.Duration{}, sets.New[types.UID]()
	for _, j := range b.newBacklog(len(who.times)) {
		size := max(j.gpus/gpusPerNode, 1)
		jobs = append(jobs, newJob(jobsNamespace, j.name, int32(size), int64(j.gpus/size)))
		pods, runTimes[j.name] = pods+size, j.runTime
	}
	census, err := c.newCensus(watching, jobsNamespace, func(pod *corev1.Pod) {
		if !kube.PodReady(pod) || started.Has(pod.UID) {
			return
		}
		started.Insert(pod.UID)
		time.AfterFunc(runTimes[pod.Labels[batchv1.JobNameLabel]], func() {
			succeeded := client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`))
			if err := c.Status().Patch(watching, pod.DeepCopy(), succeeded); err != nil {
				fail(err)
			}
		})
	})
	if err != nil {
		return err
	}
	return b.submit(watching, c, who, census, jobs, pods, func(t tally) bool { return t.succeeded == pods })
}
