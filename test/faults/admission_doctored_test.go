//go:build unix

package faults

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
)

func (f *forgery) nodes(names ...string) {
	for _, name := range names {
		f.put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{labelRack: name}}})
	}
}

// job stores a training job and its gang, whose pods are called NAME0, NAME1 and so on.
func (f *forgery) job(name string, size int, reason gangapi.Reason) *gangapi.PodGang {
	var pods []string
	for i := range size {
		pods = append(pods, fmt.Sprint(name, i))
	}
	gang, job := waitingGang(name, reason, pods...), jobOf(trainingapi.Waiting, 0, "")
	job.ObjectMeta, job.Status.Conditions[0].Reason = metaOf(name), string(reason)
	job.Spec.TFReplicaSpecs = map[trainingapi.ReplicaType]trainingapi.ReplicaSpec{trainingapi.Worker: {Template: template("main", gpusPerSlot)}}
	gang.OwnerReferences, gang.CreationTimestamp = []metav1.OwnerReference{{UID: job.UID, Controller: ptr.To(true)}}, metav1.NewTime(f.at)
	f.put(job, gang)
	return gang
}

// start releases and binds pod i of a gang on node i, and then changes it.
func (f *forgery) start(gang string, nodes []string, changes ...func(*corev1.Pod)) {
	for i, node := range nodes {
		name := fmt.Sprint(gang, i)
		member := func(pod *corev1.Pod) { pod.Labels[podspec.LabelGang] = gang }
		f.put(podOf(name, "", "", member), podOf(name, node, node, member), podOf(name, node, node, append(changes, member)...))
	}
}

func (f *forgery) update(gang *gangapi.PodGang, change func(*gangapi.PodGangStatus)) *gangapi.PodGang {
	gang = gang.DeepCopy()
	change(&gang.Status)
	f.put(gang)
	return gang
}

func rejectedPod(pod *corev1.Pod) { pod.Status.Phase, pod.Status.Reason = corev1.PodFailed, rejection }
func evictedPod(pod *corev1.Pod) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: "EvictionByEvictionAPI"}}
}

