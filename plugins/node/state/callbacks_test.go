package state

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/watcher"
)

func TestDelivery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		i := New(Options{Cluster: watcher.Cluster{Log: slog.New(slog.DiscardHandler)}})
		var calls []string
		expect := func(what, want string) {
			t.Helper()
			synctest.Wait()
			if got := fmt.Sprint(calls); got != want {
				t.Errorf("%s: got %s, want %s", what, got, want)
			}
			calls = nil
		}
		listed := func(pods int) {
			i.mu.Lock()
			defer i.mu.Unlock()
			i.pods = make([]Pod, pods)
			i.onPods.due.Send()
		}
		record := func(name string) func(context.Context, Snapshot) {
			return func(_ context.Context, s Snapshot) { calls = append(calls, fmt.Sprint(name, len(s.Pods))) }
		}
		release := make(chan struct{})
		if err := errors.Join(
			i.OnPods("a", record("a")),
			i.OnPods("slow", func(context.Context, Snapshot) { <-release }),
			i.OnPods("broken", func(context.Context, Snapshot) { panic("a test of recovery") }),
			i.OnPods("b", record("b")),
			i.OnNodeSLO("a", func(ctx context.Context, _ api.NodeSLOSpec, s Snapshot) { record("slo")(ctx, s) }),
		); err != nil {
			t.Fatal(err)
		}
		if err := i.OnPods("a", record("again")); !errors.Is(err, ErrNameTaken) {
			t.Errorf("a second callback of one name: got %v", err)
		}

		listed(1)
		expect("before the start", "[]")
		i.startCallbacks(t.Context(), &sync.WaitGroup{})
		expect("what was pending", "[a1]")
		for pods := 2; pods <= 5; pods++ {
			listed(pods)
		}
		i.onSLO.due.Send()
		expect("another type goes ahead", "[slo5]")
		close(release)
		expect("one snapshot for all, then the burst as one", "[b1 a5 b5]")

		if err := i.OnPods("late", record("late")); err != nil {
			t.Fatal(err)
		}
		expect("no replay", "[]")
		listed(6)
		expect("the next change", "[a6 b6 late6]")
	})
}

func TestNothingIsKnownAtFirst(t *testing.T) {
	i := New(Options{})
	if i.HasSynced() || i.Node() != nil || len(i.Pods()) > 0 || i.NodeSLO() != nil || i.Topology() != nil || i.VolumeName("a", "b") != "" {
		t.Error("a getter has an answer")
	}
	if got := *i.NodeMetricSpec().CollectPolicy.ReportIntervalSeconds; got != 60 {
		t.Errorf("the interval is %d", got)
	}
}

func TestPod(t *testing.T) {
	if (Pod{}).Key() != "" || (Pod{}).IsRunningOrPending() {
		t.Error("the zero Pod has a key, or runs")
	}
	for phase, want := range map[corev1.PodPhase]bool{corev1.PodPending: true, corev1.PodRunning: true, corev1.PodFailed: false, "": false} {
		if got := (Pod{Pod: &corev1.Pod{Status: corev1.PodStatus{Phase: phase}}}).IsRunningOrPending(); got != want {
			t.Errorf("%q: got %t", phase, got)
		}
	}
}
