package plan

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func TestOutcomeOf(t *testing.T) {
	at := time.Unix(100, 0)
	evicted := func(since time.Duration) func(*corev1.Pod) {
		return func(pod *corev1.Pod) {
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(at.Add(since))}}
		}
	}
	because := func(reason, message string) func(*corev1.Pod) {
		return func(pod *corev1.Pod) { pod.Status.Reason, pod.Status.Message = reason, message }
	}
	for name, tc := range map[string]struct {
		code   int32
		change func(*corev1.Pod)
		want   Outcome
	}{
		"evicted after its success":  {0, evicted(time.Second), Completed},
		"evicted after its crash":    {1, evicted(time.Second), Crashed},
		"exited with 0 when told to": {0, evicted(-time.Second), Disrupted},
		"in the very same second":    {0, evicted(0), Disrupted},
		"deleted, as the kubelet leaves it": {0, func(pod *corev1.Pod) {
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(metav1.NewTime(at.Add(time.Second))), ptr.To[int64](0)
		}, Disrupted},
		"short of memory on a node":  {137, because("Evicted", "The node was low on resource: memory."), Disrupted},
		"over its own storage limit": {137, because("Evicted", "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."), Crashed},
		"turned away by the kubelet": {1, because("OutOfnvidia.com/gpu", ""), Disrupted},
		"for a reason yet to come":   {1, because("NewCheckFailed", ""), Disrupted},
		"while the kubelet has yet to say why": {0, func(pod *corev1.Pod) {
			pod.Spec.RestartPolicy, pod.Status.Phase = corev1.RestartPolicyNever, corev1.PodRunning
		}, NotEnded},
		"beside a sidecar that failed": {0, func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodFailed }, Completed},
		"with 0 at its own deadline":   {0, func(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, "DeadlineExceeded" }, Crashed},
		"over its own deadline":        {137, because("DeadlineExceeded", ""), Crashed},
	} {
		t.Run(name, func(t *testing.T) {
			pod := &corev1.Pod{Status: exited("main", tc.code, at)}
			if tc.change(pod); OutcomeOf(pod, "main") != tc.want {
				t.Errorf("got %d, want %d", OutcomeOf(pod, "main"), tc.want)
			}
		})
	}
}
