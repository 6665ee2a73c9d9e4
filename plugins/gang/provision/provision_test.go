package provision

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

type podsByName = map[string]*corev1.Pod

// twoRoles is a gang that needs two of a's three pods and b's one, all alike and gated.
func twoRoles() (*api.PodGang, podsByName) {
	g := &api.PodGang{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "g", UID: "uid"}}
	g.Spec.PodGroups = []api.PodGroup{
		{Name: "a", MinReplicas: 2, PodReferences: []api.NamespacedName{{Name: "a2"}, {Name: "a1"}, {Name: "a0"}}},
		{Name: "b", MinReplicas: 1, PodReferences: []api.NamespacedName{{Name: "b0"}}},
	}
	pods := podsByName{}
	for _, name := range []string{"a0", "a1", "a2", "b0"} {
		pods[name] = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{Hostname: name}}
		podspec.AddGate(&pods[name].Spec)
	}
	return g, pods
}

// needAmong finds the gang's members in a cluster that has these pods.
func needAmong(t *testing.T, g *api.PodGang, pods podsByName) need {
	t.Helper()
	cluster := fake.NewClientBuilder()
	for _, pod := range pods {
		pod.Namespace = g.Namespace
		cluster.WithObjects(pod.DeepCopy())
	}
	for _, group := range g.Spec.PodGroups {
		for i := range group.PodReferences {
			group.PodReferences[i].Namespace = g.Namespace
		}
	}
	groups, err := members.Of(t.Context(), cluster.Build(), g)
	if err != nil {
		t.Fatal(err)
	}
	return needOf(g, groups)
}

func TestNeedOfSelectedPods(t *testing.T) {
	tests := map[string]struct {
		change func(podsByName)
		// want counts by the name of a sample, which a template lacks.
		want map[string]int64
	}{
		"the first ranks make the minimum": {func(podsByName) {}, map[string]int64{"a2": 2, "b0": 1}},
		"a held job has only templates":    {func(m podsByName) { clear(m) }, map[string]int64{"": 3}},
		"so has a later stage":             {func(m podsByName) { delete(m, "b0") }, map[string]int64{"a2": 2, "": 1}},
		"a pod that has failed is replaced": {func(m podsByName) {
			m["b0"].Spec.SchedulingGates, m["b0"].Status.Phase = nil, corev1.PodFailed
		}, map[string]int64{"a2": 2, "": 1}},
		"one that has succeeded is not": {func(m podsByName) {
			m["b0"].Spec.SchedulingGates, m["b0"].Status.Phase = nil, corev1.PodSucceeded
		}, map[string]int64{"a2": 2}},
		"another job's pod is no member": {func(m podsByName) { m["b0"].Labels["job"] = "other" }, map[string]int64{"a2": 2, "": 1}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			g, pods := twoRoles()
			g.Spec.PodTemplates = []api.PodTemplate{{Name: "t"}}
			for i := range g.Spec.PodGroups {
				group := &g.Spec.PodGroups[i]
				group.Selection = &api.PodSelection{MatchLabels: map[string]string{"job": "j", "role": group.Name}, Replicas: int32(group.Size())}
				for rank, ref := range group.PodReferences {
					pods[ref.Name].Labels = kube.Merge(group.Selection.MatchLabels, map[string]string{"rank": strconv.Itoa(rank)})
				}
				group.PodReferences, group.Rank, group.PodTemplate = nil, api.RankBy("rank"), "t"
			}
			tc.change(pods)
			got := map[string]int64{}
			for _, s := range needAmong(t, g, pods) {
				got[s.sample.Name] += s.count
			}
			expect(t, tc.want, got)
		})
	}
}

