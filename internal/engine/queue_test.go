package engine

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/utils/clock"
)

func expect[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func named(name string) task { return task{key: Key{Name: name}} }

// takeAll starts every task that the workers allow, and returns their names.
func takeAll(q *queue, workers int) []string {
	var names []string
	for t, ok := q.take(0, workers); ok; t, ok = q.take(0, workers) {
		names = append(names, t.key.Name)
	}
	return names
}

func TestQueueHandsOutEachKeyOnceAndInOrder(t *testing.T) {
	q := newQueue(clock.RealClock{}, false)
	for _, name := range []string{"b", "a", "b", "c"} {
		q.add(named(name))
	}
	expect(t, []string{"b", "a"}, takeAll(q, 2))
	q.finish(named("a"), outcome{})
	expect(t, []string{"c"}, takeAll(q, 2))
}

func TestAKeyAddedWhileItRuns(t *testing.T) {
	tests := map[string]struct {
		dryRun bool
		want   []string
	}{
		"runs again afterwards":      {false, []string{"a"}},
		"is left alone in a dry run": {true, nil},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			q := newQueue(clock.RealClock{}, tc.dryRun)
			q.add(named("a"))
			takeAll(q, 2)
			q.add(named("a"))
			q.add(named("a"))
			expect(t, nil, takeAll(q, 2))
			q.finish(named("a"), outcome{})
			expect(t, tc.want, takeAll(q, 2))
		})
	}
}

func TestQueueForgetsAKeyThatIsDone(t *testing.T) {
	q := newQueue(clock.RealClock{}, false)
	q.add(named("a"))
	takeAll(q, 1)
	q.finish(named("a"), outcome{})
	expect(t, 0, len(q.entries)+len(q.idle))
}

func TestRetriesBackOffUntilASuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(clock.RealClock{}, false)
		q.add(named("a"))
		takeAll(q, 1)
		delay := func(o outcome) time.Duration {
			finished := time.Now()
			q.finish(named("a"), o)
			for len(takeAll(q, 1)) == 0 {
				<-q.wake
			}
			return time.Since(finished)
		}
		failure := outcome{err: errors.New("broken")}
		for failures := range 100 {
			expect(t, min(firstRetry<<min(failures, 20), lastRetry), delay(failure))
		}
		expect(t, time.Second, delay(outcome{err: failure.err, Result: Result{RequeueAfter: time.Second}}))
		expect(t, time.Hour, delay(outcome{Result: Result{RequeueAfter: time.Hour}}))
		expect(t, firstRetry, delay(failure))
	})
}

func TestAnEarlierPassCancelsTheRequestedOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(clock.RealClock{}, false)
		for _, o := range []outcome{{Result: Result{RequeueAfter: time.Minute}}, {}} {
			q.add(named("a"))
			takeAll(q, 1)
			q.finish(named("a"), o)
		}
		<-time.After(time.Hour)
		expect(t, nil, takeAll(q, 1))
	})
}
