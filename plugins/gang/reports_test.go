package gang

import (
	"fmt"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"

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

const never = -time.Hour

// dueIn follows a decision at a time, and says how long until its status is due.
func (r *reports) dueIn(report *report, d admission.Decision, base *admission.Decision, at time.Duration) time.Duration {
	now := time.Unix(0, 0).Add(at)
	r.follow(report, &d, now)
	due := r.due(report, &d, base, now)
	if due.IsZero() {
		return never
	}
	if !due.After(now) {
		report.writing(&d, now)
	}
	return max(due.Sub(now), 0)
}

func TestOnlyRewordingIsRationed(t *testing.T) {
	stored, reworded := waitingStatus(api.ReasonWaitingForCapacity, "1 is free"), waitingStatus(api.ReasonWaitingForCapacity, "2 are free")
	r, gang := newReports(false), &report{}
	for _, pass := range []struct {
		name   string
		at     time.Duration
		status api.PodGangStatus
		want   time.Duration
	}{
		{"the first new wording is written", 0, reworded, 0},
		{"no change is not", time.Second, stored, never},
		{"the next wording is put off", 2 * time.Second, reworded, rewordEvery - 2*time.Second},
		{"a new reason is not", 3 * time.Second, waitingStatus(api.ReasonNeverFits, ""), 0},
		{"the wording follows when it is due", rewordEvery, reworded, 0},
	} {
		if got := r.dueIn(gang, statusChange(stored, pass.status), nil, pass.at); got != pass.want {
			t.Errorf("%s: due in %s, want %s", pass.name, got, pass.want)
		}
	}
	if r.forget(gang); len(r.jobs) > 0 {
		t.Errorf("still remembers %v after the gang has gone", r.jobs)
	}
}

func TestANewForecastIsRationedLikeARewording(t *testing.T) {
	stored, moved := waitingStatus(api.ReasonWaitingForCapacity, "full"), waitingStatus(api.ReasonWaitingForCapacity, "full")
	stored.Forecast, moved.Forecast = &api.Forecast{Place: 2}, &api.Forecast{Place: 1}
	r, gang, change := newReports(false), &report{}, statusChange(stored, moved)
	if first, next := r.dueIn(gang, change, nil, 0), r.dueIn(gang, change, nil, time.Second); first != 0 || next != rewordEvery-time.Second {
		t.Errorf("the first is due in %s, and the next in %s", first, next)
	}
}

func TestAGangInLineGetsAnotherReasonOnceThatHasLasted(t *testing.T) {
	stored, next := waitingStatus(api.ReasonWaitingForQueueQuota, ""), waitingStatus(api.ReasonWaitingForCapacity, "")
	funded := *next.DeepCopy()
	funded.Queue = &api.QueueStatus{AwaitingNodes: map[string]api.FundedPods{"w": {Count: 1}}}
	r, gang := newReports(false), &report{}
	for _, pass := range []struct {
		name   string
		at     time.Duration
		status api.PodGangStatus
		want   time.Duration
	}{
		{"quota comes free", 0, next, reasonGrace},
		{"another gang takes it", time.Second, stored, never},
		{"it comes free again", 2 * time.Second, next, reasonGrace},
		{"and stays so", 3 * time.Second, next, reasonGrace - time.Second},
		{"for long enough", 2*time.Second + reasonGrace, next, 0},
		{"an autoscaler is told at once", time.Minute, funded, 0},
	} {
		if got := r.dueIn(gang, statusChange(stored, pass.status), nil, pass.at); got != pass.want {
			t.Errorf("%s: due in %s, want %s", pass.name, got, pass.want)
		}
	}
	if prompt := newReports(true); prompt.dueIn(&report{}, statusChange(stored, next), nil, 0) != 0 {
		t.Error("a process that is about to exit puts it off")
	}
}

func TestALongQueueIsRewordedInTurn(t *testing.T) {
	change := statusChange(waitingStatus(api.ReasonWaitingForCapacity, "1 is free"), waitingStatus(api.ReasonWaitingForCapacity, "2 are free"))
	r, gangs := newReports(false), make([]report, 3*maxRewordings)
	var last time.Duration
	for i := range gangs {
		last = r.dueIn(&gangs[i], change, nil, 0)
		if (last == 0) != (i < maxRewordings) {
			t.Fatalf("gang %d is due in %s", i, last)
		}
	}
	if again := r.dueIn(&gangs[len(gangs)-1], change, nil, time.Second); last != 2*rewordWindow || again != last-time.Second {
		t.Errorf("the last gang is due in %s, and a second later in %s; want it to keep its turn at %s", last, again, 2*rewordWindow)
	}
}

func TestANewGangsFirstStatusWaitsWhileItsJobMakesProgress(t *testing.T) {
	gang := func(reason api.Reason) admission.Decision {
		d := statusChange(api.PodGangStatus{}, waitingStatus(reason, ""))
		d.Status.Phase, d.Wait = api.PhasePending, &admission.Wait{Reason: reason}
		return d
	}
	missing, released, full, scaled := gang(api.ReasonPodsMissing), gang(api.ReasonReleased), gang(api.ReasonWaitingForCapacity), gang(api.ReasonWaitingForBase)
	released.Release = []admission.Release{{}}
	placed, told, undone, admitted := gang(api.ReasonPlaced), gang(api.ReasonReleased), gang(api.ReasonPodsMissing), gang(api.ReasonPodsMissing)
	placed.Status.Phase, placed.Wait = api.PhaseStarting, nil
	told.Gang.Status.Phase = api.PhasePending
	undone.Delete = []*corev1.Pod{{}}
	admitted.Status.AdmittedReplicas = map[string]int32{"a": 1}

	// A step is a decision about one of a job's two gangs.
	type step struct {
		at       time.Duration
		gang     int
		decision admission.Decision
		want     time.Duration
	}
	const grace, second = startingGrace, time.Second
	tests := map[string]struct {
		prompt bool
		base   *admission.Decision
		steps  []step
	}{
		"one write for a gang that simply starts": {steps: []step{{0, 0, missing, grace}, {second, 0, released, grace - second}, {2 * second, 0, placed, 0}}},
		"a gang that is slow says so":             {steps: []step{{0, 0, missing, grace}, {grace, 0, missing, 0}}},
		"a lack of capacity is told at once":      {steps: []step{{0, 0, full, 0}}},
		"so is a later status":                    {steps: []step{{0, 0, told, 0}}},
		"one that precedes deletion":              {steps: []step{{0, 0, undone, 0}}},
		"and one that the job waits for":          {steps: []step{{0, 0, admitted, 0}}},
		"a scaled gang waits with its base":       {base: &missing, steps: []step{{0, 0, scaled, grace}}},
		"but not with one that is stuck":          {base: &full, steps: []step{{0, 0, scaled, 0}}},
		"on demand nothing waits":                 {prompt: true, steps: []step{{0, 0, missing, 0}}},
		"a sibling's progress prolongs the wait": {steps: []step{
			{0, 0, missing, grace}, {0, 1, missing, grace}, {grace, 1, placed, 0}, {grace, 0, missing, grace},
		}},
		"a sibling that comes and goes does not": {steps: []step{
			{0, 0, missing, grace}, {0, 1, placed, 0}, {second, 1, told, 0}, {grace, 1, placed, 0}, {grace, 0, missing, 0},
		}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			r, gangs := newReports(tc.prompt), make([]report, 2)
			for i, s := range tc.steps {
				if got := r.dueIn(&gangs[s.gang], s.decision, tc.base, s.at); got != s.want {
					t.Errorf("step %d: due in %s, want %s", i, got, s.want)
				}
			}
		})
	}
}

