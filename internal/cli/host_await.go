package cli

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
)

// ErrTimedOut is what Await returns when its time is up.
var ErrTimedOut = errors.New("timed out")

// Await asks done until it says yes or fails, and reconciles the namespace meanwhile where no agent runs.
// In a cluster without Grove it only asks. A limit of 0 is none.
func (c *Connection) Await(ctx context.Context, namespace string, limit time.Duration, done func(context.Context) (bool, error)) error {
	d, err := c.app.newDriver(c.cluster, engine.Options{Scope: engine.Scope{Namespace: namespace}})
	if err != nil {
		return err
	}
	defer d.Close()
	d.optional = true
	answered := c.app.Clock.Now()
	deadline := (*timeout)(&limit).deadline(answered)
	installed := true
	settle := func() (err error) {
		if installed {
			err = d.settle(ctx, deadline)
		}
		if errors.Is(kube.Explain(err), kube.ErrNotInstalled) {
			c.app.note("Grove is not installed in this cluster, so nothing is reconciled during the wait.")
			installed, err = false, nil
		}
		return err
	}
	for pause := firstLook; ; pause = min(pause*5/4, lastLook) {
		finished := false
		if err = settle(); err == nil || errors.Is(err, engine.ErrUnsettled) {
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
