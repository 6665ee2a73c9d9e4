package admission

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestDeadlines(t *testing.T) {
	const almost = -time.Second
	scratch := []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{}}}}}
	tests := map[string]struct {
		// build is given a gang of three with a minimum of two, on a node with room for two.
		build func(*job)
		want  string
		// watched is how long the gang stays in flight.
		watched time.Duration
	}{
		"a gang has time to be bound": {func(j *job) {
			j.released(0, "n0", BindTimeout+almost).released(1, "n0", BindTimeout+almost)
		}, "Released", time.Second},
		"a late gang loses its bound pods too, and keeps its gated ones": {func(j *job) {
			j.bound(0, "n0", BindTimeout).released(1, "n0", BindTimeout)
		}, "RolledBack -0 -1", 0},
		"a release that is dated in the future buys no time": {func(j *job) {
			j.bound(0, "n0", BindTimeout).released(1, "n0", -time.Hour)
		}, "RolledBack -0 -1", 0},
		"a volume is waited for as long as the scheduler would": {func(j *job) {
			j.bound(0, "n0", ProvisionTimeout+almost).released(1, "n0", time.Hour).pods[1].Spec.Volumes = scratch
		}, "Released", time.Second},
		"and no longer": {func(j *job) {
			j.bound(0, "n0", ProvisionTimeout).released(1, "n0", time.Hour).pods[1].Spec.Volumes = scratch
		}, "RolledBack -0 -1", 0},
		"each binding buys more time": {func(j *job) {
			bind(j.released(0, "n0", time.Hour).released(1, "n0", time.Hour).pods[0], "n0", j.world.Now)
		}, "Released", BindTimeout},
		"a refusal shortens the time": {func(j *job) {
			j.bound(0, "n0", RefusedTimeout+almost).released(1, "n0", time.Hour).refused(1)
		}, "Released", time.Second},
		"a refusal ends in a rollback": {func(j *job) {
			j.bound(0, "n0", RefusedTimeout).released(1, "n0", time.Hour).refused(1)
		}, "RolledBack -0 -1", 0},
		"a refused pod that preempts has the full time": {func(j *job) {
			j.bound(0, "n0", RefusedTimeout).released(1, "n0", time.Hour).refused(1).pods[1].Status.NominatedNodeName = "n0"
		}, "Released", BindTimeout - RefusedTimeout},
		"half a gang whose other half has no room is rolled back": {func(j *job) {
			j.bound(0, "n0", BindTimeout).world.nonGang("n0", 4, corev1.RestartPolicyAlways)
		}, "RolledBack -0", 0},
		"an interrupted rollback is completed, even if the pods were bound since": {func(j *job) {
			j.bound(0, "n0", 0).bound(1, "n0", 0).Status.Requeuing = true
		}, "PodsMissing -0 -1", 0},
		"a paused pod is not deleted": {func(j *job) {
			pause(&j.bound(0, "n0", BindTimeout).released(1, "n0", BindTimeout).pods[0].ObjectMeta)
		}, "RolledBack -1", 0},
		"a paused pod is not deleted afterwards either": {func(j *job) {
			pause(&j.bound(0, "n0", 0).bound(1, "n0", 0).pods[0].ObjectMeta)
			j.Status.Requeuing = true
		}, "WaitingForCapacity -1", 0},
		"a service that was whole keeps its nodes however long a replacement waits": {func(j *job) {
			j.bound(0, "n0", time.Hour).wasWhole().world.nonGang("n0", 4, corev1.RestartPolicyAlways)
		}, "WaitingForCapacity", 0},
		"a gang that was whole loses only its straggler": {func(j *job) {
			j.bound(0, "n0", time.Hour).released(1, "n0", BindTimeout).wasWhole()
		}, "RolledBack -1", 0},
		"a straggler has time to be bound": {func(j *job) {
			j.bound(0, "n0", time.Hour).released(1, "n0", BindTimeout+almost).wasWhole()
		}, "Released", time.Second},
		"a late extra does not undo a minimum that is only now found whole": {func(j *job) {
			j.bound(0, "n0", time.Hour).bound(1, "n0", time.Hour).released(2, "n0", time.Hour)
		}, "RolledBack -2", 0},
		"a nomination does not keep a straggler for good": {func(j *job) {
			j.bound(0, "n0", time.Hour).released(1, "n0", time.Hour).wasWhole().pods[1].Status.NominatedNodeName = "n0"
		}, "RolledBack -1", 0},
		"a finished member counts toward the minimum": {func(j *job) {
			j.bound(0, "n0", time.Hour).bound(1, "n0", time.Hour).pods[0].Status.Phase = corev1.PodSucceeded
		}, "Released +2@n0", BindTimeout},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			tc.build(w.gang("a", 2, 3, 4))
			decisions := w.plan()
			expect(t, outcomes{"a": tc.want}, summarise(decisions))
			var watched time.Duration
			if decisions[0].InFlight {
				watched = decisions[0].Recheck.Sub(w.Now)
			}
			expect(t, tc.watched, watched)
		})
	}
}

