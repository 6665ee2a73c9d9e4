package plan

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

const (
	// promptRetries is how many incidents of a job are mended without a pause. After
	// that a pod lives for at least a time that doubles from 2 s to longestPause.
	promptRetries = 3
	longestPause  = time.Minute
	// WindDown is how long the pods of a job that has succeeded may go on, to finish what they write.
	WindDown = 5 * time.Minute
)

// Doomed lists the pods to delete now.
func (p *Plan) Doomed() []*corev1.Pod {
	doomed := maps.Clone(p.Observed.Pods)
	switch {
	case p.Status.Finished():
		maps.DeleteFunc(doomed, func(_ string, pod *corev1.Pod) bool { return !p.cleans(pod) })
	case !p.Job.Policy().Suspend:
		for _, role := range p.Roles {
			for _, slot := range role.Slots {
				if p.keeps(slot) {
					delete(doomed, slot.Name)
				}
			}
		}
	}
	maps.DeleteFunc(doomed, func(_ string, pod *corev1.Pod) bool { return kube.Deleting(pod) || kube.Paused(pod) })
	return slices.SortedFunc(maps.Values(doomed), kube.ComparePods)
}

func (p *Plan) keeps(slot *Slot) bool {
	switch {
	case slot.Pod == nil || slot.State == Live:
		return true
	case slot.Finished():
		// A pod that runs here was made before its predecessor's end was known.
		return kube.PodFinished(slot.Pod)
	}
	due := p.ReplacedAt(slot)
	p.recheckAt(due)
	return p.now.Before(due)
}

// ReplacedAt is when a pod that must go is deleted. One that failed soon after its start stays
// for a while, so that a job which always fails does not keep the API server busy.
func (p *Plan) ReplacedAt(slot *Slot) time.Time {
	beyond := p.Status.Failures + p.Status.Disruptions - promptRetries
	if beyond <= 0 || !kube.PodFinished(slot.Pod) || p.awaitsRestart(slot) {
		return time.Time{}
	}
	return slot.Pod.CreationTimestamp.Add(min(time.Second<<min(beyond, 10), longestPause))
}

// cleans reports whether a finished job deletes the pod.
func (p *Plan) cleans(pod *corev1.Pod) bool {
	switch p.Job.Policy().CleanPodPolicy {
	case api.CleanAll:
		return true
	case api.CleanRunning:
		return !kube.PodFinished(pod)
	case api.CleanNone:
		return false
	}
	return !kube.PodFinished(pod) && (pod.Spec.NodeName == "" || (p.Status.Conditions.Is(api.Failed) && !p.blames(pod)))
}

func (p *Plan) blames(pod *corev1.Pod) bool {
	return p.Status.LastFailure != nil && p.Status.LastFailure.Pod == pod.Name
}

// Stop is a pod that is given a deadline. The kubelet then ends it, whether or not
// a reconciler runs, and unlike a deleted pod it keeps its logs.
type Stop struct {
	Pod *corev1.Pod
	// Seconds count from the pod's start.
	Seconds int64
}

// Stops lists the pods that a finished job without a cleanPodPolicy keeps, and that would otherwise hold their nodes.
func (p *Plan) Stops() []Stop {
	if !p.Status.Finished() || p.Job.Policy().CleanPodPolicy != "" || p.Status.CompletionTime == nil {
		return nil
	}
	end := p.Status.CompletionTime.Time
	if p.Status.Conditions.Is(api.Succeeded) {
		end = end.Add(WindDown)
	}
	var stops []Stop
	for _, pod := range slices.SortedFunc(maps.Values(p.Observed.Pods), kube.ComparePods) {
		if kube.PodFinished(pod) || kube.Deleting(pod) || kube.Paused(pod) || p.cleans(pod) {
			continue
		}
		seconds := max(int64(end.Sub(ptr.Deref(pod.Status.StartTime, pod.CreationTimestamp).Time)/time.Second), 1)
		if own := pod.Spec.ActiveDeadlineSeconds; own == nil || *own > seconds {
			stops = append(stops, Stop{pod, seconds})
		}
	}
	return stops
}

// ExpiresAt is when the job itself is deleted, or zero.
func (p *Plan) ExpiresAt() time.Time {
	policy := p.Job.Policy()
	if !p.Status.Finished() || policy.TTLSecondsAfterFinished == nil || policy.Suspend {
		return time.Time{}
	}
	ended := p.Status.CompletionTime
	// Kubeflow leaves it out for some failures.
	for _, c := range p.Status.Conditions {
		if ended == nil && (c.Type == api.Failed || c.Type == api.Succeeded) {
			ended = c.LastTransitionTime
		}
	}
	return ptr.Deref(ended, p.Job.GetCreationTimestamp()).Add(time.Duration(*policy.TTLSecondsAfterFinished) * time.Second)
}
