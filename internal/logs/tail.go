package logs

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	// toleratedFailures keeps a stream that drops and comes back from being reported.
	toleratedFailures = 2
	// mostPauses caps the back-off.
	mostPauses = 10
	// noRun is before a container's first.
	noRun int32 = -1
)

// tail follows one container through all its runs.
type tail struct {
	follower *follower
	changed  chan struct{}

	mu     sync.Mutex
	source source
	gone   bool
	// drained says that a run has ended and been read.
	drained atomic.Bool

	// The rest belongs to the goroutine that follows.

	// oldRun was there when the command began, so that Tail and Since apply to it.
	oldRun int32
	// readUpTo is the last run of which no more is wanted.
	readUpTo int32
	// asked says that a request has been made before.
	asked   bool
	printed cursor
	// held is an unfinished line, which the next stream may bring whole.
	held     *line
	failures int
	failure  error
}

func newTail(f *follower, s source, atStart bool) *tail {
	t := &tail{follower: f, source: s, changed: make(chan struct{}, 1), oldRun: noRun, readUpTo: noRun}
	if run := s.run(); atStart && run.started {
		t.oldRun, t.readUpTo = run.number, run.number-1
	}
	return t
}

func (t *tail) update(s source) {
	t.mu.Lock()
	defer t.mu.Unlock()
	moved := s.run() != t.source.run()
	if t.source = s; moved {
		t.wake()
	}
}

func (t *tail) markGone() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.gone = true
	t.wake()
}

func (t *tail) wake() {
	select {
	case t.changed <- struct{}{}:
	default:
	}
}

func (t *tail) latest() (s source, gone bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.source, t.gone
}

// follow returns when the pod is gone or ctx ends, with the failure that it has not recovered from.
func (t *tail) follow(ctx context.Context) error {
	defer t.release()
	for ctx.Err() == nil {
		s, gone := t.latest()
		if gone {
			break
		}
		var retry <-chan time.Time
		if run := s.run(); run.started && run.number > t.readUpTo {
			t.readRun(ctx, s, run)
			if run.number > t.readUpTo {
				retry = t.follower.Clock.After(time.Duration(min(1+t.failures, mostPauses)) * t.follower.Pause)
			}
		}
		select {
		case <-ctx.Done():
		case <-t.changed:
		case <-retry:
		}
	}
	return t.failure
}

func (t *tail) readRun(ctx context.Context, s source, current run) {
	f := t.follower
	if !f.acquire(ctx, !current.ended) {
		return
	}
	defer func() { <-f.slots }()
	if _, gone := t.latest(); gone {
		// By now its name may be another pod's.
		return
	}
	if before := current.number - 1; before > t.readUpTo && current.hasPrevious {
		// It may have ended while no stream was open. That the node has discarded it is no failure.
		request := t.resume(before)
		request.Previous = true
		if err := t.read(ctx, s, request); err != nil && !apierrors.IsBadRequest(err) {
			t.fail(ctx, s, err)
			return
		}
		t.readUpTo = before
	}

	request := t.resume(current.number)
	request.Follow = true
	switch err := t.read(ctx, s, request); {
	case err == nil && current.ended, current.neverRan(err):
		// The end of a stream alone proves nothing: a proxy or the kubelet may have closed it.
		t.readUpTo, t.failures, t.failure = current.number, 0, nil
		t.release()
		t.drained.Store(true)
	case err == nil:
		t.failures, t.failure = 0, nil
	default:
		t.fail(ctx, s, err)
	}
}

func (t *tail) fail(ctx context.Context, s source, err error) {
	switch {
	case ctx.Err() != nil:
	case apierrors.IsNotFound(err):
		// The watch is about to say so.
	case kube.Denied(err):
		t.follower.out.abort(err)
	default:
		if t.failures++; t.failures == toleratedFailures+1 {
			t.failure = s.failure(err)
			t.follower.out.note("warning: %v", t.failure)
		}
	}
}

// resume asks for what has not been printed of a run.
func (t *tail) resume(number int32) corev1.PodLogOptions {
	f := t.follower
	switch elapsed := f.Clock.Since(f.began); {
	case !t.printed.at.IsZero():
		return corev1.PodLogOptions{SinceTime: &metav1.Time{Time: t.printed.at}}
	case number != t.oldRun:
		return corev1.PodLogOptions{}
	case t.asked && f.Tail == 0:
		// No old line is wanted, and every new one.
		return corev1.PodLogOptions{SinceSeconds: wholeSeconds(elapsed)}
	default:
		return f.history(elapsed)
	}
}

func (t *tail) read(ctx context.Context, s source, request corev1.PodLogOptions) error {
	seen := t.printed
	t.asked = true
	return t.follower.read(ctx, s, request, func(l line) {
		if seen.repeats(l) {
			return
		}
		if t.held != nil && t.held.at.Equal(l.at) {
			t.held = nil
		}
		t.release()
		if l.unfinished {
			t.held = &l
			return
		}
		t.failures, t.failure = 0, nil
		t.print(l)
	})
}

// release prints the held line, of which no more will come.
func (t *tail) release() {
	if t.held != nil {
		t.print(*t.held)
		t.held = nil
	}
}

func (t *tail) print(l line) {
	s, _ := t.latest()
	t.follower.out.print(s.label, l)
	t.printed.advance(l)
}