func TestNeed(t *testing.T) {
	tests := map[string]struct {
		change func(podsByName)
		want   map[string]int64
	}{
		"like pods share a set, and extras are left out": {func(podsByName) {}, map[string]int64{"a0": 3}},
		"unlike pods do not":                             {func(m podsByName) { m["a1"].Spec.NodeSelector = map[string]string{"gpu": "big"} }, map[string]int64{"a0": 2, "a1": 1}},
		"nor do roles whose labels may matter": {func(m podsByName) {
			for _, pod := range m {
				pod.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{}}
			}
		}, map[string]int64{"a0": 2, "b0": 1}},
		"a released pod needs nothing":      {func(m podsByName) { m["a2"].Spec.SchedulingGates = nil }, map[string]int64{"a0": 2}},
		"half a minimum is never asked for": {func(m podsByName) { delete(m, "b0") }, map[string]int64{}},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			g, pods := twoRoles()
			tc.change(pods)
			got := map[string]int64{}
			for _, s := range needAmong(t, g, pods).merged() {
				got[s.sample.Name] = s.count
			}
			if diff := cmp.Diff(tc.want, got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestAWholeGangNeedsItsExtras(t *testing.T) {
	g, pods := twoRoles()
	g.Status.Conditions = []metav1.Condition{{Type: api.ConditionScheduled, Status: metav1.ConditionTrue}}
	for _, name := range []string{"a0", "a1", "b0"} {
		pods[name].Spec.SchedulingGates = nil
	}
	g.Spec.PodTemplates, g.Spec.PodGroups[1].PodTemplate = []api.PodTemplate{{Name: "t"}}, "t"
	g.Spec.PodGroups[1].PodReferences = []api.NamespacedName{{Name: "b0"}, {Name: "b1"}, {Name: "b2"}}
	got := map[string]int64{}
	for _, s := range needAmong(t, g, pods) {
		got[s.sample.Name] = s.count
	}
	expect(t, map[string]int64{"a2": 1, "": 2}, got)
}

func TestAllowance(t *testing.T) {
	limit := &corev1.ResourceQuota{Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("5")}}}
	a := allowance{quotas: []*corev1.ResourceQuota{limit}, left: quota.Hard([]*corev1.ResourceQuota{limit})}
	existing := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "has-its-quota"}}
	n := need{{sample: existing, count: 7}, {sample: &corev1.Pod{}, count: 3}, {sample: &corev1.Pod{}, count: 3}}
	expect(t, []bool{true, false}, []bool{a.holds(n[:2]), a.holds(n)})
	expect(t, []int64{12, 8, 0}, []int64{a.cut(n, 100).pods(), a.cut(n, 8).pods(), a.cut(n, -1).pods()})
}

func TestSomebodyElsesRequestCoversTheFirstRun(t *testing.T) {
	g, _ := twoRoles()
	original, cached := &corev1.Pod{}, &corev1.Pod{}
	expect(t, false, booked(g, cached))
	original.Annotations = map[string]string{"cluster-autoscaler.kubernetes.io/consume-provisioning-request": "theirs"}
	keepBooking(original, cached)
	expect(t, true, booked(g, cached))
	g.Status.WholeSince = &metav1.Time{}
	expect(t, false, booked(g, cached))
}

func TestRequestsStopBuyingNodesInVain(t *testing.T) {
	var rec record
	for range 2 * maxWasted {
		rec = rec.in(reasonFailed, "").nextRequest()
	}
	for range maxWasted {
		expect(t, "", rec.Reported)
		rec = rec.in(reasonExpired, "").nextRequest()
	}
	expect(t, reasonGivenUp, rec.Reported)
}

func expect[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestDigestFollowsTheNeed(t *testing.T) {
	g, pods := twoRoles()
	first := needAmong(t, g, pods).digest(g)
	delete(pods, "a0")
	if needAmong(t, g, pods).digest(g) != first {
		t.Error("a pod's like took its place, and the digest changed")
	}
	g.Spec.PodGroups[0].MinReplicas--
	if needAmong(t, g, pods).digest(g) == first {
		t.Error("the minimum shrank, and the digest stayed")
	}
}

func TestObjects(t *testing.T) {
	g, pods := twoRoles()
	pods["b0"].Labels, pods["b0"].Spec.NodeSelector = map[string]string{"role": "b"}, map[string]string{"gpu": "big"}
	request := newRequest(g, "r", "class", needAmong(t, g, pods).merged())
	wantSpec := map[string]any{"provisioningClassName": "class", "podSets": []any{
		map[string]any{"count": int64(2), "podTemplateRef": map[string]any{"name": "r-0"}},
		map[string]any{"count": int64(1), "podTemplateRef": map[string]any{"name": "r-1"}},
	}}
	if diff := cmp.Diff(wantSpec, request.Object["spec"]); diff != "" {
		t.Errorf("request (-want +got):\n%s", diff)
	}
	wantTemplate := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: pods["b0"].Labels}, Spec: corev1.PodSpec{NodeSelector: pods["b0"].Spec.NodeSelector}}
	if diff := cmp.Diff(wantTemplate, newTemplate(g, "r-1", pods["b0"]).Template); diff != "" {
		t.Errorf("template (-want +got):\n%s", diff)
	}
}