func TestAdoptedGangsWaitForTheirControllerWithoutAStatus(t *testing.T) {
	starting := func(namespace, uid string) admission.Decision {
		d := statusChange(api.PodGangStatus{}, api.PodGangStatus{Phase: api.PhasePending})
		d.Gang.Namespace, d.Gang.UID, d.Gang.Spec.PodGroups = namespace, types.UID(uid), []api.PodGroup{{Selection: &api.PodSelection{}}}
		d.Wait = &admission.Wait{Reason: api.ReasonPodsMissing}
		return d
	}
	r, first := newReports(false), &report{}
	r.dueIn(first, starting("team", "first"), nil, 0)
	for _, step := range []struct {
		name, namespace string
		at, want        time.Duration
	}{
		{"another namespace's job changes nothing", "other", time.Second, startingGrace - time.Second},
		{"a neighbour's puts the status off", "team", 2 * time.Second, startingGrace},
		{"but not for ever", "team", longestGrace - time.Second, time.Second},
	} {
		r.dueIn(&report{}, starting(step.namespace, step.name), nil, step.at)
		if got := r.dueIn(first, starting("team", "first"), nil, step.at); got != step.want {
			t.Errorf("%s: due in %s, want %s", step.name, got, step.want)
		}
	}
}

// startingSet is a reconciler with a job of gangs of two pods, and no workers.
type startingSet struct {
	*reconciler
	clock *clocktesting.FakePassiveClock
}

