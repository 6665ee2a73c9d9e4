package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	passes   = "Released +0@n0"
	keptBack = "WaitingForCapacity"
)

// pass plans after some time, stores the statuses and nominations, and sums up the decisions.
func (w *world) pass(after time.Duration) outcomes {
	w.Now = w.Now.Add(after)
	decisions := w.plan()
	for _, d := range decisions {
		d.Gang.Status = d.Status
		nominate(d)
	}
	return summarise(decisions)
}

func (j *job) on(rack string) *job {
	return j.each(func(pod *corev1.Pod) { pod.Spec.NodeSelector = map[string]string{"rack": rack} })
}

func TestAReservationWithoutProgressIdlesNodesForAFifthOfTheTime(t *testing.T) {
	w := newWorld(8)
	w.nonGang("n0", 4, corev1.RestartPolicyNever)
	large := w.gang("large", 1, 1, 8)
	w.gang("also-large", 1, 1, 8)
	w.gang("small", 1, 1, 4)
	var holds []time.Duration
	var idle time.Duration
	const step = time.Second
	for elapsed, before := step, passes; elapsed < 40*time.Minute; elapsed += step {
		now := w.pass(step)["small"]
		if now == keptBack && before == passes {
			holds = append(holds, 0)
			if idle*5 > elapsed {
				t.Errorf("the node was idle for %s of %s", idle, elapsed)
			}
		}
		if before = now; now == keptBack {
			holds[len(holds)-1] += step
			idle += step
		}
		expect(t, now == keptBack, large.pods[0].Status.NominatedNodeName == "n0")
	}
	expect(t, []time.Duration{time.Minute, 72 * time.Second, 144 * time.Second, 288 * time.Second}, holds)
}

func TestAReservationLastsWhileItMakesProgress(t *testing.T) {
	w := newWorld(8)
	var others []*corev1.Pod
	for range 7 {
		others = append(others, w.nonGang("n0", 1, corev1.RestartPolicyNever))
	}
	w.gang("large", 1, 1, 8)
	w.gang("small", 1, 1, 1)
	expect(t, passes, w.pass(0)["small"])
	expect(t, keptBack, w.pass(ReserveAfter)["small"])
	for _, pod := range others[1:] {
		w.remove(pod)
		expect(t, keptBack, w.pass(minPatience - time.Second)["small"])
	}
	w.remove(others[0])
	expect(t, outcomes{"large": passes, "small": keptBack}, w.pass(time.Second))
}

func TestAReservationTakesWhicheverNodesComeFree(t *testing.T) {
	w := newWorld(8, 8, 8, 8)
	var others []*corev1.Pod
	for _, node := range w.Nodes {
		others = append(others, w.nonGang(node.Name, 8, corev1.RestartPolicyNever))
	}
	large := w.gang("large", 2, 2, 8).waited(ReserveAfter)
	w.gang("small", 1, 1, 8)
	w.pass(0)
	w.pass(time.Hour)
	expect(t, (*api.Reservation)(nil), large.Status.Reservation) // Nothing is idle, so it is not timed.
	w.remove(others[3])
	expect(t, keptBack, w.pass(0)["small"])
	w.remove(others[2])
	expect(t, outcomes{"large": "WaitingForTurn", "small": keptBack}, w.pass(0))
	expect(t, outcomes{"large": "Released +0@n2 +1@n3", "small": keptBack}, w.pass(0))
}

func TestAGangBehindAReservationThatGaveWayGetsOneOfItsOwn(t *testing.T) {
	w := newWorld(8, 8, 8)
	w.nonGang("n0", 1, corev1.RestartPolicyNever)
	w.gang("all", 3, 3, 8).waited(ReserveAfter)
	w.pass(0)
	w.pass(minPatience)
	bind(w.nonGang("n1", 8, corev1.RestartPolicyNever), "n1", w.Now)
	w.gang("two", 2, 2, 8)
	w.gang("small", 1, 1, 8)
	expect(t, "Released +0@n2", w.pass(0)["small"])
	expect(t, keptBack, w.pass(ReserveAfter)["small"])
}

func TestAReservationIsTimedIfAnyMemberIdlesANode(t *testing.T) {
	w := newWorld(8, 4)
	w.nonGang("n0", 8, corev1.RestartPolicyNever)
	w.gang("large", 1, 1, 8).role(1, 1, 4).waited(ReserveAfter)
	w.gang("small", 1, 1, 4)
	expect(t, keptBack, w.pass(0)["small"])
	expect(t, "Released +0@n1", w.pass(minPatience)["small"])
}

func TestOfFullNodesThoseWithTheYoungestPodsAreReserved(t *testing.T) {
	w := newWorld(8, 8)
	bind(w.nonGang("n0", 8, corev1.RestartPolicyNever), "n0", w.Now.Add(-time.Hour))
	bind(w.nonGang("n1", 8, corev1.RestartPolicyNever), "n1", w.Now)
	w.gang("a", 1, 1, 8).waited(ReserveAfter)
	expect(t, "a-0@n1", nominate(w.plan()[0]))
}

func TestTheNominationOfAPodThatHasLeftItsGangIsCleared(t *testing.T) {
	w := newWorld(8)
	left := w.gang("left", 1, 1, 8)
	left.Spec.PodGroups, left.pods[0].Status.NominatedNodeName = nil, "n0"
	w.gang("a", 1, 1, 8)
	expect(t, "left-0@", nominate(w.plan()[1]))
}

