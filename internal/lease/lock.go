package lease

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"github.com/kubectl-grove/grove/internal/kube"
)

// lock adds our roles to client-go's election, which by itself retries any
// error for ever and notices a new holder only at the renew deadline.
type lock struct {
	resourcelock.Interface
	candidate *Candidate
	abort     context.CancelCauseFunc

	// tried says that a claim was sent, which may have been stored although held is false.
	held, tried bool
	transitions atomic.Int64
	// agentRenewal is the first renewal seen of an agent that our clock calls dead.
	agentRenewal time.Time
}

func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err != nil {
		if !apierrors.IsNotFound(err) {
			l.failed(err)
		}
		return nil, nil, err
	}
	holder := record.HolderIdentity
	switch {
	case holder == l.Identity():
	case l.candidate.role == SoleAgent && isAgent(holder):
		record.HolderIdentity = ""
	case l.held:
		l.abort(ErrLost)
	case l.candidate.role == Plugin && isAgent(holder):
		if l.agentRenewal.IsZero() {
			l.agentRenewal = record.RenewTime.Time
		}
		// A second renewal proves the agent live, however far the clocks are apart.
		if fresh(record, l.candidate.clock.Now()) || !record.RenewTime.Time.Equal(l.agentRenewal) {
			l.abort(ErrAgentLive)
		}
	}
	return record, raw, nil
}

func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	err := l.Interface.Create(ctx, record)
	if apierrors.IsNotFound(err) {
		l.abort(kube.ErrNotInstalled)
	}
	return l.stored(record, err)
}

func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.stored(record, l.Interface.Update(ctx, record))
}

func (l *lock) stored(record resourcelock.LeaderElectionRecord, err error) error {
	l.tried = true
	switch {
	case err == nil:
		l.held = true
		l.candidate.renewed.Store(&record.RenewTime.Time)
		l.transitions.Store(int64(record.LeaderTransitions))
	case !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err):
		l.failed(err)
	}
	return err
}

// failed ends a wait that cannot succeed, or that a person is watching. A holder rides out errors until the renew deadline.
func (l *lock) failed(err error) {
	if !l.held && (l.candidate.role == Plugin || apierrors.IsForbidden(err)) {
		l.abort(fmt.Errorf("take the Lease: %w", err))
	}
}

// release spares the next holder the wait for the Lease to expire, which is all that a failure here costs.
func (l *lock) release(ctx context.Context) {
	if !l.tried {
		return
	}
	// A renewal that was cancelled in flight may still land, and cause one conflict.
	for range 2 {
		record, _, err := l.Interface.Get(ctx)
		if err != nil || record.HolderIdentity != l.Identity() {
			return
		}
		record.HolderIdentity = ""
		if !apierrors.IsConflict(l.Interface.Update(ctx, *record)) {
			return
		}
	}
}
