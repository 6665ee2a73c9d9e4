package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

const (
	lastLines = 20
	lastBytes = 64 << 10
	// lastLinesWithin gives up on a node that does not answer, which may be why the pod failed.
	lastLinesWithin = 5 * time.Second
)

// failure prints the last words of the pod that failed a job, and returns the error that sums it up.
func (a *app) failure(ctx context.Context, c *cluster, j *view.Job) error {
	if culprit := j.Run.Culprit; culprit != nil && culprit.Container != "" {
		text, err := lastLog(ctx, c, j.Namespace, culprit)
		if err != nil || strings.TrimSpace(text) == "" {
			text = culprit.Message
		}
		lines := strings.Split(strings.TrimRight(strings.ReplaceAll(text, "\r\n", "\n"), "\n"), "\n")
		switch {
		case text != "":
			a.note("The last lines of pod %s, container %s:", culprit.Pod, culprit.Container)
			for _, line := range lines[max(len(lines)-lastLines, 0):] {
				a.note("  %s", line)
			}
		case err != nil:
			a.warn(fmt.Sprintf("cannot read the log of pod %s: %v", culprit.Pod, err))
		}
	}
	cause := "see kubectl grove job why " + j.Name + " -n " + j.Namespace
	if len(j.Findings) > 0 {
		cause = j.Findings[0].Detail
	}
	return fmt.Errorf("%s/%s has failed: %s", j.Namespace, j.Name, cause)
}

func lastLog(ctx context.Context, c *cluster, namespace string, culprit *view.Culprit) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, lastLinesWithin)
	defer cancel()
	core, err := corev1client.NewForConfig(c.config)
	if err != nil {
		return "", err
	}
	pod, err := core.Pods(namespace).Get(ctx, culprit.Pod, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	options := &corev1.PodLogOptions{Container: culprit.Container, TailLines: ptr.To[int64](lastLines), LimitBytes: ptr.To[int64](lastBytes)}
	for _, status := range kube.ContainerStatuses(pod) {
		if status.Name == culprit.Container {
			// The kubelet may have started it again since.
			options.Previous = status.RestartCount > 0 && status.State.Terminated == nil
		}
	}
	text, err := core.Pods(namespace).GetLogs(culprit.Pod, options).DoRaw(ctx)
	return string(text), err
}
