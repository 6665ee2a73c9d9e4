package task

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// ExitFinal is a body's exit code when another attempt would fail in the same way.
const ExitFinal = 3

// maxReport is what the kubelet keeps of a termination message.
const maxReport = 4096

// Failure is why a body gave up. It comes back as the container's termination message.
type Failure struct {
	// Reason is one word in CamelCase, fit for a condition.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Final says that only a change of the inputs can help.
	Final bool `json:"final,omitempty"`
}

func (f *Failure) Error() string { return f.Message }

// Fail makes a failure that may pass by itself.
func Fail(reason, format string, args ...any) error {
	return &Failure{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Refuse makes a final failure.
func Refuse(reason, format string, args ...any) error {
	return &Failure{Reason: reason, Message: fmt.Sprintf(format, args...), Final: true}
}

// IsFinal reports whether an error is, or wraps, a final failure.
func IsFinal(err error) bool {
	var failure *Failure
	return errors.As(err, &failure) && failure.Final
}

// Report leaves an error where FailureOf will find it.
func (r Root) Report(cause error) error {
	report := Failure{Reason: "Failed", Message: kube.Shorten(cause.Error())}
	if failure := (*Failure)(nil); errors.As(cause, &failure) {
		report.Reason, report.Final = failure.Reason, failure.Final
	}
	for {
		data, err := json.Marshal(report)
		if err != nil {
			return err
		}
		if len(data) <= maxReport {
			return os.WriteFile(filepath.Join(string(r), failureFile), data, 0o600)
		}
		report.Message = strings.ToValidUTF8(report.Message[:len(report.Message)*3/4], "") + "..."
	}
}

// FailureOf says why a Job's pod has failed, or cannot start. It returns nil for a pod that is on its way, or has succeeded.
func FailureOf(pod *corev1.Pod) *Failure {
	for _, status := range kube.ContainerStatuses(pod) {
		if ended := status.State.Terminated; ended != nil && ended.ExitCode != 0 {
			var reported Failure
			if json.Unmarshal([]byte(ended.Message), &reported) == nil && reported.Reason != "" {
				return &reported
			}
			message := fmt.Sprintf("container %s of pod %s ended with code %d", status.Name, pod.Name, ended.ExitCode)
			if log := strings.TrimSpace(ended.Message); log != "" {
				message += ": " + log[strings.LastIndexByte(log, '\n')+1:]
			}
			return &Failure{Reason: cmp.Or(ended.Reason, "Failed"), Message: message}
		}
		if waiting := status.State.Waiting; waiting != nil && waiting.Message != "" {
			return &Failure{Reason: cmp.Or(waiting.Reason, "Waiting"), Message: fmt.Sprintf("container %s of pod %s cannot start: %s", status.Name, pod.Name, waiting.Message)}
		}
	}
	if pod.Status.Phase == corev1.PodFailed {
		return &Failure{Reason: cmp.Or(pod.Status.Reason, "Failed"), Message: fmt.Sprintf("pod %s has failed: %s", pod.Name, cmp.Or(pod.Status.Message, "no cause is recorded"))}
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return &Failure{Reason: c.Reason, Message: fmt.Sprintf("pod %s cannot be scheduled: %s", pod.Name, c.Message)}
		}
	}
	return nil
}
