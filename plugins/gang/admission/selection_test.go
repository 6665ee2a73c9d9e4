package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const labelRank = "rank"

// selected has each group find its pods by labels, which also rank them. The references stay, for the tests' own use.
func (j *job) selected() *job {
	rest := j.pods
	for i := range j.Spec.PodGroups {
		group := &j.Spec.PodGroups[i]
		group.Rank = api.RankBy(labelRank)
		group.Selection = &api.PodSelection{MatchLabels: map[string]string{"job": j.Name, "role": group.Name}, Replicas: int32(len(group.PodReferences))}
		for rank, pod := range rest[:len(group.PodReferences)] {
			pod.Labels = kube.Merge(pod.Labels, group.Selection.MatchLabels, group.Rank.LabelsOf(rank))
		}
		rest = rest[len(group.PodReferences):]
	}
	return j
}

// leaderFirst adds a gang of a leader and two workers of 8 GPUs each. The workers are created once the leader has started.
func (w *world) leaderFirst() *job {
	j := w.gang("s", 1, 1, 8).role(2, 2, 8).described().selected().without(1, 2)
	j.Spec.PodGroups[1].Selection.DeferredReplicas = 2
	return j
}

func (j *job) createdOnAdmission() *job {
	j.Spec.CreatedOnAdmission = true
	return j
}

func (j *job) bare() *job {
	j.Spec.NeverRecreated = true
	return j
}

func TestSelectedMembers(t *testing.T) {
	checkScenes(t, map[string]scene{
		"are released together": {[]int{8, 8}, func(w *world) { w.gang("a", 2, 2, 8).selected() }, outcomes{"a": "Released +0@n0 +1@n1"}},
		"wait for the last":     {[]int{8, 8}, func(w *world) { w.gang("a", 2, 2, 8).selected().without(1) }, outcomes{"a": "PodsMissing"}},
		"go by rank, not by name": {[]int{8}, func(w *world) {
			j := w.gang("a", 1, 2, 8).selected()
			j.pods[0].Labels[labelRank], j.pods[1].Labels[labelRank] = "1", "0"
		}, outcomes{"a": "Released +1@n0"}},
		"do not include a pod that has failed": {[]int{8, 8}, func(w *world) {
			w.gang("a", 2, 2, 8).selected().bound(0, "n0", time.Second).bound(1, "n1", time.Second).wasWhole().pods[1].Status.Phase = corev1.PodFailed
		}, outcomes{"a": "PodsMissing"}},
		"include a pod that has succeeded": {[]int{8, 8}, func(w *world) {
			w.gang("a", 2, 2, 8).selected().bound(0, "n0", time.Second).bound(1, "n1", time.Second).wasWhole().pods[1].Status.Phase = corev1.PodSucceeded
		}, outcomes{"a": "Placed"}},
		"lose their extras first, however many have succeeded": {[]int{8, 8}, func(w *world) {
			j := w.gang("a", 2, 3, 8).selected().bound(0, "n0", time.Hour).bound(1, "n0", time.Second).bound(2, "n1", time.Second).wasWhole()
			j.pods[0].Status.Phase = corev1.PodSucceeded
			for _, pod := range j.pods[1:] {
				pod.Status.Conditions = append(pod.Status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue})
			}
			w.gang("b", 1, 1, 8).urgent()
		}, outcomes{"b": "Preempting !a-2", "a": "Placed"}},
		"of a service keep serving, whatever their restart policy": {[]int{8}, func(w *world) {
			w.stalled("a", 2, "n0").selected()
			w.gang("b", 1, 1, 8)
		}, outcomes{"a": "WaitingForCapacity", "b": "WaitingForCapacity"}},
		"belong to the older of two gangs": {[]int{8}, func(w *world) {
			first := w.gang("a", 1, 1, 8).selected()
			w.gang("b", 1, 1, 8).selected().without().Spec.PodGroups[0].Selection = first.Spec.PodGroups[0].Selection
		}, outcomes{"a": "Released +0@n0", "b": "PodsMissing"}},
		"belong to a gang that names them": {[]int{8}, func(w *world) {
			first := w.gang("a", 1, 1, 8).selected()
			w.gang("b", 1, 1, 8).without().Spec.PodGroups[0].PodReferences = first.Spec.PodGroups[0].PodReferences
		}, outcomes{"a": "PodsMissing", "b": "Released +a-0@n0"}},
	})
}

func TestAPodThatLosesItsLabelLeavesItsGang(t *testing.T) {
	w := newWorld(8)
	j := w.gang("a", 2, 2, 8).selected()
	expect(t, outcomes{"a": "NeverFits"}, summarise(w.plan()))
	delete(j.pods[1].Labels, "job")
	expect(t, outcomes{"a": "PodsMissing"}, summarise(w.plan()))
}

