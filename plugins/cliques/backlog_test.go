package cliques

import (
	"slices"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// settledBacklog has given every replica its first pass.
func settledBacklog(t *testing.T, replicas int32, podsEach int64) (*backlog, *api.PodCliqueSet) {
	t.Helper()
	set := &api.PodCliqueSet{Spec: api.PodCliqueSetSpec{Replicas: replicas}}
	b := (&backlogs{}).of(engine.Key{Name: "set"})
	b.reset(set, workload.Topology{}, slices.Repeat([]plan.Summary{{Pods: podsEach}}, int(replicas)), sets.New[int32]())
	var visited []int32
	for b.busy() {
		batch := b.take(set, time.Time{})
		if pods := int64(len(batch)-1) * podsEach; pods >= podsPerList {
			t.Fatalf("a pass took on %d replicas of %d pods", len(batch), podsEach)
		}
		visited = append(visited, batch...)
	}
	if len(visited) != int(replicas) || sets.New(visited...).Len() != int(replicas) {
		t.Fatalf("visited %v of %d replicas", visited, replicas)
	}
	return b, set
}

func TestAnEventCostsOneReplica(t *testing.T) {
	b, set := settledBacklog(t, 1000, 8)
	b.add(700, 700)
	if got := b.take(set, time.Time{}); !slices.Equal(got, []int32{700}) || b.busy() {
		t.Errorf("took %v, busy %v", got, b.busy())
	}
}

func TestAReplicaLargerThanAPassIsTakenWhole(t *testing.T) {
	b, set := settledBacklog(t, 3, 5000)
	b.add(2, 0)
	for _, want := range []int32{2, 0} {
		if got := b.take(set, time.Time{}); !slices.Equal(got, []int32{want}) {
			t.Errorf("took %v, want %d", got, want)
		}
	}
}

func TestFailedAndDueReplicasReturnWithNoEvent(t *testing.T) {
	b, set := settledBacklog(t, 10, 1)
	due := time.Unix(100, 0)
	b.summaries[3].Recheck = due
	b.retry(7)
	if b.busy() {
		t.Error("a retry would not wait for its back-off")
	}
	if got := b.take(set, due.Add(-time.Second)); !slices.Equal(got, []int32{7}) {
		t.Errorf("before it is due, took %v", got)
	}
	if got := b.take(set, due); !slices.Equal(got, []int32{3}) {
		t.Errorf("when it is due, took %v", got)
	}
}
