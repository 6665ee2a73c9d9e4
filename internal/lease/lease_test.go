package lease

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/go-logr/logr"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// simulate runs a test on a simulated clock, with a context that silences client-go's log and ends a wait that is stuck.
func simulate(t *testing.T, name string, test func(ctx context.Context, t *testing.T, s *server)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(logr.NewContext(t.Context(), logr.Discard()), 10*time.Minute)
			defer cancel()
			test(ctx, t, &server{})
		})
	})
}

func nothing(context.Context, bool) error { return nil }

// occupy returns once the candidate holds the Lease, which it keeps until ctx ends.
func occupy(ctx context.Context, c *Candidate) {
	holding := make(chan struct{})
	go func() {
		_ = c.Hold(ctx, func(ctx context.Context, _ bool) error {
			close(holding)
			<-ctx.Done()
			return nil
		})
	}()
	<-holding
}

func expectError(t *testing.T, want, got error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCandidatesTakeTurns(t *testing.T) {
	for name, role := range map[string]Role{"plugins": Plugin, "agents": Agent} {
		simulate(t, name, func(ctx context.Context, t *testing.T, s *server) {
			var holders atomic.Int32
			var all sync.WaitGroup
			for range 4 {
				c := s.candidate(t, role)
				all.Go(func() {
					expectError(t, nil, c.Hold(ctx, func(context.Context, bool) error {
						defer holders.Add(-1)
						if holders.Add(1) > 1 {
							t.Error("two hold the Lease")
						}
						<-time.After(2 * duration)
						return nil
					}))
				})
			}
			all.Wait()
			if holder := s.holder(); holder != "" {
				t.Errorf("%s did not give the Lease back", holder)
			}
		})
	}
}

func TestAPluginGivesUpOnALiveAgent(t *testing.T) {
	for name, ahead := range map[string]time.Duration{"clocks agree": 0, "its clock is ahead": time.Hour, "its clock is behind": -time.Hour} {
		simulate(t, name, func(ctx context.Context, t *testing.T, s *server) {
			agent, plugin := s.candidate(t, Agent), s.candidate(t, Plugin)
			plugin.clock = skewed{ahead: ahead}
			occupy(ctx, agent)
			expectError(t, ErrAgentLive, plugin.Hold(ctx, func(context.Context, bool) error {
				t.Error("the plugin ran")
				return nil
			}))
			if holder := s.holder(); holder != agent.Identity() {
				t.Errorf("the holder is %q, want the agent", holder)
			}
		})
	}
}

func TestTakingOverFromASilentHolder(t *testing.T) {
	tests := map[string]struct {
		role   Role
		holder string
		ago    time.Duration
		// waits says that the holder is first watched for a whole duration.
		waits bool
	}{
		"a plugin, from a dead agent":     {Plugin, "agent/old", time.Hour, true},
		"a plugin, from a killed plugin":  {Plugin, "plugin/old", 0, true},
		"a plugin, from nobody":           {Plugin, "", 0, false},
		"an agent, from a killed agent":   {Agent, "agent/old", 0, true},
		"a sole agent, from its own past": {SoleAgent, "agent/old", 0, false},
		"a sole agent, from a plugin":     {SoleAgent, "plugin/old", 0, true},
	}
	for name, tc := range tests {
		simulate(t, name, func(ctx context.Context, t *testing.T, s *server) {
			s.give(tc.holder, tc.ago)
			start := time.Now()
			expectError(t, nil, s.candidate(t, tc.role).Hold(ctx, nothing))
			if waited := time.Since(start); (waited >= duration) != tc.waits {
				t.Errorf("took over after %v", waited)
			}
		})
	}
}

func TestWorkStopsWithTheLease(t *testing.T) {
	tests := map[string]struct {
		mishap func(*server)
		within time.Duration
	}{
		"at the next renewal if it is taken": {func(s *server) { s.give("plugin/other", 0) }, 3 * time.Second},
		"before it expires if the server is down": {func(s *server) {
			s.change(func() { s.refusal = apierrors.NewServiceUnavailable("down") })
		}, duration},
	}
	for name, tc := range tests {
		for who, role := range map[string]Role{"a plugin ": Plugin, "an agent ": Agent, "a sole agent ": SoleAgent} {
			simulate(t, who+name, func(ctx context.Context, t *testing.T, s *server) {
				expectError(t, ErrLost, s.candidate(t, role).Hold(ctx, func(ctx context.Context, _ bool) error {
					tc.mishap(s)
					select {
					case <-ctx.Done():
					case <-time.After(tc.within):
						t.Error("the work goes on")
					}
					return ctx.Err()
				}))
				if s.holder() == "" {
					t.Error("gave back a Lease that it had lost")
				}
			})
		}
	}
}

func TestTheLeaseIsKept(t *testing.T) {
	simulate(t, "through a short outage", func(ctx context.Context, t *testing.T, s *server) {
		failure := errors.New("the work's own")
		expectError(t, failure, s.candidate(t, Plugin).Hold(ctx, func(context.Context, bool) error {
			s.change(func() { s.refusal = apierrors.NewServiceUnavailable("down") })
			<-time.After(renewDeadline / 2)
			s.change(func() { s.refusal = nil })
			<-time.After(duration)
			return failure
		}))
	})
	simulate(t, "until cancelled work has returned", func(ctx context.Context, t *testing.T, s *server) {
		interrupted, interrupt := context.WithCancel(ctx)
		expectError(t, context.Canceled, s.candidate(t, Plugin).Hold(interrupted, func(context.Context, bool) error {
			interrupt()
			patience, cancel := context.WithTimeout(ctx, 3*duration)
			defer cancel()
			expectError(t, context.DeadlineExceeded, s.candidate(t, Plugin).Hold(patience, nothing))
			return nil
		}))
	})
}

func TestAWaitThatCannotSucceedEnds(t *testing.T) {
	forbidden := apierrors.NewForbidden(coordinationv1.Resource("leases"), Name, errors.New("no"))
	down := apierrors.NewServiceUnavailable("down")
	is := func(target error) func(error) bool { return func(err error) bool { return errors.Is(err, target) } }
	tests := map[string]struct {
		role    Role
		refusal *apierrors.StatusError
		want    func(error) bool
	}{
		"without the namespace":          {Plugin, apierrors.NewNotFound(coordinationv1.Resource("namespaces"), ""), is(kube.ErrNotInstalled)},
		"without permission":             {Agent, forbidden, apierrors.IsForbidden},
		"for a plugin, without a server": {Plugin, down, apierrors.IsServiceUnavailable},
		"but an agent keeps trying":      {Agent, down, is(context.DeadlineExceeded)},
	}
	for name, tc := range tests {
		simulate(t, name, func(ctx context.Context, t *testing.T, s *server) {
			s.refusal = tc.refusal
			if err := s.candidate(t, tc.role).Hold(ctx, nothing); !tc.want(err) {
				t.Errorf("got %v", err)
			}
		})
	}
}

func TestAClaimWhoseReplyWasLostIsGivenBack(t *testing.T) {
	simulate(t, "plugin", func(ctx context.Context, t *testing.T, s *server) {
		s.lostReply = apierrors.NewTimeoutError("late", 0)
		if err := s.candidate(t, Plugin).Hold(ctx, nothing); !apierrors.IsTimeout(err) {
			t.Errorf("got %v, want the timeout", err)
		}
		if holder := s.holder(); holder != "" {
			t.Errorf("%s keeps the next command waiting", holder)
		}
	})
}

func TestUnbroken(t *testing.T) {
	simulate(t, "only if nobody came between", func(ctx context.Context, t *testing.T, s *server) {
		me, other := s.candidate(t, Plugin), s.candidate(t, Plugin)
		hold := func(when string, want bool) {
			expectError(t, nil, me.Hold(ctx, func(_ context.Context, unbroken bool) error {
				if unbroken != want {
					t.Errorf("%s: unbroken is %t", when, unbroken)
				}
				return nil
			}))
		}
		hold("at first", false)
		hold("twice in a row", true)
		expectError(t, nil, other.Hold(ctx, nothing))
		hold("after another", false)
		hold("in a row again", true)
		s.change(func() { s.lease = nil })
		expectError(t, nil, other.Hold(ctx, nothing))
		hold("after another made the Lease anew", false)
	})
}

func TestCurrent(t *testing.T) {
	tests := map[string]struct {
		holder string
		ago    time.Duration
		want   Holder
	}{
		"no Lease":       {},
		"an agent":       {"agent/a", duration - time.Second, Holder{Identity: "agent/a", Agent: true}},
		"a plugin":       {"plugin/p", 0, Holder{Identity: "plugin/p"}},
		"a silent agent": {"agent/a", duration, Holder{}},
	}
	mapper := meta.NewDefaultRESTMapper(nil)
	mapper.Add(coordinationv1.SchemeGroupVersion.WithKind("Lease"), meta.RESTScopeNamespace)
	for name, tc := range tests {
		simulate(t, name, func(ctx context.Context, t *testing.T, s *server) {
			if tc.holder != "" {
				s.give(tc.holder, tc.ago)
			}
			reader, err := client.New(s.config(), client.Options{Mapper: mapper})
			if err != nil {
				t.Fatal(err)
			}
			if got, err := Current(ctx, reader, time.Now()); err != nil || got != tc.want {
				t.Errorf("got %+v and %v, want %+v", got, err, tc.want)
			}
		})
	}
}