func TestAGangAheadClearsTheNominationsInItsWay(t *testing.T) {
	w := newWorld(8)
	w.nonGang("n0", 4, corev1.RestartPolicyNever)
	large := w.gang("large", 1, 1, 8).waited(ReserveAfter)
	w.pass(0)
	expect(t, "n0", large.pods[0].Status.NominatedNodeName)
	w.gang("older", 1, 1, 4).waited(time.Hour)
	expect(t, "large-0@", nominate(w.plan()[0]))
}

func TestReservationIsOnlyForFiniteWork(t *testing.T) {
	tests := map[string]struct {
		occupant func(*corev1.Pod)
		want     string
	}{
		"a service":                     {func(*corev1.Pod) {}, passes},
		"a pod restarted on failure":    {func(p *corev1.Pod) { p.Spec.RestartPolicy = corev1.RestartPolicyOnFailure }, keptBack},
		"a service with a deadline":     {func(p *corev1.Pod) { p.Spec.ActiveDeadlineSeconds = ptr.To[int64](60) }, keptBack},
		"a service that is being ended": {func(p *corev1.Pod) { p.DeletionTimestamp = &metav1.Time{} }, keptBack},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			tc.occupant(w.nonGang("n0", 4, corev1.RestartPolicyAlways))
			w.gang("large", 1, 1, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 4)
			expect(t, tc.want, summarise(w.plan())["small"])
		})
	}
}

func TestReservationReach(t *testing.T) {
	checkScenes(t, map[string]scene{
		"a gang that can never fit holds nothing": {[]int{8}, func(w *world) {
			w.gang("large", 2, 2, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 4)
		}, outcomes{"large": "NeverFits", "small": passes}},
		"nodes that the gang would not use stay open": {[]int{8, 4}, func(w *world) {
			w.nonGang("n0", 4, corev1.RestartPolicyNever)
			w.gang("large", 1, 1, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 4)
		}, outcomes{"large": keptBack, "small": "Released +0@n1"}},
		"each pool has its own": {[]int{8, 8}, func(w *world) {
			w.racks("xy")
			for i, rack := range []string{"x", "y"} {
				w.nonGang(w.Nodes[i].Name, 4, corev1.RestartPolicyNever)
				w.gang(rack, 1, 1, 8).on(rack).waited(ReserveAfter)
			}
			w.gang("small", 1, 1, 4)
		}, outcomes{"x": keptBack, "y": keptBack, "small": keptBack}},
		"a gang that wants one node leaves the others to the next": {[]int{8, 8, 8}, func(w *world) {
			w.racks("xyy")
			w.nonGang("n0", 8, corev1.RestartPolicyNever)
			w.nonGang("n1", 8, corev1.RestartPolicyNever)
			w.gang("tiny", 1, 1, 1).on("x").waited(time.Hour)
			w.gang("large", 2, 2, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 8)
		}, outcomes{"tiny": keptBack, "large": keptBack, "small": keptBack}},
		"so does one whose pods are too large for the others": {[]int{8, 4}, func(w *world) {
			w.nonGang("n0", 8, corev1.RestartPolicyNever)
			w.nonGang("n1", 2, corev1.RestartPolicyNever)
			w.gang("huge", 1, 1, 8).waited(time.Hour)
			w.gang("large", 1, 1, 4).waited(ReserveAfter)
			w.gang("small", 1, 1, 2)
		}, outcomes{"huge": keptBack, "large": keptBack, "small": keptBack}},
		"one pool has only one": {[]int{8, 8}, func(w *world) {
			for i, name := range []string{"x", "y"} {
				w.nonGang(w.Nodes[i].Name, 4, corev1.RestartPolicyNever)
				w.gang(name, 1, 1, 8).waited(ReserveAfter)
			}
			w.gang("small", 1, 1, 4)
		}, outcomes{"x": keptBack, "y": keptBack, "small": "Released +0@n1"}},
		"a higher priority passes a hold": {[]int{8}, func(w *world) {
			w.nonGang("n0", 4, corev1.RestartPolicyNever)
			w.gang("large", 1, 1, 8).waited(ReserveAfter)
			w.gang("small", 1, 1, 4).urgent()
		}, outcomes{"large": keptBack, "small": passes}},
		"also a replacement's": {[]int{8, 8}, func(w *world) {
			w.nonGang("n1", 4, corev1.RestartPolicyNever)
			w.gang("large", 2, 2, 8).waited(ReserveAfter).bound(0, "n0", ReserveAfter).wasWhole()
			w.gang("small", 1, 1, 4).urgent()
		}, outcomes{"large": keptBack, "small": "Released +0@n1"}},
		"a replacement does not wait for its own peers to end": {[]int{8, 8}, func(w *world) {
			w.nonGang("n1", 4, corev1.RestartPolicyNever)
			w.gang("large", 2, 2, 8).finite().waited(ReserveAfter).bound(0, "n0", ReserveAfter).wasWhole()
			w.gang("small", 1, 1, 4)
		}, outcomes{"large": keptBack, "small": keptBack}},
		"the wait counts from the loss of the minimum": {[]int{8}, func(w *world) {
			w.nonGang("n0", 4, corev1.RestartPolicyNever)
			w.gang("large", 1, 1, 8).waited(ReserveAfter).Status.Conditions = []metav1.Condition{
				{Type: api.ConditionScheduled, Status: metav1.ConditionFalse, LastTransitionTime: metav1.NewTime(w.Now)},
			}
			w.gang("small", 1, 1, 4)
		}, outcomes{"large": keptBack, "small": passes}},
	})
}