func TestState(t *testing.T) {
	at := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	tests := map[string]struct {
		conditions   map[string]string
		attempt      int
		reason       reason
		backoff, age time.Duration
	}{
		"new":                    {nil, 0, "ProvisioningRequested", 0, answerWithin - time.Second},
		"unanswered":             {nil, 0, "ProvisioningUnanswered", 0, answerWithin},
		"accepted":               {map[string]string{"Accepted": "True", "Failed": "False"}, 0, "ProvisioningAccepted", 0, time.Hour},
		"the autoscaler retries": {map[string]string{"Accepted": "True", "Provisioned": "False"}, 0, "ProvisioningPending", 0, time.Hour},
		"provisioned":            {map[string]string{"Provisioned": "True"}, 0, "Provisioned", 0, time.Hour},
		"failed":                 {map[string]string{"Failed": "True"}, 0, "ProvisioningFailed", time.Minute, time.Hour},
		"expired again":          {map[string]string{"Provisioned": "True", "BookingExpired": "True"}, 2, "ProvisioningExpired", 4 * time.Minute, time.Hour},
		"the backoff is bounded": {map[string]string{"CapacityRevoked": "True"}, 99, "ProvisioningRevoked", 30 * time.Minute, time.Hour},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			var conditions []any
			for kind, status := range tc.conditions {
				conditions = append(conditions, map[string]any{"type": kind, "status": status, "lastTransitionTime": at.Format(time.RFC3339)})
			}
			request := newRequest(&api.PodGang{}, "r", defaultClass, nil)
			request.Object["status"] = map[string]any{"conditions": conditions}
			request.SetCreationTimestamp(metav1.NewTime(at))
			var retryAt time.Time
			if tc.backoff > 0 {
				retryAt = at.Add(tc.backoff)
			}
			if got, err := stateOf(request, tc.attempt, at.Add(tc.age)); err != nil || got.reason != tc.reason || !got.retryAt.Equal(retryAt) {
				t.Errorf("got %+v, %v; want %s, to be retried at %s", got, err, tc.reason, retryAt)
			}
		})
	}
}

// bareCluster serves no ProvisioningRequest, and counts how often it is asked.
type bareCluster struct {
	client.Reader
	calls int
}

func (c *bareCluster) List(context.Context, client.ObjectList, ...client.ListOption) error {
	c.calls++
	return &meta.NoKindMatchError{}
}

func TestAnAbsentKindIsRemembered(t *testing.T) {
	cluster, clock := &bareCluster{}, clocktesting.NewFakePassiveClock(time.Now())
	r := &reconciler{env: engine.Env{Live: cluster, Clock: clock}}
	g, _ := twoRoles()
	for i, step := range []struct {
		wait  time.Duration
		calls int
	}{{0, 1}, {rediscover - time.Second, 1}, {time.Second, 2}} {
		clock.SetTime(clock.Now().Add(step.wait))
		if _, _, err := r.requests(t.Context(), g); err != nil || cluster.calls != step.calls {
			t.Errorf("pass %d: got %d calls and %v, want %d calls", i, cluster.calls, err, step.calls)
		}
	}
}

func TestATeamsGangNeedsOnlyWhatItsQueueFunds(t *testing.T) {
	g, pods := twoRoles()
	g.Status.Conditions = []metav1.Condition{{Type: api.ConditionScheduled, Status: metav1.ConditionFalse, Reason: string(api.ReasonNeverFits)}}
	g.Status.Queue = &api.QueueStatus{LocalQueue: "team"}
	expect(t, false, lacksRoom(g))
	expect(t, 0, needAmong(t, g, pods).pods())

	spot := map[string]string{"pool": "spot"}
	g.Status.Queue.AwaitingNodes = map[string]api.FundedPods{"a": {Count: 2, NodeSelector: spot}, "b": {Count: 1}}
	n := needAmong(t, g, pods).merged()
	expect(t, true, lacksRoom(g))
	expect(t, []int64{2, 1}, []int64{n[0].count, n[1].count})
	expect(t, []map[string]string{spot, nil, nil}, []map[string]string{n[0].sample.Spec.NodeSelector, n[1].sample.Spec.NodeSelector, pods["a0"].Spec.NodeSelector})

	delete(g.Status.Queue.AwaitingNodes, "b")
	expect(t, 0, needAmong(t, g, pods).pods())
	g.Status.Conditions[0].Status = metav1.ConditionTrue
	expect(t, 2, needAmong(t, g, pods).pods())
}
