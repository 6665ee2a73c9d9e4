package admission

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
)

func (w *world) service(node string, gpus int) *corev1.Pod {
	return w.nonGang(node, gpus, corev1.RestartPolicyAlways)
}

func (w *world) terminate(pod *corev1.Pod) { pod.DeletionTimestamp = ptr.To(kube.Stamp(w.Now)) }

// protect puts the pods under one disruption budget.
func (w *world) protect(allowed int32, pods ...*corev1.Pod) {
	labels := map[string]string{"budget": pods[0].Name}
	for _, pod := range pods {
		pod.Labels = labels
	}
	w.Budgets = append(w.Budgets, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: pods[0].Name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{MatchLabels: labels}},
		Status:     policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: allowed},
	})
}

func TestPreemption(t *testing.T) {
	const waits = "WaitingForCapacity"
	checkScenes(t, map[string]scene{
		"takes the fewest": {[]int{8, 8}, func(w *world) {
			w.service("n0", 4)
			w.service("n0", 4)
			w.service("n1", 2)
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"a": "Preempting !other-2"}},
		"and the lowest priority before that": {[]int{8, 8}, func(w *world) {
			w.service("n0", 8).Spec.Priority = ptr.To[int32](50)
			w.service("n1", 4).Spec.Priority = ptr.To[int32](-100)
			w.service("n1", 4).Spec.Priority = ptr.To[int32](-100)
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"a": "Preempting !other-1 !other-2"}},
		"and the least work": {[]int{8, 8}, func(w *world) {
			w.nonGang("n0", 8, corev1.RestartPolicyNever).Status.StartTime = ptr.To(kube.Stamp(w.Now.Add(-time.Hour)))
			w.nonGang("n1", 4, corev1.RestartPolicyNever).Status.StartTime = ptr.To(kube.Stamp(w.Now))
			w.nonGang("n1", 4, corev1.RestartPolicyNever).Status.StartTime = ptr.To(kube.Stamp(w.Now))
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"a": "Preempting !other-1 !other-2"}},
		"never the agent": {[]int{8}, func(w *world) {
			w.service("n0", 1).Namespace = kube.SystemNamespace
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"a": waits}},
		"takes nothing unless the gang then fits": {[]int{8, 8}, func(w *world) {
			w.service("n0", 8)
			w.service("n1", 1).Spec.Priority = ptr.To[int32](100)
			w.gang("a", 2, 2, 8).urgent()
		}, outcomes{"a": waits}},
		"within one rack": {[]int{8, 8, 8}, func(w *world) {
			w.racks("xyy")
			w.service("n1", 8)
			w.service("n2", 8)
			w.gang("a", 2, 2, 8).packed().urgent()
		}, outcomes{"a": "Preempting !other-0 !other-1"}},
		"takes a gang whole": {[]int{8, 8}, func(w *world) {
			w.gang("low", 2, 2, 8).bound(0, "n0", 0).bound(1, "n1", 0)
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"low": "Placed", "a": "Preempting !low-0 !low-1"}},
		"or only its pods above the minimum": {[]int{8, 8}, func(w *world) {
			w.gang("low", 1, 2, 8).bound(0, "n0", 0).bound(1, "n1", 0)
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"low": "Placed", "a": "Preempting !low-1"}},
		"not for extras": {[]int{8, 8}, func(w *world) {
			w.service("n1", 8)
			w.gang("a", 1, 2, 8).urgent()
		}, outcomes{"a": "Released +0@n0"}},
		"not under the policy Never": {[]int{8}, func(w *world) {
			w.service("n0", 8)
			w.gang("a", 1, 1, 8).each(func(p *corev1.Pod) { p.Spec.PreemptionPolicy = ptr.To(corev1.PreemptNever) }).urgent()
		}, outcomes{"a": waits}},
		"a gang whose extra is not bound yet": {[]int{8, 8}, func(w *world) {
			w.gang("low", 1, 2, 8).bound(0, "n0", 0).released(1, "n1", 0)
			w.gang("a", 2, 2, 8).urgent()
		}, outcomes{"low": "Released", "a": "Preempting !low-1 !low-0"}},
		"a pod that is paused, or a member that claims to be a DaemonSet's": {[]int{8}, func(w *world) {
			pause(&w.service("n0", 4).ObjectMeta)
			w.gang("low", 1, 1, 4).bound(0, "n0", 0).pods[0].OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: ptr.To(true)}}
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"low": "Placed", "a": "Preempting !other-0 !low-0"}},
		"a pod that has given itself a year to terminate": {[]int{8}, func(w *world) {
			const year = 365 * 24 * time.Hour
			pod := w.service("n0", 8)
			pod.DeletionTimestamp, pod.DeletionGracePeriodSeconds = ptr.To(kube.Stamp(w.Now.Add(year))), ptr.To(int64(year.Seconds()))
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"a": "Preempting !other-0"}},
		"not a DaemonSet's pod": {[]int{8}, func(w *world) {
			w.service("n0", 4).OwnerReferences = []metav1.OwnerReference{{Kind: "DaemonSet", Controller: ptr.To(true)}}
			w.service("n0", 4)
			w.gang("a", 1, 1, 4).urgent()
		}, outcomes{"a": "Preempting !other-1"}},
		"within budgets, which two gangs share": {[]int{8, 8}, func(w *world) {
			w.protect(1, w.service("n0", 8), w.service("n1", 8))
			w.gang("a", 1, 1, 8).urgent()
			w.gang("b", 1, 1, 8).urgent()
		}, outcomes{"a": "Preempting !other-0", "b": waits}},
		"nothing more once enough is terminating, and that capacity is kept": {[]int{8, 8}, func(w *world) {
			w.terminate(w.service("n0", 4))
			w.service("n1", 8)
			w.gang("a", 1, 1, 8).urgent()
			w.gang("small", 1, 1, 4)
		}, outcomes{"a": "Preempting", "small": waits}},
		"only what is needed beside a pod that is terminating": {[]int{8}, func(w *world) {
			w.terminate(w.service("n0", 4))
			w.service("n0", 4)
			w.gang("a", 1, 1, 8).urgent()
		}, outcomes{"a": "Preempting !other-1"}},
		"nothing for a gang that this pass may not release": {[]int{8}, func(w *world) {
			w.service("n0", 8)
			a := w.gang("a", 1, 1, 8)
			a.urgent()
			a.unwritable()
		}, outcomes{}},
	})
}

