package gang

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

func waitingStatus(reason api.Reason, message string) api.PodGangStatus {
	return api.PodGangStatus{Conditions: []metav1.Condition{
		{Type: api.ConditionScheduled, Status: metav1.ConditionFalse, Reason: string(reason), Message: message},
	}}
}

func statusChange(before, after api.PodGangStatus) admission.Decision {
	return admission.Decision{Gang: &api.PodGang{Status: before}, Status: after}
}

func TestOnlyRewordingIsRationed(t *testing.T) {
	stored := waitingStatus(api.ReasonWaitingForCapacity, "1 is free")
	reworded := waitingStatus(api.ReasonWaitingForCapacity, "2 are free")
	type outcome struct {
		Writes  int
		Requeue time.Duration
	}
	passes := []struct {
		name   string
		at     time.Duration
		status api.PodGangStatus
		want   outcome
	}{
		{"the first new wording is written", 0, reworded, outcome{Writes: 1}},
		{"no change is not", time.Second, stored, outcome{}},
		{"the next wording is put off", 2 * time.Second, reworded, outcome{Requeue: rewordEvery - 2*time.Second}},
		{"a new reason is not", 3 * time.Second, waitingStatus(api.ReasonNeverFits, ""), outcome{Writes: 1}},
		{"the wording follows when it is due", rewordEvery, reworded, outcome{Writes: 1}},
	}
	var r reports
	for _, pass := range passes {
		var result engine.Result
		writes := r.due([]admission.Decision{statusChange(stored, pass.status)}, time.Unix(0, 0).Add(pass.at), &result)
		if diff := cmp.Diff(pass.want, outcome{len(writes), result.RequeueAfter}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", pass.name, diff)
		}
	}
	if r.due(nil, time.Unix(0, 0).Add(rewordEvery), &engine.Result{}); len(r.reworded) > 0 {
		t.Errorf("still remembers %v after the gang has gone", r.reworded)
	}
}