func TestBackoffDoublesUpToItsLimit(t *testing.T) {
	for rollbacks, want := range map[int32]time.Duration{0: 10 * time.Second, 1: 20 * time.Second, 4: 160 * time.Second, 5: 5 * time.Minute, 99: 5 * time.Minute} {
		w := newWorld(8)
		a := w.gang("a", 1, 1, 4)
		a.Status.Rollbacks = rollbacks
		a.released(0, "n0", BindTimeout)
		status := w.plan()[0].Status
		expect(t, rollbacks+1, status.Rollbacks)
		expect(t, want, status.RetryAfter.Sub(w.Now))
	}
}

func TestARolledBackGangSitsOutItsBackoffAndSaysWhy(t *testing.T) {
	w := newWorld(8)
	a := w.gang("a", 1, 1, 4)
	successor := a.pods[0].DeepCopy()
	successor.UID = "successor"
	a.released(0, "n0", RefusedTimeout).refused(0)
	a.Status = w.plan()[0].Status
	*a.pods[0] = *successor

	w.Now = w.Now.Add(firstBackoff - time.Second)
	d := w.plan()[0]
	expect(t, &Wait{Reason: api.ReasonRolledBack, Message: "the pods were deleted to queue again, because the scheduler refused pod a-0: no room"}, d.Wait)
	expect(t, time.Second, d.Recheck.Sub(w.Now))

	a.Status, w.Now = d.Status, d.Recheck
	expect(t, outcomes{"a": "Released +0@n0"}, summarise(w.plan()))
}

func TestAGangThatLostEveryNodeIsRecordedAsNewBeforeItsRelease(t *testing.T) {
	w := newWorld(8)
	a := w.gang("a", 2, 2, 4).wasWhole()
	w.gang("b", 1, 1, 4)
	decisions := w.plan()
	expect(t, outcomes{"a": "WaitingForTurn", "b": "WaitingForCapacity"}, summarise(decisions))
	expect(t, (*metav1.Time)(nil), decisions[0].Status.WholeSince)

	a.Status = decisions[0].Status
	expect(t, outcomes{"a": "Released +0@n0 +1@n0", "b": "WaitingForCapacity"}, summarise(w.plan()))
}

func TestRewritingAPodsRecordBuysNoTime(t *testing.T) {
	for name, rewrite := range map[string]func(*corev1.Pod, time.Time){
		"a later time": func(pod *corev1.Pod, now time.Time) {
			pod.Annotations[api.AnnotationReleasedAt] = now.Format(time.RFC3339)
		},
		"no record": func(pod *corev1.Pod, _ time.Time) { pod.Annotations = nil },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8)
			pod := w.gang("a", 1, 1, 8).released(0, "n0", 0).pods[0].DeepCopy()
			m := w.load()
			m.Plan(w.Now)
			rewrite(pod, w.Now.Add(BindTimeout))
			m.Set(pod)
			expect(t, outcomes{"a": "RolledBack -0"}, summarise(m.Plan(w.Now.Add(BindTimeout))))
		})
	}
}

func TestAPausedPodKeepsNoAssumedNode(t *testing.T) {
	w := newWorld(8)
	pause(&w.gang("a", 1, 1, 8).released(0, "n0", time.Hour).pods[0].ObjectMeta)
	w.gang("b", 1, 1, 8)
	expect(t, "Released +0@n0", summarise(w.plan())["b"])
}
