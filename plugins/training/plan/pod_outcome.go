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

const (
	// maxFailureMessage is about what the kubelet keeps of a log.
	maxFailureMessage = 2048
	// rejectionPrefix begins the message of a pod that a kubelet did not admit.
	rejectionPrefix = "Pod was rejected: "
)

// OutcomeOf tells a pod's own end from one that was forced on it. Programs exit with any code when they are
// told to stop, 0 included. In doubt, running a replica again does less harm than ending the job too soon.
func OutcomeOf(pod *corev1.Pod, main string) Outcome {
	switch evicted, ended, exit := evictedAt(pod), endedAt(pod, main), mainExit(pod, main); {
	case kube.Deleting(pod):
		// Its deletion timestamp does not say which came first, since the kubelet's last word on a pod resets it.
		return Disrupted
	case !Ended(pod, main):
		return NotEnded
	case !evicted.IsZero() && (ended.IsZero() || !ended.Before(evicted)):
		return Disrupted
	case pod.Status.Phase == corev1.PodSucceeded, exit != nil && exit.ExitCode == 0 && pod.Status.Reason == "":
		return Completed
	case stoppedByNode(pod):
		return Disrupted
	default:
		return Crashed
	}
}

// Ended reports whether the pod has, or its main container has for good while a sidecar runs on.
// Without such a sidecar the phase is about to follow, and with it the word on whether the kubelet evicted the pod.
func Ended(pod *corev1.Pod, main string) bool {
	exit := mainExit(pod, main)
	if exit == nil || kube.PodFinished(pod) {
		return kube.PodFinished(pod)
	}
	policy := pod.Spec.RestartPolicy
	final := policy == corev1.RestartPolicyNever || (policy == corev1.RestartPolicyOnFailure && exit.ExitCode == 0)
	ownRules := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name == main && c.RestartPolicy != nil })
	return final && !ownRules && slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.State.Terminated == nil })
}

func (p *Plan) main() string { return p.Job.Framework().Container }

func (p *Plan) outcomeOf(pod *corev1.Pod) Outcome { return OutcomeOf(pod, p.main()) }

func (p *Plan) ended(pod *corev1.Pod) bool { return Ended(pod, p.main()) }

// evictedAt is when Kubernetes marked the pod as about to be stopped, or zero.
func evictedAt(pod *corev1.Pod) time.Time { return kube.PodSince(pod, corev1.DisruptionTarget) }

// disruptedAt is the earliest sign of a disruption, which its peers may have noticed long before the pod ended.
// It is zero if there is none, as for a pod that was rejected.
func disruptedAt(pod *corev1.Pod, main string) (earliest time.Time) {
	signs := []time.Time{evictedAt(pod), endedAt(pod, main)}
	if kube.Deleting(pod) {
		signs = append(signs, pod.DeletionTimestamp.Add(-time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0))*time.Second))
	}
	for _, sign := range signs {
		if !sign.IsZero() && (earliest.IsZero() || sign.Before(earliest)) {
			earliest = sign
		}
	}
	return earliest
}

// stoppedByNode covers the cases in which the kubelet sets no condition. A pod that ends by itself has
// no reason of its own, and the kubelet's reasons grow with each release, so the exceptions are listed.
func stoppedByNode(pod *corev1.Pod) bool {
	switch pod.Status.Reason {
	case "", "DeadlineExceeded":
		return false
	case "Evicted":
		// Exceeding its own storage limit is the pod's fault, and would recur on any node.
		return !strings.Contains(pod.Status.Message, "limit")
	default:
		return !rejectedForItsSpec(pod)
	}
}

// rejectedForItsSpec reports whether the kubelet refused what the pod asks for, as that of any like node would.
// Its other reasons are about the node's present state, such as what is free or healthy.
func rejectedForItsSpec(pod *corev1.Pod) bool {
	switch pod.Status.Reason {
	case "SysctlForbidden", "AppArmor", "PodOSNotSupported", "PodOSSelectorNodeLabelDoesNotMatch", "PodFeatureUnsupported",
		"InitContainerRestartPolicyForbidden", "SupplementalGroupsPolicyNotSupported", "PodLevelResourcesNotSupported", "EmptyPodSharedPoolError":
		return true
	case "SMTAlignmentError":
		// The pod asks for a part of a core. The same reason is given when too few whole cores are free.
		return strings.Contains(pod.Status.Message, "not multiple")
	default:
		return false
	}
}

// endedAt is when the main container exited, or else the last of the others, or zero if that is not known.
func endedAt(pod *corev1.Pod, main string) (last time.Time) {
	if exit := mainExit(pod, main); exit != nil {
		return exit.FinishedAt.Time
	}
	for _, c := range kube.ContainerStatuses(pod) {
		if ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated); ended != nil && ended.FinishedAt.After(last) {
			last = ended.FinishedAt.Time
		}
	}
	return last
}

// mainExit returns nil if the main container has not exited.
func mainExit(pod *corev1.Pod, main string) *corev1.ContainerStateTerminated {
	for _, c := range pod.Status.ContainerStatuses {
		if c.Name == main {
			return c.State.Terminated
		}
	}
	return nil
}

// lastExit is the latest of a container or an init container, which may have been restarted since. It is nil if there was none.
func lastExit(pod *corev1.Pod, container string) *corev1.ContainerStateTerminated {
	for _, c := range kube.ContainerStatuses(pod) {
		if c.Name == container {
			return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		}
	}
	return nil
}

// FailureOf blames the main container if that has failed, and else the first that has.
func FailureOf(pod *corev1.Pod, main string) *api.Failure {
	failure := &api.Failure{Pod: pod.Name, Reason: pod.Status.Reason, Message: pod.Status.Message}
	for _, c := range kube.ContainerStatuses(pod) {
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
	if detail, rejected := strings.CutPrefix(f.Message, rejectionPrefix); rejected && f.Container == "" {
		return fmt.Sprintf("the kubelet rejected pod %s (%s)", f.Pod, &kube.Crash{Reason: f.Reason, Detail: detail})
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
