package storage

import (
	"sync"
	"time"

	"github.com/kubectl-grove/grove/plugins/storage/api"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = time.Minute
)

// setback is a run of failed passes over one ResourceTopology. It is kept in memory, so a new agent tries at once.
type setback struct {
	// inputs is what the last pass was based on. When that changes, waiting is over.
	inputs string
	since  time.Time
	delay  time.Duration
	// retryAt is zero where the same request would only be refused again.
	retryAt time.Time
	// hung says that the last pass waited out a deadline.
	hung bool
}

// after returns the setback as it stands after one more failure.
func (s setback) after(failure error, inputs string, now time.Time) setback {
	if s.since.IsZero() {
		s.since = now
	}
	s.inputs, s.delay, s.retryAt = inputs, min(max(2*s.delay, firstRetry), lastRetry), time.Time{}
	s.hung = reasonOf(failure) == api.ReasonTimeout
	if reasonOf(failure) != api.ReasonRefused {
		s.retryAt = now.Add(s.delay)
	}
	return s
}

// holds reports whether the provider is to be left in peace. Without it, the status that reports a failure would bring the next.
func (s setback) holds(inputs string, now time.Time) bool {
	return s.inputs == inputs && (s.retryAt.IsZero() || now.Before(s.retryAt))
}

// setbacks is keyed by name.
type setbacks struct{ byName sync.Map }

func (s *setbacks) get(name string) setback {
	stored, _ := s.byName.Load(name)
	found, _ := stored.(setback)
	return found
}

func (s *setbacks) set(name string, value setback) { s.byName.Store(name, value) }

func (s *setbacks) forget(name string) { s.byName.Delete(name) }
