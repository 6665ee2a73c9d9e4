package plan

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

func budgetsOf(l *Layout) map[string]int32 {
	minimums := map[string]int32{}
	for _, budget := range l.WantedBudgets() {
		minimums[budget.Name] = budget.Spec.MinAvailable.IntVal
	}
	return minimums
}

func TestWhichRolesGetABudget(t *testing.T) {
	unplace := func(l *Layout, prefix string) {
		for _, c := range l.Cliques {
			for _, pod := range c.Pods {
				if strings.HasPrefix(pod.Spec.Hostname, prefix) {
					pod.Spec.NodeName = ""
				}
			}
		}
	}
	for name, tc := range map[string]struct {
		change func(*Layout)
		want   map[string]int32
	}{
		"those that serve, with pods to spare": {func(*Layout) {}, map[string]int32{"s-0-spare": 2, "s-0-g": 10}},
		"a replica without nodes is no spare":  {func(l *Layout) { unplace(l, "s-0-g-2-") }, map[string]int32{"s-0-spare": 2, "s-0-g": 7}},
		"nor is one that has lost a pod":       {func(l *Layout) { unplace(l, "s-0-g-2-w-0") }, map[string]int32{"s-0-spare": 2, "s-0-g": 7}},
		"not a set that waits":                 {func(l *Layout) { unplace(l, "s-") }, nil},
		"not beyond the first replicas":        {func(l *Layout) { l.Replicas[0].Index = BudgetedReplicas }, nil},
		"not where the user has one": {func(l *Layout) {
			l.Observed.OtherBudgets = []labels.Selector{labels.SelectorFromSet(labels.Set{api.LabelClique: "s-0-g-1-l"})}
		}, map[string]int32{"s-0-spare": 2}},
	} {
		t.Run(name, func(t *testing.T) {
			l := simulate(t, []api.GroupTemplate{{Name: "g", CliqueNames: []string{"l", "w"}, Replicas: ptr.To[int32](3)}},
				clique("spare", 5, 2, ""), clique("needed", 2, 2, ""), clique("batch", 3, 1, corev1.RestartPolicyNever), clique("l", 1, 1, ""), clique("w", 3, 3, ""),
			).settle()
			if tc.change(l); !maps.Equal(budgetsOf(l), tc.want) {
				t.Errorf("got %v, want %v", budgetsOf(l), tc.want)
			}
		})
	}
}

// A group has a budget exactly if it can spare any one pod, and no evictions that the budget allows take it below its minimum.
func TestABudgetKeepsTheMinimum(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		sizes := func(name string) (size, minimum int32) {
			size = rapid.Int32Range(1, 3).Draw(t, name)
			return size, rapid.Int32Range(1, size).Draw(t, "the minimum of "+name)
		}
		copies, needed := sizes("g")
		a, leastA := sizes("a")
		b, leastB := sizes("b")
		s := simulate(t, []api.GroupTemplate{{Name: "g", CliqueNames: []string{"a", "b"}, Replicas: &copies, MinAvailable: &needed}},
			clique("a", a, leastA, ""), clique("b", b, leastB, ""))
		l := s.settle()
		minimum, budgeted := budgetsOf(l)["s-0-g"]
		if spares := copies > needed || (a > leastA && b > leastB); budgeted != spares || int(minimum) >= len(s.Pods) {
			t.Fatalf("got the budgets %v for %d pods", budgetsOf(l), len(s.Pods))
		}
		if !budgeted {
			return
		}
		for _, host := range rapid.Permutation(slices.Sorted(maps.Keys(s.made))).Draw(t, "evictions")[minimum:] {
			s.pod(host).Status.Conditions = nil
		}
		if !l.Groups[0].Available() {
			t.Fatalf("a minAvailable of %d lets the group fall below its minimum", minimum)
		}
	})
}

// evicts does what the eviction API would, and leaves a replacement that finds no node.
func (s *simulation) evicts(l *Layout, host string) bool {
	s.Helper()
	pod := s.pod(host)
	for _, budget := range l.WantedBudgets() {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil {
			s.Fatal(err)
		}
		selected := func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) }
		if selected(pod) && kube.PodReady(pod) && count(kube.Filter(s.Pods, selected), kube.PodReady) <= budget.Spec.MinAvailable.IntVal {
			return false
		}
	}
	pod.Spec.NodeName, pod.Status = "", corev1.PodStatus{Phase: corev1.PodPending}
	return true
}

func TestAGroupsBrokenReplicaBlocksNoDrain(t *testing.T) {
	group := func(replicas int32) *simulation {
		return simulate(t, []api.GroupTemplate{{Name: "g", CliqueNames: []string{"w"}, Replicas: &replicas}}, clique("w", 3, 3, ""))
	}
	s := group(2)
	l := s.settle()
	if !s.evicts(l, "s-0-g-1-w-0") || !s.evicts(l, "s-0-g-1-w-1") || !s.evicts(l, "s-0-g-1-w-2") || s.evicts(l, "s-0-g-0-w-0") {
		t.Error("want all pods of the replica that is down evicted, and none of the last that serves")
	}

	s = group(3)
	l = s.settle()
	for _, pod := range l.Groups[0].Copies[2][0].Pods {
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Started: ptr.To(true)}}}
	}
	if !s.evicts(l, "s-0-g-1-w-0") || s.evicts(l, "s-0-g-0-w-0") {
		t.Error("beside a replica that is never ready, want one of the two that serve evicted")
	}
}

// An evicted pod's replacement must go to the node that is drained, for as long as any other pod is there.
func TestPodsThatMustShareANodeBlockNoDrain(t *testing.T) {
	for name, tc := range map[string]struct {
		level api.Domain
		of    func(*api.SetTemplate) **api.TopologyConstraint
		want  []string
	}{
		"a clique":               {"host", func(s *api.SetTemplate) **api.TopologyConstraint { return &s.Cliques[0].TopologyConstraint }, []string{"s-0-one", "s-0-two"}},
		"a group's only replica": {"host", func(s *api.SetTemplate) **api.TopologyConstraint { return &s.ScalingGroups[0].TopologyConstraint }, []string{"s-0-a", "s-0-two"}},
		"one of two replicas":    {"host", func(s *api.SetTemplate) **api.TopologyConstraint { return &s.ScalingGroups[1].TopologyConstraint }, []string{"s-0-a", "s-0-one", "s-0-two"}},
		"the set":                {"host", func(s *api.SetTemplate) **api.TopologyConstraint { return &s.TopologyConstraint }, nil},
		"the set, on a rack":     {"rack", func(s *api.SetTemplate) **api.TopologyConstraint { return &s.TopologyConstraint }, []string{"s-0-a", "s-0-one", "s-0-two"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := simulate(t, []api.GroupTemplate{{Name: "one", CliqueNames: []string{"b"}}, {Name: "two", CliqueNames: []string{"c"}, Replicas: ptr.To[int32](2)}},
				clique("a", 3, 2, ""), clique("b", 3, 2, ""), clique("c", 2, 2, ""))
			l := s.settle()
			*tc.of(&l.Set.Spec.Template) = &api.TopologyConstraint{Pack: &api.Pack{Required: tc.level}}
			l.Observed.Topology.Binding = &topologyapi.ClusterTopologyBinding{}
			l.Observed.Topology.Binding.Spec.Levels = []topologyapi.Level{{Domain: "rack", Key: "rack"}, {Domain: "host", Key: corev1.LabelHostname}}
			if got := slices.Sorted(maps.Keys(budgetsOf(l))); !slices.Equal(got, tc.want) {
				t.Errorf("got budgets for %v, want %v", got, tc.want)
			}
		})
	}
}