func TestPodsThatAreCreatedOnAdmission(t *testing.T) {
	held := func(w *world, name string) *job {
		return w.gang(name, 2, 2, 8).described().selected().createdOnAdmission()
	}
	checkScenes(t, map[string]scene{
		"queue as templates, and keep their nodes": {[]int{8, 8, 8}, func(w *world) {
			held(w, "a").without()
			held(w, "b").without()
			w.gang("c", 2, 2, 8)
		}, outcomes{"a": "PodsMissing =2", "b": "WaitingForCapacity", "c": "WaitingForCapacity"}},
		"are not deleted to give back quota, and leave it to the gang ahead": {[]int{8, 8, 8, 8}, func(w *world) {
			w.limitTo(16)
			held(w, "a").without(1)
			held(w, "b").without(1)
		}, outcomes{"a": "PodsMissing =2", "b": "WaitingForQuota"}},
	})
}

func TestAHeldLeaderUsesOnlyItsCountOfTheQuota(t *testing.T) {
	held := func(w *world, name string) {
		leader := w.gang(name, 1, 1, 4).role(1, 1, 4).described().selected().createdOnAdmission().without(1).pods[0]
		leader.DeletionTimestamp, leader.Finalizers = new(kube.Stamp(w.Now)), []string{podspec.FinalizerHeld}
	}
	twoHeld := func(pods int) func(*world) {
		return func(w *world) {
			w.limitTo(8)
			w.Quotas[0].Spec.Hard["count/pods"] = quantity(pods)
			held(w, "a")
			held(w, "b")
		}
	}
	checkScenes(t, map[string]scene{
		"and leaves that to its successor": {[]int{16}, twoHeld(3), outcomes{"a": "PodsMissing =1 =1", "b": "WaitingForQuota"}},
		"but not to another gang":          {[]int{16}, twoHeld(2), outcomes{"a": "WaitingForQuota", "b": "WaitingForQuota"}},
	})
}

func TestPodsThatASuspensionMayDeleteAreNotReleased(t *testing.T) {
	fits := func(w *world) *job {
		j := w.gang("a", 2, 2, 8).described().selected().createdOnAdmission()
		w.gang("b", 1, 1, 8)
		return j
	}
	turnedAway := []metav1.Condition{{Type: api.ConditionScheduled, Status: metav1.ConditionFalse, Reason: string(api.ReasonPreempting)}}
	kept, released := outcomes{"a": "WaitingForTurn", "b": "WaitingForCapacity"}, outcomes{"a": "Released +0@n0 +1@n1", "b": "WaitingForCapacity"}
	checkScenes(t, map[string]scene{
		"unlike those of a job that was never turned away": {[]int{8, 8}, func(w *world) { fits(w) }, released},
		"while the stored status has the job suspended":    {[]int{8, 8}, func(w *world) { fits(w).Status.Conditions = turnedAway }, kept},
		"while the job is held":                            {[]int{8, 8}, func(w *world) { fits(w).annotated(api.AnnotationHeld, "true") }, kept},
		"until its controller has had a minute to delete them": {[]int{8, 8}, func(w *world) {
			j := fits(w).annotated(api.AnnotationHeld, "true")
			j.Status.ExpectedSince = &metav1.Time{Time: j.CreationTimestamp.Add(-time.Hour)}
			j.each(func(pod *corev1.Pod) { pod.CreationTimestamp = *j.Status.ExpectedSince })
		}, released},
	})
}

func TestAJobWhosePodsOutgrowTheirTemplateBacksOff(t *testing.T) {
	w := newWorld(8)
	w.nonGang("n0", 4, corev1.RestartPolicyAlways)
	j := w.gang("a", 1, 1, 4).described().selected().createdOnAdmission()
	j.pods[0].Spec.Containers[0].Resources.Requests = corev1.ResourceList{gpu: quantity(8)}
	if d := w.plan()[0]; d.Status.RetryAfter != nil || d.Acts() {
		t.Errorf("it leaves the queue although its template was never admitted: %+v", d)
	}
	j.Status.AdmittedReplicas = map[string]int32{j.Spec.PodGroups[0].Name: 1}
	j.Status.Conditions = []metav1.Condition{{Type: api.ConditionScheduled, Status: metav1.ConditionFalse, Reason: string(api.ReasonPodsMissing)}}
	if d := w.plan()[0]; d.Status.RetryAfter == nil || d.Acts() {
		t.Errorf("it would be suspended and resumed without a pause: %+v", d)
	}
}

func TestSelectionsMakeUpNoMorePodsThanAGangMayHave(t *testing.T) {
	w := newWorld(8)
	j := w.gang("a", 1, 1, 8).role(1, 1, 8).described().selected().createdOnAdmission().without()
	for i := range j.Spec.PodGroups {
		j.Spec.PodGroups[i].MinReplicas, j.Spec.PodGroups[i].Selection.Replicas = api.MaxReplicas, api.MaxReplicas
	}
	m := w.load()
	expect(t, outcomes{"a": "PodsMissing"}, summarise(m.Plan(w.Now)))
	expect(t, api.MaxPodsPerGang, len(m.gangs[key{Namespace: "team", Name: "a"}].pick(pending)))
}

