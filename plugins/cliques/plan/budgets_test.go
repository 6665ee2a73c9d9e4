package plan

import (
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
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
		"a lost pod uses the budget up":        {func(l *Layout) { unplace(l, "s-0-g-2-w-0") }, map[string]int32{"s-0-spare": 2, "s-0-g": 10}},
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