func TestReleasesAndDeletionsGoBeforeAFloodOfReports(t *testing.T) {
	var decisions []admission.Decision
	for range maxReports + 10 {
		decisions = append(decisions, statusChange(api.PodGangStatus{}, waitingStatus(api.ReasonNeverFits, "")))
	}
	release, deletion := statusChange(api.PodGangStatus{}, api.PodGangStatus{}), decisions[0]
	release.Release, deletion.Delete = []admission.Release{{}}, []*corev1.Pod{{}}

	writes := (&reports{}).due(append(decisions, release, deletion), time.Unix(0, 0), &engine.Result{})
	if len(writes) != maxReports+2 {
		t.Fatalf("got %d writes, want %d", len(writes), maxReports+2)
	}
	var got []string
	for _, w := range writes[:3] {
		got = append(got, fmt.Sprintf("release %d, delete %d, status %t", len(w.Release), len(w.Delete), w.status))
	}
	want := []string{"release 1, delete 0, status false", "release 0, delete 1, status true", "release 0, delete 0, status true"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestNews(t *testing.T) {
	rolledBack, again := waitingStatus(api.ReasonRolledBack, "late"), waitingStatus(api.ReasonRolledBack, "late")
	again.Rollbacks = 1
	tests := map[string]struct {
		before, after api.PodGangStatus
		want          [3]string
	}{
		"none for a gang that simply starts": {waitingStatus(api.ReasonPodsMissing, ""), waitingStatus(api.ReasonReleased, ""), [3]string{}},
		"none once it is placed":             {rolledBack, api.PodGangStatus{}, [3]string{}},
		"none for new numbers":               {waitingStatus(api.ReasonNeverFits, "1"), waitingStatus(api.ReasonNeverFits, "2"), [3]string{}},
		"a wait is normal":                   {api.PodGangStatus{}, waitingStatus(api.ReasonWaitingForCapacity, "full"), [3]string{"Normal", "WaitingForCapacity", "full"}},
		"never fitting is a warning":         {rolledBack, waitingStatus(api.ReasonNeverFits, "large"), [3]string{"Warning", "NeverFits", "large"}},
		"so is every rollback":               {rolledBack, again, [3]string{"Warning", "RolledBack", "late"}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			var got [3]string
			if got[0], got[1], got[2] = news(statusChange(tc.before, tc.after)); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestANewGangsFirstStatusWaitsWhileItsJobMakesProgress(t *testing.T) {
	gang := func(reason api.Reason) admission.Decision {
		d := statusChange(api.PodGangStatus{}, waitingStatus(reason, ""))
		d.Gang.Name, d.Status.Phase, d.Wait = "job", api.PhasePending, &admission.Wait{Reason: reason}
		return d
	}
	missing, released, full := gang(api.ReasonPodsMissing), gang(api.ReasonReleased), gang(api.ReasonWaitingForCapacity)
	released.Release = []admission.Release{{}}
	placed, told, undone := gang(api.ReasonPlaced), gang(api.ReasonReleased), gang(api.ReasonPodsMissing)
	placed.Status.Phase, placed.Wait = api.PhaseStarting, nil
	told.Gang.Status.Phase = api.PhasePending
	scaled := gang(api.ReasonWaitingForBase)
	scaled.Gang.Name, scaled.Gang.Labels = "scaled", map[string]string{api.LabelBaseGang: "job"}
	undone.Delete = []*corev1.Pod{{}}

	type pass struct {
		at       time.Duration
		gangs    []admission.Decision
		statuses int
		requeue  time.Duration
	}
	of := func(gangs ...admission.Decision) []admission.Decision { return gangs }
	tests := map[string]struct {
		prompt bool
		passes []pass
	}{
		"one write for a gang that simply starts": {passes: []pass{
			{0, of(missing), 0, startingGrace}, {time.Second, of(released), 0, startingGrace - time.Second}, {2 * time.Second, of(placed), 1, 0},
		}},
		"a gang that is slow says so":       {passes: []pass{{0, of(missing), 0, startingGrace}, {startingGrace, of(missing), 1, 0}}},
		"a lack of room is told at once":    {passes: []pass{{0, of(full), 1, 0}}},
		"so is a later status":              {passes: []pass{{0, of(told), 1, 0}}},
		"and one that precedes deletion":    {passes: []pass{{0, of(undone), 1, 0}}},
		"a scaled gang waits with its base": {passes: []pass{{0, of(missing, scaled), 0, startingGrace}, {time.Second, of(full, scaled), 2, 0}}},
		"on demand nothing waits":           {prompt: true, passes: []pass{{0, of(missing), 1, 0}}},
		"a sibling's progress prolongs the wait": {passes: []pass{
			{0, of(missing, missing), 0, startingGrace}, {startingGrace, of(placed, missing), 1, startingGrace},
		}},
		"a sibling that comes and goes does not": {passes: []pass{
			{0, of(placed, missing), 1, startingGrace}, {time.Second, of(told, missing), 1, startingGrace - time.Second}, {startingGrace, of(placed, missing), 2, 0},
		}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			r := reports{prompt: tc.prompt}
			for _, want := range tc.passes {
				var result engine.Result
				statuses := 0
				for _, w := range r.due(want.gangs, time.Unix(0, 0).Add(want.at), &result) {
					if w.status {
						statuses++
					}
				}
				if statuses != want.statuses || result.RequeueAfter != want.requeue {
					t.Errorf("at %s: %d statuses and a pass after %s, want %d and %s", want.at, statuses, result.RequeueAfter, want.statuses, want.requeue)
				}
			}
		})
	}
}

func TestALongQueueIsRewordedABatchAtATime(t *testing.T) {
	var queue []admission.Decision
	for i := range maxRewordings + 1 {
		d := statusChange(waitingStatus(api.ReasonWaitingForCapacity, "1 is free"), waitingStatus(api.ReasonWaitingForCapacity, "2 are free"))
		d.Gang.UID, queue = types.UID(fmt.Sprint(i)), append(queue, d)
	}
	var r reports
	var got []string
	for _, at := range []time.Duration{0, time.Second, rewordWindow} {
		var result engine.Result
		writes := r.due(queue, time.Unix(0, 0).Add(at), &result)
		got, queue = append(got, fmt.Sprint(len(writes), " then ", result.RequeueAfter)), queue[len(writes):]
	}
	if diff := cmp.Diff([]string{"32 then 5s", "0 then 4s", "1 then 0s"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestUnderChurnEveryGangIsRewordedInTurn(t *testing.T) {
	for _, batches := range []int{7, 20} {
		var queue []admission.Decision
		for i := range batches * maxRewordings {
			d := statusChange(waitingStatus(api.ReasonWaitingForCapacity, "1 is free"), waitingStatus(api.ReasonWaitingForCapacity, "2 are free"))
			d.Gang.UID, queue = types.UID(fmt.Sprint(i)), append(queue, d)
		}
		var r reports
		const rounds = 2
		writes := map[types.UID]int{}
		for window := range rounds * batches {
			for _, w := range r.due(queue, time.Unix(0, 0).Add(time.Duration(window)*rewordWindow), &engine.Result{}) {
				writes[w.Gang.UID]++
			}
		}
		for _, d := range queue {
			if got := writes[d.Gang.UID]; got != rounds {
				t.Fatalf("gang %s of %d was reworded %d times, want %d", d.Gang.UID, len(queue), got, rounds)
			}
		}
	}
}