func TestRulesOfAdmissionOverDoctoredHistories(t *testing.T) {
	const (
		late        = bound + time.Second
		forCapacity = gangapi.ReasonWaitingForCapacity
	)
	n, nn := []string{"n"}, []string{"n", "n"}
	// stalled has a job lose one of three pods with its node, while another waits for so many.
	stalled := func(f *forgery, waiting int) {
		f.nodes("n")
		gang := f.job("a", 3, forCapacity)
		f.start("a", []string{"n", "n", "gone"})
		f.update(gang, func(s *gangapi.PodGangStatus) { s.WholeSince = &metav1.Time{} })
		f.remove(podOf("a2", "", ""))
		f.job("b", waiting, forCapacity)
	}
	release := func(f *forgery, node string, change func(*corev1.Pod)) {
		f.nodes(node)
		f.put(podOf("a", "", ""), podOf("a", node, "", change))
	}
	device := func(pod *corev1.Pod) { withDevice(newModel)(&pod.Spec) }
	volume := func(pod *corev1.Pod) { withVolume(driver)(&pod.Spec) }
	rejections := func(f *forgery, times int, nodes ...string) *gangapi.PodGang {
		f.nodes(nodes...)
		gang := f.job("a", 1, "")
		for range times {
			f.start("a", n, rejectedPod)
			f.remove(podOf("a0", "", ""))
		}
		return gang
	}
	runs := func(s *gangapi.PodGangStatus) { s.Phase = gangapi.PhaseRunning }
	victim := func(f *forgery, priority int32, record *metav1.Time) {
		f.put(podOf("urgent", "", "", func(pod *corev1.Pod) { pod.Spec.Priority = &priority }))
		f.update(f.job("a", 1, ""), func(s *gangapi.PodGangStatus) { s.PreemptedAt = record })
		f.start("a", n, evictedPod)
	}
	// passed has a gang of one pod come after so long and start, while an older one waits behind a third.
	passed := func(f *forgery, size int, after time.Duration) (younger *gangapi.PodGang) {
		f.nodes("n")
		busy := f.job("busy", 2, "")
		f.start("busy", nn)
		f.job("old", size, forCapacity)
		f.wait(after)
		younger = f.job("new", 1, "")
		f.remove(podOf("busy0", "", ""))
		f.remove(busy)
		f.start("new", n)
		return younger
	}
	tests := map[string]struct {
		forge func(*forgery)
		want  string
	}{
		"a release into the room of a victim that is still there": {func(f *forgery) {
			f.put(gangOf("a", "b", "c"), podOf("a", "n", "n", evictedPod, terminating), podOf("b", "n", "n"), podOf("c", "", ""), podOf("c", "n", ""))
		}, "is promised to [a b c]"},

		"survivors within their minute":       {func(f *forgery) { stalled(f, 2); f.wait(late) }, ""},
		"survivors in another job's way":      {func(f *forgery) { stalled(f, 2); f.wait(admission.RequeueAfter + late) }, "with which b would run"},
		"survivors whose nodes would not do":  {func(f *forgery) { stalled(f, 3); f.wait(admission.RequeueAfter + late) }, ""},
		"a wait on an idle cluster":           {func(f *forgery) { f.nodes("n"); f.job("a", 2, forCapacity); f.wait(late) }, "lacks 2 slots and 2 are free"},
		"a wait for a turn":                   {func(f *forgery) { f.nodes("n"); f.job("a", 2, gangapi.ReasonWaitingForTurn); f.wait(late) }, "2 are free"},
		"a wait for slots that are taken":     {func(f *forgery) { f.nodes("n"); f.put(podOf("x", "n", "n")); f.job("a", 2, forCapacity); f.wait(late) }, ""},
		"a wait behind a gang that is larger": {func(f *forgery) { f.nodes("n"); f.job("a", 3, forCapacity); f.job("b", 1, forCapacity); f.wait(late) }, ""},

		"a release without a pin":   {func(f *forgery) { release(f, "n", func(pod *corev1.Pod) { pod.Spec.Affinity = nil }) }, "without a pin"},
		"a pin to the wrong device": {func(f *forgery) { release(f, rackWithOldDevices, device) }, "cannot serve its claim"},
		"a pin to the right device": {func(f *forgery) { release(f, rackWithoutVolumes, device) }, ""},
		"a pin away from a volume":  {func(f *forgery) { release(f, rackWithoutVolumes, volume) }, "cannot serve its claim"},

		"a return to a rejecting node": {func(f *forgery) { rejections(f, 5, "n", "m") }, "keeps returning to n"},
		"a return to the only node":    {func(f *forgery) { rejections(f, 5, "n") }, ""},
		"a rejection that is not told": {func(f *forgery) { f.update(rejections(f, 1, "n", "m"), runs) }, "does not name n"},
		"a rejection that is told": {func(f *forgery) {
			f.update(f.update(rejections(f, 1, "n", "m"), func(s *gangapi.PodGangStatus) { s.RefusedNodes = []gangapi.RefusedNode{{Name: "n"}} }), runs)
		}, ""},
		"a rejection that counts as a failure": {func(f *forgery) {
			f.put(podOf("a", "", ""), podOf("a", "", "", rejectedPod), jobOf(trainingapi.Running, 1, ""))
		}, "counts 1 failures"},

		"a victim of a higher priority":   {func(f *forgery) { f.nodes("n"); victim(f, 1, &metav1.Time{}) }, ""},
		"a victim of the same priority":   {func(f *forgery) { f.nodes("n"); victim(f, 0, &metav1.Time{}) }, "no pod has a higher priority"},
		"an eviction that is not on file": {func(f *forgery) { f.nodes("n"); victim(f, 1, nil) }, "before its gang recorded"},
		"a drain": {func(f *forgery) {
			f.put(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n"}, Spec: corev1.NodeSpec{Unschedulable: true}})
			victim(f, 0, nil)
		}, ""},

		"a gang that passes its like":      {func(f *forgery) { f.remove(passed(f, 1, time.Second)) }, "new has passed old"},
		"a gang that is written first":     {func(f *forgery) { gang := passed(f, 1, time.Second); f.start("old", []string{"m"}); f.remove(gang) }, ""},
		"a gang that passes a larger":      {func(f *forgery) { f.remove(passed(f, 2, bound)) }, ""},
		"a larger gang that starves":       {func(f *forgery) { passed(f, 2, late) }, "gang old starves"},
		"a larger gang that nothing helps": {func(f *forgery) { passed(f, 3, late) }, ""},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			f := &forgery{newHistory(invariants()...), time.Unix(1e9, 0)}
			f.setCalm(f.at)
			tc.forge(f)
			expectError(t, f.err(), tc.want)
		})
	}
}
