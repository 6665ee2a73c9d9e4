package queue

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/queue/api"
)

// statusWorld runs the status controller on a fake cluster.
type statusWorld struct {
	*testing.T
	client.Client
	clock      *clocktesting.FakeClock
	controller engine.Controller
	writes     atomic.Int64
}

// newStatusWorld has the flavor f, the Cohort org with 4 CPUs, and in it the queues q0, q1 and so on, with 4 each.
func newStatusWorld(t *testing.T, queues int) *statusWorld {
	t.Helper()
	scheme, err := engine.Scheme([]engine.Plugin{Plugin()})
	if err != nil {
		t.Fatal(err)
	}
	objects := []client.Object{
		&api.ResourceFlavor{ObjectMeta: metav1.ObjectMeta{Name: "f"}},
		&api.Cohort{ObjectMeta: metav1.ObjectMeta{Name: "org"}, Spec: api.CohortSpec{ResourceGroups: fourCPUs(), FairSharing: &api.FairSharing{}}},
	}
	for i := range queues {
		name := fmt.Sprint("q", i)
		objects = append(objects,
			&api.ClusterQueue{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: api.ClusterQueueSpec{CohortName: "org", ResourceGroups: fourCPUs()}},
			&api.LocalQueue{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}, Spec: api.LocalQueueSpec{ClusterQueue: name}})
	}
	w := &statusWorld{T: t, clock: clocktesting.NewFakeClock(time.Unix(1e9, 0))}
	server := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithStatusSubresource(&api.ClusterQueue{}, &api.LocalQueue{}, &api.Cohort{}).Build()
	counting := interceptor.NewClient(server, interceptor.Funcs{
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, obj client.Object, patch client.Patch, opts ...client.SubResourcePatchOption) error {
			w.writes.Add(1)
			return c.Status().Patch(ctx, obj, patch, opts...)
		},
	})
	w.Client, w.controller = server, statusController(engine.Env{Client: counting, Clock: w.clock})
	return w
}

func fourCPUs() []api.ResourceGroup {
	return []api.ResourceGroup{{
		CoveredResources: []corev1.ResourceName{corev1.ResourceCPU},
		Flavors:          []api.FlavorQuotas{{Name: "f", Resources: []api.ResourceQuota{{Name: corev1.ResourceCPU, NominalQuota: resource.MustParse("4")}}}},
	}}
}

// gangIn is charged so many CPUs of the flavor, or waits for them if that is empty.
func gangIn(queue, name, flavor, cpus string) *gangapi.PodGang {
	list := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpus)}
	standing := &gangapi.QueueStatus{LocalQueue: queue, ClusterQueue: queue, Pending: list}
	if flavor != "" {
		standing.Pending, standing.Usage = nil, map[string]corev1.ResourceList{flavor: list}
		standing.Flavors = map[string]gangapi.Flavors{"w": {corev1.ResourceCPU: flavor}}
	}
	return &gangapi.PodGang{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name, UID: types.UID(name)}, Status: gangapi.PodGangStatus{Queue: standing}}
}

func (w *statusWorld) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *statusWorld) see(gang *gangapi.PodGang, deleted bool) {
	w.controller.Watches[0].Observe(gang, deleted)
}

func (w *statusWorld) passAfter(d time.Duration) engine.Result {
	w.Helper()
	w.clock.Step(d)
	result, err := w.controller.Reconcile(w.Context(), engine.Key{})
	w.must(err)
	return result
}

func (w *statusWorld) queues(name string) (*api.ClusterQueue, *api.LocalQueue) {
	w.Helper()
	cluster, local := &api.ClusterQueue{}, &api.LocalQueue{}
	w.must(w.Get(w.Context(), client.ObjectKey{Name: name}, cluster))
	w.must(w.Get(w.Context(), client.ObjectKey{Namespace: "team", Name: name}, local))
	return cluster, local
}

