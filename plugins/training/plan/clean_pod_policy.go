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

// WindDown is how long the pods of a job that has succeeded may go on, to finish what they write.
const WindDown = 5 * time.Minute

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
	return !kube.PodFinished(pod) && (pod.Spec.NodeName == "" || (p.Status.Conditions.Is(api.Failed) && !p.causedFailure(pod)))
}

func (p *Plan) causedFailure(pod *corev1.Pod) bool {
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
