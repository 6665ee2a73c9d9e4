package logs

import (
	"context"
	"errors"
)

var errDrained = errors.New("all has been read")

// FollowToEnd writes lines as they come, of pods that are not restarted. It returns
// once each has ended and been read, or is gone, and so at once if there is none.
func (r *Reader) FollowToEnd(ctx context.Context) error {
	pods, version, err := r.list(ctx)
	if err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	f := r.newFollower(abort)
	f.see(ctx, true, pods...)
	f.running.Go(func() { f.watch(ctx, version) })
	for more := true; more; {
		more = f.anyUnread() && f.pause(ctx)
	}
	abort(errDrained)
	f.running.Wait()
	if cause := context.Cause(ctx); !errors.Is(cause, errDrained) {
		return cause
	}
	return errors.Join(f.failures...)
}

func (f *follower) anyUnread() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, t := range f.tails {
		if !t.drained.Load() {
			return true
		}
	}
	return false
}