func TestStatusesSumUpTheGangs(t *testing.T) {
	w := newStatusWorld(t, 2)
	_, local := w.queues("q0")
	history := &api.LocalQueueFairSharingStatus{WeightedShare: 7}
	local.Status.FairSharing = history
	w.must(w.Status().Update(t.Context(), local))
	shows := func(want string) {
		t.Helper()
		w.passAfter(time.Minute)
		cluster, local := w.queues("q0")
		got := fmt.Sprint(cluster.Status.Workloads, local.Status.Workloads, " share ", cluster.Status.FairSharing.WeightedShare)
		for i, flavor := range cluster.Status.FlavorsUsage {
			got += fmt.Sprintf(", %s %s %s %s", flavor.Name, &flavor.Resources[0].Total, &flavor.Resources[0].Borrowed, &local.Status.FlavorsUsage[i].Resources[0].Total)
		}
		if diff := cmp.Diff(want, got) + cmp.Diff(history, local.Status.FairSharing) + cmp.Diff(cluster.Status.FlavorsUsage, cluster.Status.FlavorsReservation); diff != "" {
			t.Error(diff)
		}
	}
	shows("{0 0 0} {0 0 0} share 0, f 0 0 0")

	ended := gangIn("q0", "ended", "", "1")
	ended.Status.Queue.Pending = nil
	gangs := []*gangapi.PodGang{
		gangIn("q0", "a", "f", "3"), gangIn("q0", "b", "f", "4500m"), gangIn("q0", "c", "removed", "1"), gangIn("q0", "d", "", "9"), gangIn("q1", "e", "f", "1"), ended,
	}
	for _, gang := range gangs {
		w.see(gang, false)
	}
	// It borrows 3.5 of the 12 in the tree. Nobody lends the flavor that was removed.
	shows("{1 3 3} {1 3 3} share 292, f 7500m 3500m 7500m, removed 1 1 1")
	before := w.writes.Load()
	if w.passAfter(time.Minute); w.writes.Load() != before {
		t.Errorf("a pass after no change made %d writes", w.writes.Load()-before)
	}
	for _, gang := range gangs {
		w.see(gang, true)
	}
	shows("{0 0 0} {0 0 0} share 0, f 0 0 0")
}

func TestABurstCostsFewStatusWrites(t *testing.T) {
	const queues, gangs, length = 30, 15_000, 15 * time.Second
	w := newStatusWorld(t, queues)
	var last engine.Result
	for i := range gangs {
		w.see(gangIn(fmt.Sprint("q", i%queues), fmt.Sprint(i), "", "1"), false)
		last = w.passAfter(length / gangs)
	}
	w.passAfter(last.RequeueAfter)
	if most := int64(length.Seconds())*statusWritesPerSecond + statusWriteBurst + 4*queues; w.writes.Load() > most {
		t.Errorf("got %d writes, want at most %d", w.writes.Load(), most)
	}
	if cluster, _ := w.queues("q29"); cluster.Status.PendingWorkloads != gangs/queues {
		t.Errorf("in the end %d wait, want %d", cluster.Status.PendingWorkloads, gangs/queues)
	}
	t.Log(w.writes.Load(), "writes")
}

func TestABusyQueueGetsOneStatusASecond(t *testing.T) {
	const gangs, seconds = 3000, 30
	w := newStatusWorld(t, 1)
	w.passAfter(0)
	before := w.writes.Load()
	for i := range gangs {
		w.see(gangIn("q0", fmt.Sprint(i), "", "1"), false)
		w.passAfter(seconds * time.Second / gangs)
	}
	// A pass writes to the ClusterQueue and to the LocalQueue.
	if passes := (w.writes.Load() - before) / 2; passes < seconds || passes > seconds+statusPassBurst {
		t.Errorf("got %d statuses in %d s", passes, seconds)
	}
}

func BenchmarkCountingGangs(b *testing.B) {
	s := &statusWriter{gangs: map[types.UID]*gangapi.PodGang{}}
	for i := range 15_000 {
		s.observe(gangIn(fmt.Sprint("q", i%30), fmt.Sprint(i), []string{"", "f"}[i%2], "1"), false)
	}
	for b.Loop() {
		s.count()
	}
}

func TestPlanFinalizers(t *testing.T) {
	for name, tc := range map[string]struct {
		agent, charged, deleting, bears bool
		want                            []string
	}{
		"an agent guards an idle queue":          {agent: true, want: []string{"q true", "f true"}},
		"on demand an idle queue goes at once":   {bears: true, want: []string{"q false", "f false"}},
		"on demand a queue in use is guarded":    {charged: true, want: []string{"q true", "f true"}},
		"both stay while a job is charged":       {agent: true, charged: true, deleting: true, bears: true},
		"the flavor outlasts its queue":          {agent: true, deleting: true, bears: true, want: []string{"q false"}},
		"what is being deleted can gain no more": {agent: true, charged: true, deleting: true},
	} {
		object := func(name string) (meta metav1.ObjectMeta) {
			if meta.Name = name; tc.deleting {
				meta.DeletionTimestamp = &metav1.Time{Time: time.Unix(1e9, 0)}
			}
			if tc.bears {
				meta.Finalizers = []string{api.FinalizerInUse}
			}
			return meta
		}
		counted := newTally()
		if counted.add(gangIn("q", "waits", "", "1")); tc.charged {
			counted.add(gangIn("q", "runs", "f", "1"))
		}
		var got []string
		for _, change := range planFinalizers(cohort.Objects{
			ClusterQueues: []*api.ClusterQueue{{ObjectMeta: object("q"), Spec: api.ClusterQueueSpec{ResourceGroups: fourCPUs()}}},
			Flavors:       []*api.ResourceFlavor{{ObjectMeta: object("f")}},
		}, counted, tc.agent) {
			got = append(got, fmt.Sprint(change.object.GetName(), " ", change.keep))
		}
		if !kube.Same(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