func newStartingSet(gangs int) startingSet {
	clock := clocktesting.NewFakePassiveClock(time.Unix(1000, 0))
	s := startingSet{newReconciler(engine.Env{Clock: clock, Metrics: prometheus.NewRegistry(), Wake: func(string, engine.Key) {}}), clock}
	for i := range gangs {
		s.events.add(setGang(i), false)
		s.events.add(setPod(i, 0, corev1.ConditionFalse), false)
		s.events.add(setPod(i, 1, corev1.ConditionFalse), false)
	}
	return s
}

func setGang(i int) *api.PodGang {
	name := fmt.Sprint("g", i)
	return &api.PodGang{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), OwnerReferences: []metav1.OwnerReference{{UID: "set", Controller: new(true)}}},
		Spec: api.PodGangSpec{PodGroups: []api.PodGroup{
			{Name: "w", MinReplicas: 2, PodReferences: []api.NamespacedName{{Namespace: "ns", Name: name + "-0"}, {Namespace: "ns", Name: name + "-1"}}},
		}},
	}
}

func setPod(gang, index int, ready corev1.ConditionStatus) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: fmt.Sprint("g", gang, "-", index)}, Spec: corev1.PodSpec{NodeName: "n"},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: ready}}},
	}
}

// written lets time pass, and returns the status that is then written for the first gang, or nil.
func (s startingSet) written(after time.Duration) *api.PodGangStatus {
	s.clock.SetTime(s.clock.Now().Add(after))
	s.plan(engine.Key{})
	if g, w, _ := s.takeStatus(engine.Key{Namespace: "ns", Name: "g0"}); g != nil {
		return &w.Status
	}
	return nil
}

func TestTheFirstStatusOfOneOfManyGangsWaitsForReadiness(t *testing.T) {
	lose := func(s startingSet) { s.events.add(setPod(0, 1, corev1.ConditionFalse), true) }
	tests := map[string]struct {
		then  func(startingSet)
		after time.Duration
		want  api.Phase
	}{
		"the pods get ready": {func(s startingSet) {
			s.events.add(setPod(0, 0, corev1.ConditionTrue), false)
			s.events.add(setPod(0, 1, corev1.ConditionTrue), false)
		}, time.Second, api.PhaseRunning},
		"they are slow": {func(startingSet) {}, readyGrace, api.PhaseStarting},
		"one is lost":   {lose, time.Second, api.PhasePending},
		"one is lost as the gang is edited": {func(s startingSet) {
			s.events.add(setGang(0), false)
			lose(s)
		}, time.Second, api.PhasePending},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			s := newStartingSet(fewGangs + 1)
			placed := s.clock.Now()
			if status := s.written(0); status != nil {
				t.Fatalf("%+v is written at once", status)
			}
			tc.then(s)
			if status := s.written(tc.after); status == nil || status.Phase != tc.want || status.WholeSince == nil || !status.WholeSince.Time.Equal(placed) {
				t.Errorf("got %+v, want the phase %s, and that the gang was whole at %s", status, tc.want, placed)
			}
		})
	}
	if status := newStartingSet(fewGangs).written(0); status == nil || status.Phase != api.PhaseStarting {
		t.Errorf("one of a few gangs got %+v, want a status at once", status)
	}
}

func TestOnlyWhatThePodsTellIsWithheld(t *testing.T) {
	for name, tc := range map[string]struct {
		status api.PodGangStatus
		want   bool
	}{
		"the queue and its flavors":   {api.PodGangStatus{Queue: &api.QueueStatus{Flavors: map[string]api.Flavors{"w": {"cpu": "default"}}}}, true},
		"not the start of a run time": {api.PodGangStatus{RunTime: &api.RunTime{LimitSeconds: 60}}, false},
		"nor a node that has failed":  {api.PodGangStatus{RefusedNodeCount: 1}, false},
	} {
		tc.status.Phase, tc.status.WholeSince = api.PhaseStarting, &metav1.Time{}
		if d := statusChange(api.PodGangStatus{}, tc.status); justPlaced(&d) != tc.want {
			t.Errorf("%s: want %t", name, tc.want)
		}
	}
}
