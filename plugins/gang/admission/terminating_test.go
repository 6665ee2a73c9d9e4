package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestAHostnameNeverResolvesToTwoPods(t *testing.T) {
	named := func(pod *corev1.Pod) { pod.Spec.Hostname, pod.Spec.Subdomain = "leader", "job" }
	leavingFor := func(grace time.Duration) func(*world) {
		return func(w *world) {
			successor := w.gang("a", 1, 1, 1).each(named)
			old := w.nonGang("n0", 1, corev1.RestartPolicyAlways)
			named(old)
			old.Namespace, old.DeletionTimestamp = successor.Namespace, &metav1.Time{Time: w.Now.Add(grace)}
		}
	}
	checkScenes(t, map[string]scene{
		"the successor waits while the old pod shuts down": {[]int{8}, leavingFor(time.Second), outcomes{"a": "WaitingForTurn"}},
		"but not for one on a node that may be dead":       {[]int{8}, leavingFor(0), outcomes{"a": "Released +0@n0"}},
	})
}

func TestAPodOnAnUnreachableNodeIsDeletedByForce(t *testing.T) {
	w := newWorld(8, 8)
	a := w.gang("a", 1, 1, 8).bound(0, "n0", time.Hour).wasWhole()
	const day = 24 * time.Hour
	a.pods[0].Labels = map[string]string{podspec.LabelGang: "a"}
	a.pods[0].DeletionTimestamp, a.pods[0].DeletionGracePeriodSeconds = ptr.To(kube.Stamp(w.Now.Add(day))), ptr.To(int64(day.Seconds()))
	a.Spec.PodGroups[0].PodReferences[0].Name = "a-successor"
	expect(t, outcomes{"a": "PodsMissing"}, w.pass(MaxGracePeriod+BindTimeout)) // Its kubelet may yet answer.

	w.Nodes[0].Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeUnreachable, Effect: corev1.TaintEffectNoExecute}}
	expect(t, outcomes{"a": "PodsMissing --0"}, w.pass(0))
	expect(t, api.RefusedUnreachable, a.Status.RefusedNodes[0].Reason)

	// A finalizer keeps it.
	a.pods[0].DeletionGracePeriodSeconds = ptr.To[int64](0)
	expect(t, outcomes{"a": "PodsMissing"}, w.pass(0))
}
