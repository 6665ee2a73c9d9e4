package cli

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-grove/grove/internal/engine"
)

// ErrTimedOut is what Await returns when its time is up.
var ErrTimedOut = errors.New("timed out")

// Await asks done until it says yes or fails, and reconciles the namespace meanwhile where no agent runs. A limit of 0 is none.
func (c *Connection) Await(ctx context.Context, namespace string, limit time.Duration, done func(context.Context) (bool, error)) error {
	d, err := c.app.newDriver(c.cluster, engine.Options{Scope: engine.Scope{Namespace: namespace}})
	if err != nil {
		return err
	}
	defer d.Close()
	d.optional = true
	answered := c.app.Clock.Now()
	deadline := (*timeout)(&limit).deadline(answered)
	for pause := firstLook; ; pause = min(pause*5/4, lastLook) {
		finished := false
		if err = d.settle(ctx, deadline); err == nil || errors.Is(err, engine.ErrUnsettled) {
			finished, err = done(ctx)
		}
		now := c.app.Clock.Now()
		switch {
		case err == nil && finished:
			return nil
		case err == nil:
			answered = now
		case !transient(err) || now.Sub(answered) > outageLimit:
			return err
		}
		if !deadline.IsZero() && !now.Before(deadline) {
			return ErrTimedOut
		}
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-c.app.Clock.After(pause):
		}
	}
}
