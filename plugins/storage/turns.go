package storage

import (
	"slices"
	"sync"
)

// perBackend is how many of its volumes are served at once while a backend answers.
const perBackend = 4

// turns queues volumes by backend, in order of arrival. A backend that has yet to answer, or whose last
// call timed out, gets one worker, so that an array that hangs leaves the others alone. Waiting takes none.
type turns struct {
	// wake brings a pass over a volume whose turn has come. That pass must end in leave.
	wake func(name string)

	mu        sync.Mutex
	tickets   []*ticket
	answering map[string]bool
}

type ticket struct {
	name, backend string
	admitted      bool
}

func newTurns(wake func(name string)) *turns {
	return &turns{wake: wake, answering: map[string]bool{}}
}

// take reports whether it is a volume's turn. If not, the volume keeps its place, and will be woken.
func (t *turns) take(name, backend string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if i := t.index(name); i >= 0 && t.tickets[i].backend == backend {
		return t.tickets[i].admitted
	}
	// An earlier object of this name may have queued for another backend.
	t.remove(name)
	mine := &ticket{name: name, backend: backend, admitted: t.room(backend) > 0}
	t.tickets = append(t.tickets, mine)
	return mine.admitted
}

// leave gives up a volume's turn or its place, if it has either.
func (t *turns) leave(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(name)
}

// heard notes whether a backend has answered in time.
func (t *turns) heard(backend string, answered bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.answering[backend] = answered
	t.admit(backend)
}

func (t *turns) index(name string) int {
	return slices.IndexFunc(t.tickets, func(other *ticket) bool { return other.name == name })
}

func (t *turns) remove(name string) {
	if i := t.index(name); i >= 0 {
		backend := t.tickets[i].backend
		t.tickets = slices.Delete(t.tickets, i, i+1)
		t.admit(backend)
	}
}

func (t *turns) room(backend string) int {
	room := 1
	if t.answering[backend] {
		room = perBackend
	}
	for _, other := range t.tickets {
		if other.admitted && other.backend == backend {
			room--
		}
	}
	return room
}

func (t *turns) admit(backend string) {
	room := t.room(backend)
	for _, next := range t.tickets {
		if room > 0 && !next.admitted && next.backend == backend {
			next.admitted = true
			room--
			t.wake(next.name)
		}
	}
}
