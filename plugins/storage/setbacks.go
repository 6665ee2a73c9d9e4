package storage

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/plugins/storage/api"
	"github.com/kubectl-grove/grove/plugins/storage/plan"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = time.Minute
)

// setback is a run of failed rounds over one ResourceTopology. A round makes each call once, in as many
// batches as that takes, and a rest follows it. It is kept in memory, so a new agent tries at once.
type setback struct {
	// inputs is what the last round was based on. When that changes, a new one begins.
	inputs string
	// failure is the gravest of the round.
	failure error
	// failedAt numbers the calls by their last failure. Those above roundFrom have had their turn in this round.
	failedAt            map[plan.Call]int
	failures, roundFrom int

	resting bool
	since   time.Time
	delay   time.Duration
	// retryAt is zero where the same requests would only be refused again.
	retryAt time.Time
}

// batch returns the next calls to make, and begins a round if none is under way.
func (s *setback) batch(calls []plan.Call, inputs string) []plan.Call {
	if s.resting || s.inputs != inputs {
		s.inputs, s.resting, s.failure, s.roundFrom = inputs, false, nil, s.failures
	}
	pending := sets.New(calls...)
	maps.DeleteFunc(s.failedAt, func(call plan.Call, _ int) bool { return !pending.Has(call) })
	due := s.due(calls)
	return due[:min(len(due), batchSize)]
}

// due lists what is left of the round: calls that have never failed, and then those that failed longest ago.
func (s *setback) due(calls []plan.Call) []plan.Call {
	podsWait := slices.ContainsFunc(calls, func(call plan.Call) bool { return call.CreatesVolume() && s.failedAt[call] > 0 })
	due := slices.DeleteFunc(slices.Clone(calls), func(call plan.Call) bool {
		return s.failedAt[call] > s.roundFrom || (podsWait && !call.Delete && call.Kind == api.KindPod)
	})
	slices.SortStableFunc(due, func(a, b plan.Call) int { return cmp.Compare(s.failedAt[a], s.failedAt[b]) })
	return due
}

// note takes in what came of a batch.
func (s *setback) note(o outcome) {
	if s.failedAt == nil {
		s.failedAt = map[plan.Call]int{}
	}
	for _, call := range o.failed {
		s.failures++
		s.failedAt[call] = s.failures
	}
	s.failure = graver(s.failure, o.failure)
}

// goesOn reports whether the round has another batch, given the calls that are left.
func (s *setback) goesOn(calls []plan.Call) bool { return !silent(s.failure) && len(s.due(calls)) > 0 }

// rest ends a round that has failed.
func (s *setback) rest(now time.Time) {
	if s.since.IsZero() {
		s.since = now
	}
	s.resting, s.delay, s.retryAt = true, min(max(2*s.delay, firstRetry), lastRetry), time.Time{}
	if reasonOf(s.failure) != api.ReasonRefused {
		s.retryAt = now.Add(s.delay)
	}
}

// holds reports whether the provider is to be left in peace. Without it, the status that reports a failure would bring the next.
func (s *setback) holds(inputs string, now time.Time) bool {
	return s.resting && s.inputs == inputs && (s.retryAt.IsZero() || now.Before(s.retryAt))
}

// setbacks is keyed by name, and only the worker that holds a name touches its setback.
type setbacks struct{ byName sync.Map }

func (s *setbacks) get(name string) *setback {
	stored, _ := s.byName.LoadOrStore(name, &setback{})
	found, _ := stored.(*setback)
	return found
}

func (s *setbacks) forget(name string) { s.byName.Delete(name) }
