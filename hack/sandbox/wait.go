package main

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const pollInterval = 100 * time.Millisecond

// finalError ends a wait early: the condition can no longer come true.
type finalError struct{ error }

// waitFor polls check until it returns nil. On a timeout it reports what check last objected to.
func waitFor(ctx context.Context, what string, timeout time.Duration, check func(context.Context) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %s", timeout))
	defer cancel()
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	var objection error
	for {
		err := check(ctx)
		if err == nil {
			return nil
		}
		if final, ok := errors.AsType[finalError](err); ok {
			return final.error
		}
		// A check that the deadline cut short says less than the one before it.
		if objection == nil || ctx.Err() == nil {
			objection = err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w: %w", what, context.Cause(ctx), objection)
		case <-ticker.C:
		}
	}
}