func TestStagedGangs(t *testing.T) {
	started := func(w *world) *job { return w.leaderFirst().bound(0, "n0", time.Hour).waited(time.Hour) }
	checkScenes(t, map[string]scene{
		"start only if all stages fit": {[]int{8, 8, 8}, func(w *world) {
			w.nonGang("n2", 8, corev1.RestartPolicyAlways)
			w.leaderFirst()
		}, outcomes{"s": "WaitingForCapacity"}},
		"release the first stage, and keep room for the rest": {[]int{8, 8, 8}, func(w *world) {
			w.leaderFirst()
			w.gang("b", 1, 1, 8)
		}, outcomes{"s": "Released +0@n0", "b": "WaitingForCapacity"}},
		"keep it however long, even from an older gang": {[]int{8, 8, 8}, func(w *world) {
			w.gang("b", 1, 1, 8).waited(2 * time.Hour)
			started(w)
		}, outcomes{"s": "WaitingForLaterPods", "b": "WaitingForCapacity"}},
		"but not from a higher priority": {[]int{8, 8, 8}, func(w *world) {
			started(w)
			w.gang("b", 1, 1, 8).urgent()
		}, outcomes{"s": "WaitingForCapacity", "b": "Released +0@n1"}},
		"release later pods as they come": {[]int{8, 8, 8}, func(w *world) {
			worker := started(w).pods[1]
			w.pods = append(w.pods, worker)
		}, outcomes{"s": "Released +1@n1"}},
		"keep nothing without a first pod": {[]int{8, 8, 8}, func(w *world) {
			w.leaderFirst().without().Spec.PodGroups[0].Selection.DeferredReplicas = 1
			w.gang("b", 1, 1, 8)
		}, outcomes{"s": "PodsMissing", "b": "Released +0@n0"}},
		"roll back if the first stage is not bound": {[]int{8, 8, 8}, func(w *world) {
			w.leaderFirst().released(0, "n0", BindTimeout)
		}, outcomes{"s": "RolledBack -0"}},
		"give up the first stage for another gang once the room is lost": {[]int{8, 8, 8}, func(w *world) {
			started(w)
			w.nonGang("n2", 8, corev1.RestartPolicyAlways)
			w.gang("b", 2, 2, 8)
		}, outcomes{"s": "Requeued -0", "b": "WaitingForCapacity"}},
		"move although a later pod was made for the domain of the first": {[]int{8, 8, 8}, func(w *world) {
			w.racks("xyy")
			j := w.stalled("s", 2, "n0").selected().packed()
			j.Spec.Finite, j.Spec.PodGroups[0].Selection.DeferredReplicas = true, 1
			j.pods[1].Spec.NodeSelector = map[string]string{"rack": "x"}
		}, outcomes{"s": "Requeued -0"}},
		"release the extras that a later stage may wait for": {[]int{8, 8, 8}, func(w *world) {
			j := w.gang("s", 1, 2, 8).role(1, 1, 8).described().selected().without(2)
			j.Spec.PodGroups[1].Selection.DeferredReplicas = 1
		}, outcomes{"s": "Released +0@n0 +1@n2"}},
	})
}

func TestBarePodsAreNeverDeleted(t *testing.T) {
	checkScenes(t, map[string]scene{
		"to roll back": {[]int{8, 8}, func(w *world) {
			w.gang("a", 2, 2, 8).bare().bound(0, "n0", time.Hour).released(1, "n1", time.Hour).refused(1)
		}, outcomes{"a": "Released"}},
		"to give back quota": {[]int{8}, func(w *world) {
			w.limitTo(16)
			w.gang("a", 2, 2, 8).described().bare()
		}, outcomes{"a": "NeverFits"}},
		"to queue again": {[]int{8, 8}, func(w *world) {
			w.gang("a", 2, 2, 8).finite().bare().bound(0, "n0", time.Hour).without(1).waited(time.Hour).wasWhole()
			w.gang("b", 2, 2, 8)
		}, outcomes{"a": "PodsMissing", "b": "WaitingForCapacity"}},
	})
}

func TestSlicesKeepRunsOfRanksTogether(t *testing.T) {
	sliced := func(w *world) *job {
		w.racks("xyxy")
		j := w.gang("a", 4, 4, 8).selected()
		j.Spec.PodGroups[0].Slices = []api.Slice{{Size: 2, TopologyConstraint: &api.TopologyConstraint{PackConstraint: &api.PackConstraint{Required: "rack"}}}}
		return j
	}
	checkScenes(t, map[string]scene{
		"or wait": {[]int{8, 8, 16, 8}, func(w *world) {
			sliced(w)
			w.nonGang("n3", 8, corev1.RestartPolicyAlways)
		}, outcomes{"a": "WaitingForCapacity"}},
		"also when pods are replaced": {[]int{8, 8, 8, 8}, func(w *world) {
			sliced(w).bound(0, "n1", time.Second).bound(2, "n0", time.Second).wasWhole()
		}, outcomes{"a": "Released +1@n3 +3@n2"}},
	})
}
