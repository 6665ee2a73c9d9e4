package await

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"
)

func TestAWaitEndsOnlyWhenThereIsNoAnswerForLong(t *testing.T) {
	down := errors.New("down")
	for name, tc := range map[string]struct {
		answers func(waited time.Duration) bool
		want    error
		after   time.Duration
	}{
		"never an answer":                         {func(time.Duration) bool { return false }, down, giveUpAfter},
		"none after the first hour":               {func(waited time.Duration) bool { return waited < time.Hour }, down, time.Hour + giveUpAfter},
		"an outage of ten minutes in each twenty": {func(waited time.Duration) bool { return waited/(10*time.Minute)%2 == 1 }, context.DeadlineExceeded, 3 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				ctx, cancel := context.WithTimeout(t.Context(), 3*time.Hour)
				defer cancel()
				start := time.Now()
				err := retry(ctx, slog.New(slog.DiscardHandler), "a hint", func(report func(string)) (bool, error) {
					if !tc.answers(time.Since(start)) {
						return false, down
					}
					report("waiting for a parent")
					return false, nil
				})
				if waited := time.Since(start); !errors.Is(err, tc.want) || (waited-tc.after).Abs() > 2*time.Second {
					t.Errorf("got %v after %v, want %v after %v", err, waited, tc.want, tc.after)
				}
			})
		})
	}
}
