package engine

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestSpacingCountsFromTheStartOfAPass(t *testing.T) {
	tests := map[string]struct{ spacing, takes, want time.Duration }{
		"none":                     {0, time.Millisecond, time.Millisecond},
		"a short pass rests":       {300 * time.Millisecond, time.Millisecond, 300 * time.Millisecond},
		"a long one need not":      {300 * time.Millisecond, 2 * time.Second, 2 * time.Second},
		"no key rests for so long": {time.Hour, time.Millisecond, maxSpacing},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var starts []time.Time
				e, _ := newEngine(false, func(_ context.Context, e *Engine, pass int) (Result, error) {
					if starts = append(starts, time.Now()); pass == 1 {
						e.queue.add(task{})
					}
					time.Sleep(tc.takes)
					return Result{Spacing: tc.spacing}, nil
				})
				if _, err := e.Settle(t.Context(), time.Time{}); err != nil || len(starts) != 2 {
					t.Fatalf("%d passes, and the error %v", len(starts), err)
				}
				expect(t, tc.want, starts[1].Sub(starts[0]))
			})
		})
	}
}
