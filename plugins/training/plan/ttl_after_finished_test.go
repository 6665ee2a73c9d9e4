package plan

import (
	"testing"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

func TestTTLIsHeldWhileSuspended(t *testing.T) {
	s := simulate(tfJob(sizes{api.Worker: 1}, ""))
	s.job.Policy().TTLSecondsAfterFinished = ptr.To[int32](60)
	s.exit("j-worker-0", 0)
	if s.settle(); !s.plan().ExpiresAt().Equal(s.now.Add(time.Minute)) {
		t.Errorf("got %s, want a minute after %s", s.plan().ExpiresAt(), s.now)
	}
	if s.job.Policy().Suspend = true; !s.plan().ExpiresAt().IsZero() {
		t.Errorf("a suspended job expires at %s", s.plan().ExpiresAt())
	}
}