func TestGangsThatCannotPreemptStopNoneThatCan(t *testing.T) {
	w := newWorld(32, 1)
	w.protect(0, w.service("n0", 32))
	w.service("n1", 1)
	for gpus := 2; gpus <= 32; gpus++ {
		w.gang(fmt.Sprint("g", gpus), 1, 1, gpus).urgent()
	}
	w.gang("last", 1, 1, 1).urgent()
	expect(t, "Preempting !other-1", summarise(w.plan())["last"])
}

func TestABaseGangGoesWithItsScaledGangs(t *testing.T) {
	w := newWorld(8, 4)
	w.gang("base", 1, 1, 8).bound(0, "n0", time.Hour).wasWhole()
	w.gang("scaled", 1, 1, 4).after("base").bound(0, "n1", time.Hour).wasWhole()
	w.gang("z", 1, 1, 8).urgent()
	decisions := w.plan()
	expect(t, 2, len(decisions[len(decisions)-1].Evict))
}

func TestAGangThatRanKeepsItsCapacity(t *testing.T) {
	tests := map[string]struct {
		change func(*job, *corev1.Pod)
		want   string
	}{
		"while its old pods terminate": {func(*job, *corev1.Pod) {}, keptBack},
		"and once they are gone":       {func(j *job, old *corev1.Pod) { j.world.remove(old) }, keptBack},
		"unless they are stuck":        {func(j *job, _ *corev1.Pod) { j.world.Now = j.world.Now.Add(BindTimeout) }, passes},
		"or it was preempted":          {func(j *job, _ *corev1.Pod) { j.Status.PreemptedAt = ptr.To(j.CreationTimestamp) }, passes},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			w.gang("older", 1, 1, 4)
			old := w.service("n0", 4)
			w.terminate(old)
			updated := w.gang("updated", 2, 2, 4).wasWhole()
			tc.change(updated, old)
			updated.Status = w.plan()[1].Status
			expect(t, tc.want, summarise(w.plan())["older"])
		})
	}
}

