package engine

import (
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/clock"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	firstRetry = 20 * time.Millisecond
	lastRetry  = time.Minute
	// settleRetries is how often an on-demand run retries a key before it reports the error.
	settleRetries = 6
	// What is in flight is retried at least every inFlightRetry, and an on-demand run stays for it
	// through inFlightPatience of errors: time enough for a gang to be bound or rolled back.
	inFlightRetry    = 2 * time.Second
	inFlightPatience = 2 * time.Minute
	// idlePasses in a row that write nothing make a key count as settled although
	// it is queued again: a busy cluster never stops sending events.
	idlePasses = 10
)

type task struct {
	controller int
	key        Key
}

// outcome is what one pass over a task came to.
type outcome struct {
	Result
	err   error
	wrote bool
}

type entry struct {
	queued, running bool
	timer           clock.Timer
	last            outcome
	failures        streak
}

// streak is the passes in a row that have failed.
type streak struct {
	count int
	since time.Time
	// outage says that the API server was in trouble. As it comes back, it denies everything for a moment.
	outage bool
}

func (s *streak) add(err error, now time.Time) {
	if s.count++; s.count == 1 {
		s.since = now
	}
	s.outage = s.outage || (kube.Transient(err) && !apierrors.IsConflict(err))
}

// retrying reports whether an on-demand run stays for another attempt after a pass that failed.
func (e *entry) retrying(now time.Time) bool {
	switch err := e.last.err; {
	case err == nil, !e.failures.outage && (kube.Denied(err) || apierrors.IsUnauthorized(err)):
		return false
	case e.last.InFlight:
		return now.Sub(e.failures.since) < inFlightPatience
	}
	return e.failures.count < settleRetries
}

// queue holds the work of all controllers. Unlike client-go's, it can tell when none is left.
type queue struct {
	clock clock.WithDelayedExecution
	// once runs each task a single time, for dry runs, whose writes never show.
	once bool
	// wake is signalled when a task may have become ready, or the work may have run out.
	wake chan struct{}

	mu      sync.Mutex
	entries map[task]*entry
	ready   map[int][]task
	running map[int]int
	ran     map[task]bool
	// idle counts each task's passes since any task last wrote, for one's write may be another's work.
	idle map[task]int
}

func newQueue(c clock.WithDelayedExecution, once bool) *queue {
	return &queue{
		clock: c, once: once, wake: make(chan struct{}, 1),
		entries: map[task]*entry{}, ready: map[int][]task{}, running: map[int]int{}, ran: map[task]bool{}, idle: map[task]int{},
	}
}

func (q *queue) signal() {
	select {
	case q.wake <- struct{}{}:
	default:
	}
}

func (q *queue) add(t task) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.ran[t] {
		return
	}
	e := q.entries[t]
	if e == nil {
		e = &entry{}
		q.entries[t] = e
	}
	if !e.queued && !e.running {
		q.ready[t.controller] = append(q.ready[t.controller], t)
		q.signal()
	}
	e.queued = true
}

// take hands out a controller's next task, unless all its workers are busy.
func (q *queue) take(controller, workers int) (task, bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.ready[controller]) == 0 || q.running[controller] >= workers {
		return task{}, false
	}
	t := q.ready[controller][0]
	q.ready[controller] = q.ready[controller][1:]
	q.running[controller]++
	e := q.entries[t]
	e.queued, e.running = false, true
	if e.timer != nil {
		e.timer.Stop()
	}
	if q.once {
		q.ran[t] = true
	}
	return t, true
}

func (q *queue) finish(t task, o outcome) {
	q.mu.Lock()
	defer q.mu.Unlock()
	defer q.signal()
	q.running[t.controller]--
	e := q.entries[t]
	e.running, e.last = false, o
	if q.once {
		return
	}

	switch {
	case o.wrote:
		clear(q.idle)
	case (o.InFlight || o.Requeue) && o.err == nil:
		delete(q.idle, t)
	default:
		q.idle[t]++
	}
	if o.err == nil {
		e.failures = streak{}
	} else {
		e.failures.add(o.err, q.clock.Now())
		o.RequeueWithin(min(firstRetry<<min(e.failures.count-1, 16), lastRetry))
		if o.InFlight {
			o.RequeueWithin(inFlightRetry)
		}
	}
	switch {
	case e.queued || o.Requeue && o.err == nil:
		e.queued = true
		q.ready[t.controller] = append(q.ready[t.controller], t)
	case o.RequeueAfter > 0:
		e.timer = q.clock.AfterFunc(o.RequeueAfter, func() { q.add(t) })
	case len(o.Unfinished) == 0:
		delete(q.entries, t)
		delete(q.idle, t)
	}
}

// progress sums up the queue for an on-demand run.
type progress struct {
	// busy: more passes are due. inFlight: stopping now could leave something half done.
	busy, inFlight bool
	unfinished     []string
	errs           []error
}

func (q *queue) progress() progress {
	q.mu.Lock()
	defer q.mu.Unlock()
	var p progress
	now := q.clock.Now()
	for t, e := range q.entries {
		failing, retrying := e.last.err != nil, e.retrying(now)
		waiting := e.last.InFlight && (!failing || retrying)
		if !q.once && (waiting || retrying) {
			p.busy = true
		}
		if (e.queued || e.running) && q.idle[t] < idlePasses {
			p.busy = true
		}
		p.inFlight = p.inFlight || (!q.once && waiting)
		p.unfinished = append(p.unfinished, e.last.Unfinished...)
		if failing {
			p.errs = append(p.errs, e.last.err)
		}
	}
	return p
}

// resume makes every queued task count as work again, and reports whether there is any.
func (q *queue) resume() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	clear(q.idle)
	queued := false
	for _, e := range q.entries {
		queued = queued || e.queued
	}
	return queued
}
