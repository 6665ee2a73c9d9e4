package admission

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// seeds is how many runs are played every time. Rapid adds fresh ones, which it can shrink; -rapid.checks asks for more of those.
const seeds = 500

// Every pass of every run also compares the incremental model with one made from scratch: see world.plan.
func TestRunsEndWithWholeGangsOrNone(t *testing.T) {
	scripts := rapid.Custom(drawScript)
	rolledBack, preempted, withdrawn, requeued, capped := 0, 0, 0, 0, 0
	for seed := range seeds {
		s := run(t, scripts.Example(seed))
		rolledBack, preempted = rolledBack+min(s.rollbacks, 1), preempted+min(s.evictions, 1)
		withdrawn, requeued = withdrawn+min(s.withdrawals, 1), requeued+min(s.requeues, 1)
		capped += min(s.awaitedTurns, 1)
		if t.Failed() {
			t.Fatalf("on seed %d", seed)
		}
	}
	if min(rolledBack, preempted, withdrawn, capped) < seeds/20 || requeued < seeds/100 {
		t.Errorf("of %d runs only %d had a rollback, %d an eviction, %d a withdrawal, %d a requeue and %d a full array, so the generator has become too gentle",
			seeds, rolledBack, preempted, withdrawn, requeued, capped)
	}
	t.Run("fresh", rapid.MakeCheck(func(t *rapid.T) { run(t, scripts.Draw(t, "script")) }))
}

func run(t rapid.TB, sc script) *simulation {
	s := newSimulation(t, sc)
	for _, st := range sc.Steps {
		s.play(st)
	}
	s.calmDown()
	return s
}

// calmDown runs without faults. As in the engine, a pass follows a write or a requested recheck, and nothing else.
func (s *simulation) calmDown() {
	partialSince := map[*job]time.Time{}
	for end := s.Now.Add(3 * lastBackoff); s.Now.Before(end) && !s.t.Failed(); {
		s.settle(partialSince)
		var next Decision
		for _, d := range s.plan() {
			if !d.Recheck.IsZero() {
				next.recheckAt(d.Recheck)
			}
		}
		for j, since := range partialSince {
			// Each pod that is bound gives the others another minute.
			for _, pod := range j.pods {
				since = kube.Latest(since, kube.BoundAt(pod))
			}
			if next.Recheck.IsZero() || next.Recheck.Sub(since) > BindTimeout {
				s.t.Errorf("%s has been partial since %v, and the next pass is at %v", j.Name, since, next.Recheck)
			}
		}
		if next.Recheck.IsZero() {
			return
		}
		s.Now = next.Recheck
	}
}

// settle lets everybody act, at one instant, until planning changes nothing.
func (s *simulation) settle(partialSince map[*job]time.Time) {
	const passLimit = 20
	for range passLimit {
		busy := s.recreate()
		s.schedule(everything)
		busy = s.reconcile(everything) || busy
		for _, j := range s.jobs {
			if j.Status.WholeSince != nil || s.count(j, holdsNode) == 0 {
				delete(partialSince, j)
			} else if partialSince[j].IsZero() {
				partialSince[j] = s.Now
			}
		}
		if !busy {
			s.checkWaitersHoldNoQuota()
			s.checkNominations()
			return
		}
	}
	s.t.Errorf("still writing after %d passes: %v", passLimit, summarise(s.plan()))
}

// checkWaitersHoldNoQuota excuses the gangs that have a reservation, that run and keep their replacements' quota,
// or whose minimum is with the scheduler while their extras, which have been admitted, wait for it.
func (s *simulation) checkWaitersHoldNoQuota() {
	for _, j := range s.jobs {
		wait := j.Obstacle()
		if len(s.Quotas) == 0 || wait == nil || j.Status.WholeSince != nil || j.Status.Restarting ||
			strings.Contains(wait.Message, "reserved for it") {
			continue
		}
		if gated := s.count(j, func(pod *corev1.Pod) bool { return !isUngated(pod) }); gated > 0 {
			s.t.Errorf("%s has %d gated pods while it waits: %s", j.Name, gated, wait.Message)
		}
	}
}

// checkNominations allows them only with a reservation, or with nodes set aside for a gang that is about to start.
// No pod is terminating once all have acted.
func (s *simulation) checkNominations() {
	for _, j := range s.jobs {
		wait := j.Status.Waiting()
		nominated := s.count(j, func(pod *corev1.Pod) bool { return !isUngated(pod) && pod.Status.NominatedNodeName != "" })
		aboutToStart := func(d Decision) bool { return d.Gang == j.PodGang && len(d.Places) > 0 }
		if nominated > 0 && !slices.ContainsFunc(s.plan(), aboutToStart) && (wait == nil || !strings.Contains(wait.Message, "reserved for it")) {
			s.t.Errorf("%s has %d nominated pods while it waits: %+v", j.Name, nominated, wait)
		}
	}
}

func (s *simulation) checkDecisions(decisions []Decision) {
	for _, d := range decisions {
		j := s.jobs[slices.IndexFunc(s.jobs, func(j *job) bool { return j.PodGang == d.Gang })]
		s.checkAwaitsTurn(d)
		releases := func(pod *corev1.Pod) bool {
			return slices.ContainsFunc(d.Release, func(r Release) bool { return r.Pod == pod })
		}
		if len(d.Release) > 0 && !s.hasMinimum(j, func(pod *corev1.Pod) bool { return isUngated(pod) || releases(pod) }) {
			s.t.Errorf("%s is released short of its minimum", j.Name)
		}
		if len(d.Evict) > 0 && len(d.Release) > 0 {
			s.t.Errorf("%s is released before its victims are gone", j.Name)
		}
		if d.Status.WholeSince != nil && (!s.completed[j] || !d.Status.Requeuing && slices.ContainsFunc(d.Delete, isBound)) {
			s.t.Errorf("%s counts as whole, but never was, or loses a bound pod", j.Name)
		}
		if j.Status.WholeSince == nil && d.Status.WholeSince == nil && s.count(j, isBound) == 0 {
			s.completed[j] = false
		}
		if len(d.Release) > 0 && j.Status.WholeSince != nil && s.count(j, isBound) == 0 {
			s.t.Errorf("%s starts afresh while its stored status would spare it a rollback", j.Name)
		}
		if d.Status.WholeSince == nil && !d.InFlight && s.count(j, holdsNode) > len(d.Delete) {
			s.t.Errorf("%s has never been whole, yet holds nodes unwatched: %+v", j.Name, d.Wait)
		}
		if (d.InFlight || !d.Recheck.IsZero()) && !d.Recheck.After(s.Now) {
			s.t.Errorf("%s asks for a pass at %v, and it is %v", j.Name, d.Recheck, s.Now)
		}
		if d.Status.Phase == api.PhasePending && !slices.Contains(api.WaitReasons(), d.Wait.Reason) {
			s.t.Errorf("%s waits for the unknown reason %q", j.Name, d.Wait.Reason)
		}
	}
}

// checkPromises looks only at nodes that were just promised, since a neighbour may overfill any other.
func (s *simulation) checkPromises(promised []string) {
	for _, node := range s.Nodes {
		if free := s.free(node, true); free < 0 && slices.Contains(promised, node.Name) {
			s.t.Errorf("%s is over-promised by %d GPUs", node.Name, -free)
		}
	}
}
