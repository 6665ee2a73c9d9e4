//go:build unix

package faults

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

// playScenes sets up, on an empty cluster and without faults, the waits that take a minute to end.
func (r *run) playScenes() {
	// Only an agent is always there when a minute is up.
	r.await("the agent takes over", func(objects) error {
		if !r.reconciler.kill(agent, false) {
			return errors.New("no process is running")
		}
		return nil
	})
	r.relaxQuota()
	for _, scene := range []func(){r.deadlock, r.starve} {
		scene()
		r.moveOut()
	}
}

// workingJob is a briefJob whose pods work for so long.
func (r *run) workingJob(pods int, work time.Duration) *trainingapi.PyTorchJob {
	job := r.briefJob(pods)
	for _, spec := range job.Spec.PyTorchReplicaSpecs {
		spec.Template.Annotations[annotationWork] = work.String()
	}
	return job
}

// running waits until one of the jobs has all its pods on nodes that are not cordoned, and returns those pods.
func (r *run) running(jobs ...string) (pods []*corev1.Pod) {
	r.await(fmt.Sprint("one of ", jobs, " runs"), func(now objects) error {
		drained := func(pod *corev1.Pod) bool { return named[*corev1.Node](now, pod.Spec.NodeName).Spec.Unschedulable }
		for _, job := range jobs {
			if gang := named[*gangapi.PodGang](now, job); gang != nil && now.whole(gang) {
				if pods = now.members(gang.Spec.PodGroups...); !slices.ContainsFunc(pods, drained) {
					return nil
				}
			}
		}
		return errors.New("none is whole")
	})
	return pods
}

// deadlock has two jobs fill the cluster, and drains a node of each.
func (r *run) deadlock() {
	var jobs, nodes []string
	for range 2 {
		job := r.workingJob(slots/2, time.Hour)
		r.submit(job)
		jobs, nodes = append(jobs, job.Name), append(nodes, r.running(job.Name)[0].Spec.NodeName)
	}
	for _, node := range nodes {
		must(r.T, r.drain(node))
	}
	r.await("both jobs have lost pods", func(now objects) error {
		if slices.ContainsFunc(jobs, func(job string) bool { return now.whole(named[*gangapi.PodGang](now, job)) }) {
			return errors.New("one is whole")
		}
		return nil
	})
	r.running(jobs...)
	r.repair()
}

// starve has a job for all the nodes wait behind a stream of smaller ones, of which one always runs and another often waits.
func (r *run) starve() {
	const size, work, every = slots/2 - 2, 4 * time.Second, 2 * time.Second
	first := r.workingJob(size, 2*work)
	r.submit(first)
	r.running(first.Name)
	large, last := r.briefJob(slots), time.Time{}
	r.submit(large)
	r.await(large.Name+" has run", func(now objects) error {
		if job := named[*trainingapi.PyTorchJob](now, large.Name); job != nil && verdictOf(job) != "" {
			return nil
		}
		if time.Since(last) > every {
			r.submit(r.workingJob(size, work))
			last = time.Now()
		}
		return errors.New("it has not")
	})
}
