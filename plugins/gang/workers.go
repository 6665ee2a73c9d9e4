package gang

import (
	"context"
	"time"

	"github.com/kubectl-grove/grove/internal/engine"
)

// reconcileRelease applies a decision that changes pods.
func (r *reconciler) reconcileRelease(ctx context.Context, key engine.Key) (engine.Result, error) {
	g, w := r.takeRelease(key)
	if g == nil {
		return engine.Result{}, nil
	}
	err := r.apply(ctx, &w, r.env.Clock.Now())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.model.Confirm(w.released)
	if err != nil {
		// The decision stays assumed until the retry, so that the engine's backoff holds, and its patience.
		if g.stage = awaitingRetry; r.gangs[key] != g {
			r.forget(g)
		}
		r.inFlight.Delete(key)
		r.env.Wake(queueController, engine.Key{})
		return engine.Result{InFlight: w.InFlight || len(w.Delete) > 0}, err
	}
	return engine.Result{Then: func() { r.finish(g) }}, nil
}

func (r *reconciler) takeRelease(key engine.Key) (*gangState, write) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if g := r.gangs[key]; g != nil && g.stage == awaitingRetry {
		// Part of the last decision may have been written.
		r.forget(g)
		r.plan(key)
	}
	g := r.gangs[key]
	if g == nil || g.stage != awaitingWorker {
		return nil, write{}
	}
	g.stage = applying
	now := r.env.Clock.Now()
	due := r.statusDue(g, now)
	return g, write{Decision: g.decision, status: !due.IsZero() && !now.Before(due)}
}

// reconcileStatus writes a status that comes without any change of pods, once it is due.
func (r *reconciler) reconcileStatus(ctx context.Context, key engine.Key) (engine.Result, error) {
	g, w, result := r.takeStatus(key)
	if g == nil {
		return result, nil
	}
	return engine.Result{Then: func() { r.finish(g) }}, r.writeStatus(ctx, w)
}

func (r *reconciler) takeStatus(key engine.Key) (_ *gangState, _ write, result engine.Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	g, now := r.gangs[key], r.env.Clock.Now()
	if g == nil {
		return nil, write{}, result
	}
	if g.stage == applied {
		// A retry may come before the queue's pass.
		r.plan(engine.Key{})
	}
	if g.statusDue = (time.Time{}); g.stage != decided || r.gangs[key] != g {
		return nil, write{}, result
	}
	switch due := r.statusDue(g, now); {
	case due.IsZero():
		return nil, write{}, result
	case now.Before(due):
		g.statusDue = due
		result.RequeueWithin(due.Sub(now))
		return nil, write{}, result
	}
	d := g.decision
	r.model.Assume(d, now)
	g.report.writing(&d, now)
	g.stage, g.sent = applying, &d
	return g, write{Decision: d, status: true}, result
}

// finish is called once the events of the decision's writes have arrived.
func (r *reconciler) finish(g *gangState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forget(g)
}

func (r *reconciler) forget(g *gangState) {
	g.stage = applied
	r.feed()
	r.model.Forget(g.decision.Gang)
	r.env.Wake(queueController, engine.Key{})
}
