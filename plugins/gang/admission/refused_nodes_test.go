package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// reject has the kubelet fail a member, and its job replace it.
func (j *job) reject(node string) {
	successor := j.pods[0].DeepCopy()
	successor.UID += "-next"
	j.pods[0].Labels = map[string]string{podspec.LabelGang: j.Name}
	status := &j.bound(0, node, 0).pods[0].Status
	status.Phase, status.Reason, status.Message = corev1.PodFailed, "UnexpectedAdmissionError", "no healthy devices"
	j.world.pass(0)
	*j.pods[0] = *successor
	j.world.pass(time.Second)
}

func TestANodeThatRejectsAPodIsChosenLast(t *testing.T) {
	w := newWorld(8, 8)
	a := w.gang("a", 1, 1, 4)
	a.reject("n0")
	expect(t, "the kubelet rejected pod a-0: UnexpectedAdmissionError: no healthy devices", a.Status.RefusedNodes[0].Message)
	w.gang("b", 1, 1, 4)
	expect(t, outcomes{"a": "Released +0@n1", "b": "Released +0@n1"}, w.pass(0))

	a.reject("n1")
	expect(t, "Released +0@n0", w.pass(0)["a"])
	w.pass(AvoidFor)
	expect(t, 0, len(a.Status.RefusedNodes))
}

func TestARejectionIsLearntFromAPodThatIsGoneAlready(t *testing.T) {
	w := newWorld(8, 8)
	a := w.gang("a", 1, 1, 4)
	m, rejected := w.load(), a.pods[0].DeepCopy()
	rejected = Release{Pod: rejected, Node: "n0"}.Apply(w.Now)
	rejected.Name, rejected.Labels = "a-predecessor", map[string]string{podspec.LabelGang: "a"}
	bind(rejected, "n0", w.Now)
	rejected.Status.Phase, rejected.Status.Reason = corev1.PodFailed, "OutOfcpu"
	m.Delete(rejected)
	m.Set(a.pods[0])
	expect(t, outcomes{"a": "Released +0@n1"}, summarise(m.Plan(w.Now)))
}

func TestANodeThatTheSchedulerRefusesIsChosenLastForThatGang(t *testing.T) {
	w := newWorld(8, 8)
	a := w.gang("a", 1, 1, 4)
	successor := a.pods[0].DeepCopy()
	successor.UID = "successor"
	a.released(0, "n0", RefusedTimeout).refused(0)
	expect(t, outcomes{"a": "RolledBack -0"}, w.pass(0))
	*a.pods[0] = *successor
	w.pass(0)
	w.gang("b", 1, 1, 8)
	expect(t, outcomes{"a": "Released +0@n1", "b": "Released +0@n0"}, w.pass(firstBackoff))
}

func TestANodeThatIsNotReadyIsChosenLastEvenIfTolerated(t *testing.T) {
	w := newWorld(8, 8)
	w.Nodes[0].Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady, Effect: corev1.TaintEffectNoSchedule}}
	w.gang("a", 1, 1, 8).each(func(pod *corev1.Pod) {
		pod.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	expect(t, outcomes{"a": "Released +0@n1"}, w.pass(0))
}

func TestAPodsOwnFaultIsNotHeldAgainstItsNodeByOtherGangs(t *testing.T) {
	w := newWorld(8, 8)
	pod := w.gang("a", 1, 1, 0).bound(0, "n0", 0).pods[0]
	pod.Labels, pod.Status.Phase, pod.Status.Reason = map[string]string{podspec.LabelGang: "a"}, corev1.PodFailed, "SysctlForbidden"
	w.gang("b", 1, 1, 8)
	expect(t, passes, w.pass(0)["b"])
	expect(t, "n0", w.Gangs[0].Status.RefusedNodes[0].Name)
}

func TestAPackedJobLeavesARackWhoseNodeRejectsItsPod(t *testing.T) {
	for racks, want := range map[string]string{"xxyy": "Requeued -1", "xxyz": passes} {
		w := newWorld(8, 8, 8, 8)
		w.racks(racks)
		a := w.gang("a", 2, 2, 8).finite().described().packed().wasWhole().bound(1, "n1", time.Hour)
		a.Status.RefusedNodes = []api.RefusedNode{{Name: "n0", Reason: api.RefusedByKubelet, AllGangs: true, Time: kube.Stamp(w.Now)}}
		expect(t, outcomes{"a": want}, w.pass(0))
	}
}

func TestAJobThatMovesKeepsItsNewRackWhileItsOldPodsTerminate(t *testing.T) {
	w := newWorld(8, 8, 8, 8)
	w.racks("xxyy")
	a := w.gang("a", 2, 2, 8).finite().described().packed().wasWhole().bound(1, "n1", time.Hour)
	a.Status.RefusedNodes = []api.RefusedNode{{Name: "n0", Reason: api.RefusedByKubelet, AllGangs: true, Time: kube.Stamp(w.Now)}}
	w.gang("b", 2, 2, 8).packed()
	expect(t, outcomes{"a": "Requeued -1", "b": keptBack}, w.pass(0))
	w.terminate(a.pods[1])
	expect(t, outcomes{"a": "PodsMissing", "b": keptBack}, w.pass(time.Second))
}
