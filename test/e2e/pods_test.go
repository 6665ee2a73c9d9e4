//go:build e2e && unix

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

func (c *cluster) logs(ctx context.Context, pod *corev1.Pod, container string) (string, error) {
	text, err := c.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: container}).DoRaw(ctx)
	if err != nil {
		return "", fmt.Errorf("read the log of %s in %s: %w", container, pod.Name, err)
	}
	return string(text), nil
}

func isReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

func checkNoRestarts(t *testing.T, pod *corev1.Pod) {
	t.Helper()
	for _, status := range kube.ContainerStatuses(pod) {
		if status.RestartCount > 0 {
			t.Errorf("%s in %s was restarted, after %v", status.Name, pod.Name, status.LastTerminationState.Terminated)
		}
	}
}

// describe prints a namespace's warnings, and its pods' states and logs.
func (c *cluster) describe(ctx context.Context, t *testing.T, namespace string) {
	t.Helper()
	report := []string{"namespace " + namespace}
	if events, err := c.CoreV1().Events(namespace).List(ctx, metav1.ListOptions{FieldSelector: "type=Warning"}); err == nil {
		for i := range events.Items {
			if e := &events.Items[i]; !strings.HasPrefix(e.Message, "Readiness probe failed") {
				report = append(report, fmt.Sprintf("warning for %s: %s: %s", e.InvolvedObject.Name, e.Reason, e.Message))
			}
		}
	}
	pods, err := c.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		t.Logf("list the pods of %s: %v", namespace, err)
		return
	}
	for i := range pods.Items {
		pod := &pods.Items[i]
		report = append(report, fmt.Sprintf("pod %s: %s on node %q, ready %t, gates %v",
			pod.Name, pod.Status.Phase, pod.Spec.NodeName, isReady(pod), pod.Spec.SchedulingGates))
		for _, status := range kube.ContainerStatuses(pod) {
			report = append(report, c.describeContainer(ctx, pod, &status)...)
		}
	}
	t.Log(strings.Join(report, "\n"))
}

func (c *cluster) describeContainer(ctx context.Context, pod *corev1.Pod, status *corev1.ContainerStatus) []string {
	const logLines = 40
	state := "running"
	if waiting := status.State.Waiting; waiting != nil {
		state = "waiting: " + waiting.Reason + " " + waiting.Message
	} else if ended := status.State.Terminated; ended != nil {
		state = fmt.Sprintf("exited %d: %s", ended.ExitCode, ended.Reason)
	}
	report := []string{fmt.Sprintf("  %s, %d restarts, %s", status.Name, status.RestartCount, state)}
	if status.ContainerID == "" {
		return report
	}
	log, err := c.logs(ctx, pod, status.Name)
	if err != nil {
		log = err.Error()
	}
	lines := strings.Split(strings.TrimSpace(log), "\n")
	for _, line := range lines[max(0, len(lines)-logLines):] {
		report = append(report, "    "+line)
	}
	return report
}
