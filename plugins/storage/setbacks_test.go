package storage

import (
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/storage/api"
	"github.com/kubectl-grove/grove/plugins/storage/cmi"
)

func TestRetriesSlowDownUntilSomethingChanges(t *testing.T) {
	var (
		s      setback
		delays []time.Duration
	)
	now := time.Unix(0, 0)
	fail := func(code codes.Code) {
		s.batch(nil, "a")
		s.note(outcome{failure: &cmi.Error{Code: code}})
		s.rest(now)
	}
	for range 10 {
		fail(codes.Unknown)
		if !s.holds("a", s.retryAt.Add(-1)) || s.holds("a", s.retryAt) || s.holds("b", now) {
			t.Fatalf("%+v holds at the wrong times", s)
		}
		delays, now = append(delays, s.retryAt.Sub(now)/firstRetry), s.retryAt
	}
	if want := []time.Duration{1, 2, 4, 8, 16, 32, 64, 128, 240, 240}; !slices.Equal(delays, want) || s.since.Unix() != 0 {
		t.Errorf("got delays %d since %v, want %d since the first", delays, s.since, want)
	}
	if fail(codes.InvalidArgument); !s.holds("a", now.AddDate(1, 0, 0)) || s.holds("b", now) {
		t.Errorf("a refusal must hold until the inputs change: %+v", s)
	}
}

func TestTheWaitForAProviderCountsFromTheLaterOfDeletionAndFailure(t *testing.T) {
	r := &labelReconciler{cluster: cluster{settings: settings{abandonAfter: 10 * time.Second}}}
	rt := &api.ResourceTopology{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Unix(100, 0))}}
	for failingSince, want := range map[time.Time]time.Time{{}: {}, time.Unix(1, 0): time.Unix(110, 0), time.Unix(500, 0): time.Unix(510, 0)} {
		if got := r.abandonAt(rt, &setback{since: failingSince}); !got.Equal(want) {
			t.Errorf("failing since %v: got %v, want %v", failingSince, got, want)
		}
	}
}