func TestAPreemptorStaysGatedUntilItsVictimsAreGone(t *testing.T) {
	w := newWorld(8, 8)
	victim := w.service("n0", 8)
	a := w.gang("a", 2, 2, 8).priority(1)
	w.gang("small", 1, 1, 1)
	first := w.plan()[0]
	expect(t, outcomes{"a": "Preempting !other-0"}, summarise([]Decision{first}))
	expect(t, "a-0@n0 a-1@n1", nominate(first))

	victim.DeletionTimestamp = ptr.To(kube.Stamp(w.Now.Add(10 * time.Minute)))
	w.Now = w.Now.Add(9 * time.Minute)
	decisions := w.plan()
	expect(t, outcomes{"a": "Preempting", "small": "WaitingForCapacity"}, summarise(decisions))
	expect(t, "", nominate(decisions[0]))

	w.remove(victim)
	a.pods[0].Status.NominatedNodeName, a.pods[1].Status.NominatedNodeName = "n1", "n0"
	last := w.plan()[0]
	expect(t, outcomes{"a": "Released +0@n0 +1@n1"}, summarise([]Decision{last}))
	expect(t, "a-0@n0 a-1@n1", nominate(last))
}

// nominate applies a decision's nominations, and lists them.
func nominate(d Decision) string {
	var all []string
	for _, n := range d.Nominate {
		n.Pod.Status.NominatedNodeName, all = n.Node, append(all, n.Pod.Name+"@"+n.Node)
	}
	return strings.Join(all, " ")
}

func TestAGangThatIsPartlyEvictedLosesTheRest(t *testing.T) {
	w := newWorld(8)
	low := w.gang("low", 2, 2, 4).bound(0, "n0", time.Hour).bound(1, "n0", time.Hour).wasWhole()
	low.Status.Requeuing, low.Status.PreemptedAt = true, ptr.To(kube.Stamp(w.Now))
	w.terminate(low.pods[0])
	w.gang("a", 1, 1, 4).urgent()
	expect(t, outcomes{"low": "PodsMissing -1", "a": "Preempting"}, summarise(w.plan()))
}

func TestAFinishedMemberDoesNotWinAVictimItsNodeBack(t *testing.T) {
	w := newWorld(8)
	low := w.gang("low", 1, 1, 0).role(1, 1, 8).described().wasWhole().bound(0, "n0", time.Hour)
	pause(&low.pods[0].ObjectMeta)
	low.pods[0].Status.Phase, low.Status.PreemptedAt = corev1.PodFailed, ptr.To(kube.Stamp(w.Now))
	w.gang("a", 1, 1, 8).urgent()
	expect(t, outcomes{"low": keptBack, "a": passes}, w.pass(0))
}

func TestAPodForWhichTheSchedulerPreemptsOutwaitsItsVictim(t *testing.T) {
	w := newWorld(8, 8)
	w.service("n1", 8).DeletionTimestamp = ptr.To(kube.Stamp(w.Now.Add(5 * time.Minute)))
	a := w.gang("a", 2, 2, 8).priority(1).bound(0, "n0", 5*time.Minute).released(1, "n1", 5*time.Minute).refused(1)
	a.pods[1].Status.NominatedNodeName = "n1"
	expect(t, outcomes{"a": "Released"}, w.pass(0))
	expect(t, outcomes{"a": "RolledBack -0 -1"}, w.pass(5*time.Minute+BindTimeout))
}

func TestAPreemptedGangWithAMemberThatHasSucceededRunsAgain(t *testing.T) {
	w := newWorld(8)
	a := w.gang("a", 2, 2, 8).finite().wasWhole().bound(0, "n0", time.Hour)
	a.pods[0].Status.Phase, a.Status.PreemptedAt = corev1.PodSucceeded, ptr.To(kube.Stamp(w.Now))
	w.pass(0)
	expect(t, outcomes{"a": "Released +1@n0"}, w.pass(0))
}

func TestAVictimThatIsGoneBuysNoMoreTime(t *testing.T) {
	w := newWorld(8)
	victim := w.service("n0", 8)
	victim.DeletionTimestamp = ptr.To(kube.Stamp(w.Now.Add(time.Hour)))
	w.gang("a", 1, 1, 8).priority(1).released(0, "n0", 0).refused(0).pods[0].Status.NominatedNodeName = "n0"
	m := w.load()
	m.Plan(w.Now)
	m.Delete(victim)
	expect(t, outcomes{"a": "RolledBack -0"}, summarise(m.Plan(w.Now.Add(BindTimeout))))
}
