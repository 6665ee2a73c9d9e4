package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/training/api"
)

// Outcome is what has become of a pod.
type Outcome int

// The outcomes.
const (
	NotEnded Outcome = iota
	// Completed and Crashed pods ended by themselves.
	Completed
	Crashed
	// Disrupted pods were stopped from outside, whatever their exit code.
	Disrupted
)

// maxFailureMessage is about what the kubelet keeps of a log.
const maxFailureMessage = 2048

// OutcomeOf tells a pod's own end from one that was forced on it. Programs exit with any code when they are
// told to stop, 0 included. In doubt, running a replica again does less harm than ending the job too soon.
func OutcomeOf(pod *corev1.Pod) Outcome {
	switch evicted := evictedAt(pod); {
	case kube.Deleting(pod):
		// Its deletion timestamp does not say which came first, since the kubelet's last word on a pod resets it.
		return Disrupted
	case !kube.PodFinished(pod):
		return NotEnded
	case !evicted.IsZero() && (endedAt(pod).IsZero() || !endedAt(pod).Before(evicted)):
		return Disrupted
	case pod.Status.Phase == corev1.PodSucceeded:
		return Completed
	case stoppedByNode(pod):
		return Disrupted
	default:
		return Crashed
	}
}

// evictedAt is when Kubernetes marked the pod as about to be stopped, or zero.
func evictedAt(pod *corev1.Pod) time.Time {
	if c := kube.PodCondition(pod, corev1.DisruptionTarget); c != nil && c.Status == corev1.ConditionTrue {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// disruptedAt is the earliest sign of a disruption, which its peers may have noticed long before the pod ended.
func disruptedAt(pod *corev1.Pod, now time.Time) time.Time {
	signs := []time.Time{evictedAt(pod), endedAt(pod)}
	if kube.Deleting(pod) {
		signs = append(signs, pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0))*time.Second))
	}
	earliest := now
	for _, sign := range signs {
		if !sign.IsZero() && sign.Before(earliest) {
			earliest = sign
		}
	}
	return earliest
}

// stoppedByNode knows the kubelet's reasons, for the cases in which it sets no condition.
func stoppedByNode(pod *corev1.Pod) bool {
	reason := pod.Status.Reason
	if reason == "Evicted" {
		// Exceeding its own storage limit is the pod's fault, and would recur on any node.
		return !strings.Contains(pod.Status.Message, "limit")
	}
	return strings.HasPrefix(reason, "OutOf") ||
		slices.Contains([]string{"NodeLost", "NodeShutdown", "Shutdown", "Terminated", "Preempting", "NodeAffinity", "UnexpectedAdmissionError", "TopologyAffinityError"}, reason)
}

func containerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// endedAt is when the last container exited, or zero if that is not known.
func endedAt(pod *corev1.Pod) (last time.Time) {
	for _, c := range containerStatuses(pod) {
		if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil && ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	return last
}

// mainExitCode returns nil if the main container has not exited.
func mainExitCode(pod *corev1.Pod, main string) *int32 {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == main && c.State.Terminated != nil {
			return &c.State.Terminated.ExitCode
		}
	}
	return nil
}

// FailureOf causedFailure the main container if that has failed, and else the first that has.
func FailureOf(pod *corev1.Pod, main string) *api.Failure {
	failure := &api.Failure{Pod: pod.Name, Reason: pod.Status.Reason, Message: pod.Status.Message}
	for _, c := range containerStatuses(pod) {
		ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		if ended != nil && ended.ExitCode != 0 && (failure.Container == "" || c.Name == main) {
			failure.Container, failure.ExitCode = c.Name, ended.ExitCode
			failure.Reason, failure.Message = cmp.Or(pod.Status.Reason, ended.Reason), cmp.Or(ended.Message, pod.Status.Message)
		}
	}
	failure.Message = strings.ToValidUTF8(failure.Message[max(len(failure.Message)-maxFailureMessage, 0):], "")
	return failure
}

// Describe puts a failure in a few words.
func Describe(f *api.Failure) string {
	if f == nil {
		return "a pod failed"
	}
	text := "pod " + f.Pod + " failed"
	if f.Container != "" {
		text = fmt.Sprintf("container %s of pod %s exited with code %d", f.Container, f.Pod, f.ExitCode)
	}
	if f.Reason != "" && f.Reason != "Error" {
		text += " (" + f.Reason + ")"
	}
	return text
}
