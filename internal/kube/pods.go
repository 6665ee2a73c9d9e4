package kube

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fvbommel/sortorder"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// PodCondition finds a condition, or returns nil.
func PodCondition(pod *corev1.Pod, kind corev1.PodConditionType) *corev1.PodCondition {
	for i := range pod.Status.Conditions {
		if pod.Status.Conditions[i].Type == kind {
			return &pod.Status.Conditions[i]
		}
	}
	return nil
}

// PodReady reports whether the pod serves. One that is being deleted does not.
func PodReady(pod *corev1.Pod) bool {
	ready := PodCondition(pod, corev1.PodReady)
	return ready != nil && ready.Status == corev1.ConditionTrue && !Deleting(pod)
}

// PodFinished reports whether the pod has ended for good, and so uses no resources.
func PodFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

// PodTimes returns when the first of the pods started, and when their last container exited. Each is zero if none has.
func PodTimes(pods []*corev1.Pod) (start, lastExit time.Time) {
	for _, pod := range pods {
		if pod.Status.StartTime == nil {
			continue
		}
		if start.IsZero() || pod.Status.StartTime.Time.Before(start) {
			start = pod.Status.StartTime.Time
		}
		for _, status := range pod.Status.ContainerStatuses {
			if exit := status.State.Terminated; exit != nil && exit.FinishedAt.After(lastExit) {
				lastExit = exit.FinishedAt.Time
			}
		}
	}
	return start, lastExit
}

// PodCompleted reports whether the pod was allowed to succeed, and did. One that is meant to run for ever may exit with 0 too.
func PodCompleted(pod *corev1.Pod) bool {
	policy := pod.Spec.RestartPolicy
	return pod.Status.Phase == corev1.PodSucceeded && (policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure)
}

// PodUnschedulable returns the scheduler's refusal of a pod that has no node, or nil.
func PodUnschedulable(pod *corev1.Pod) *corev1.PodCondition {
	scheduled := PodCondition(pod, corev1.PodScheduled)
	if pod.Spec.NodeName != "" || scheduled == nil || scheduled.Reason != corev1.PodReasonUnschedulable {
		return nil
	}
	return scheduled
}

// ComparePods orders pods by hostname, with worker-2 before worker-10.
func ComparePods(a, b *corev1.Pod) int {
	if order := CompareNames(a.Spec.Hostname, b.Spec.Hostname); order != 0 {
		return order
	}
	return CompareNames(a.Name, b.Name)
}

// CompareNames orders names alphabetically, but with sweep-2 before sweep-10.
func CompareNames(a, b string) int { return sortorder.NaturalCompare(a, b) }

// Crash is why a pod that has a node does not come up.
type Crash struct {
	// Container is empty when the pod as a whole has ended.
	Container string
	// Node is set when its kubelet rejected or stopped the pod.
	Node string
	// Reason is the kubelet's word, such as CrashLoopBackOff.
	Reason string
	// Detail adds the exit code or the kubelet's message.
	Detail string
	// Ran tells a container that has logs from one that never started.
	Ran bool
}

// CannotStart reports whether a container has never run, as when its image cannot be pulled or a Secret is missing.
// One that is backing off has run, even if its status no longer says how that ended.
func (c *Crash) CannotStart() bool {
	return c.Container != "" && !c.Ran && c.Reason != "CrashLoopBackOff"
}

func (c *Crash) String() string {
	text := c.Reason
	if c.Container != "" {
		text = fmt.Sprintf("container %s: %s", c.Container, text)
	}
	if c.Node != "" {
		text += " on node " + c.Node
	}
	if c.Detail != "" {
		text += " (" + c.Detail + ")"
	}
	return text
}

// PodCrash returns nil for a pod that is ready, has completed, or is merely still starting.
func PodCrash(pod *corev1.Pod) *Crash {
	if PodReady(pod) || Deleting(pod) || PodCompleted(pod) {
		return nil
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return &Crash{Node: pod.Spec.NodeName, Reason: pod.Status.Reason, Detail: pod.Status.Message}
	}
	for _, container := range ContainerStatuses(pod) {
		if crash := containerCrash(&container); crash != nil {
			return crash
		}
	}
	if PodFinished(pod) {
		return &Crash{Reason: string(pod.Status.Phase), Detail: "the pod has ended and will not be restarted", Ran: true}
	}
	return nil
}

func containerCrash(c *corev1.ContainerStatus) *Crash {
	last := c.LastTerminationState.Terminated
	switch state := c.State; {
	case state.Terminated != nil && state.Terminated.ExitCode != 0:
		return &Crash{Container: c.Name, Reason: cmp.Or(state.Terminated.Reason, "Error"), Detail: fmt.Sprintf("exit code %d", state.Terminated.ExitCode), Ran: true}
	case state.Waiting != nil && last != nil:
		return &Crash{Container: c.Name, Reason: state.Waiting.Reason, Detail: lastExit(last), Ran: true}
	case state.Waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, state.Waiting.Reason):
		return &Crash{Container: c.Name, Reason: state.Waiting.Reason, Detail: state.Waiting.Message}
	case state.Running != nil && !c.Ready && last != nil && last.ExitCode != 0:
		return &Crash{Container: c.Name, Reason: "Restarted", Detail: lastExit(last), Ran: true}
	default:
		return nil
	}
}

func lastExit(last *corev1.ContainerStateTerminated) string {
	return fmt.Sprintf("last run: %s, exit code %d", cmp.Or(last.Reason, "ended"), last.ExitCode)
}

// TiedToNode picks the pods that even an empty cluster has. A Node owns its static pods.
func TiedToNode(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && (owner.Kind == "DaemonSet" || owner.Kind == "Node")
}

// PodSince is when a pod's condition became true, or zero if it is not.
func PodSince(pod *corev1.Pod, kind corev1.PodConditionType) time.Time {
	if c := PodCondition(pod, kind); c != nil && c.Status == corev1.ConditionTrue {
		return c.LastTransitionTime.Time
	}
	return time.Time{}
}

// BoundAt is when a pod got its node, or zero.
func BoundAt(pod *corev1.Pod) time.Time { return PodSince(pod, corev1.PodScheduled) }

// ContainerStatuses returns those of a pod's init containers, and then of its containers.
func ContainerStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses)
}

// Hostname is a pod's name, unless its spec gives another.
func Hostname(pod *corev1.Pod) string { return cmp.Or(pod.Spec.Hostname, pod.Name) }
