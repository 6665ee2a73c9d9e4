package plan

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// BudgetedReplicas is how many of a set's replicas get disruption budgets. For every
// change of a pod, the controller manager goes through all budgets of its namespace.
const BudgetedReplicas = 100

// WantedBudgets returns one for each clique and scaling group that serves, and has pods to spare. A budget
// for any other would allow no eviction, and so block every drain. PlanPods must have run.
func (l *Layout) WantedBudgets() []*policyv1.PodDisruptionBudget {
	var budgets []*policyv1.PodDisruptionBudget
	add := func(r *Replica, name, label string, copies [][]*Clique, minimum int) {
		cliques := slices.Concat(copies...)
		if !slices.ContainsFunc(cliques, (*Clique).hasNodes) || !all(cliques, (*Clique).serves) || l.Observed.budgeted(cliques) {
			return
		}
		if _, spare := sparePods(copies, minimum, func(c *Clique) int32 { return c.Size }); spare == 0 {
			return
		}
		// What waits for capacity is left out, or it would use up the budget for good.
		running := kube.Filter(copies, func(members []*Clique) bool { return slices.ContainsFunc(members, (*Clique).hasNodes) })
		for len(running) < minimum {
			running = append(running, copies[0])
		}
		pods, spare := sparePods(running, minimum, func(c *Clique) int32 { return max(count(c.Pods, scheduled), c.Minimum) })
		budget := &policyv1.PodDisruptionBudget{ObjectMeta: l.childMeta(name, "pcs-pdb", r), Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:     &metav1.LabelSelector{MatchLabels: kube.Merge(kube.JobLabels(l.Set.Name), map[string]string{label: name})},
			MinAvailable: ptr.To(intstr.FromInt32(pods - spare)),
			// A pod that serves nobody is no reason to hold a drain up.
			UnhealthyPodEvictionPolicy: ptr.To(policyv1.AlwaysAllow),
		}}
		budget.Labels[gangapi.LabelPreemptible] = "true"
		budgets = append(budgets, budget)
	}
	for _, r := range l.Replicas {
		if r.Index >= BudgetedReplicas || l.Set.Spec.Suspend {
			break
		}
		for _, c := range r.Standalone {
			add(r, c.Name, api.LabelClique, [][]*Clique{{c}}, 1)
		}
		for _, g := range r.Groups {
			add(r, g.Name, api.LabelGroup, g.all(), g.Minimum())
		}
	}
	return budgets
}

func (c *Clique) serves() bool {
	return cmp.Or(c.Template.Spec.PodSpec.RestartPolicy, corev1.RestartPolicyAlways) == corev1.RestartPolicyAlways
}

// sparePods counts the pods of a group's copies, and how many of them may go, whichever they are, while
// the minimum of copies stays available. A budget counts only pods, so it must assume that they hit the weakest cliques.
func sparePods(copies [][]*Clique, minimum int, size func(*Clique) int32) (pods, spare int32) {
	// toBreak is the fewest losses that take each copy below its minimum.
	toBreak := make([]int32, len(copies))
	for i, members := range copies {
		for _, c := range members {
			if pods += size(c); c.Minimum > 0 && (toBreak[i] == 0 || size(c)-c.Minimum+1 < toBreak[i]) {
				toBreak[i] = size(c) - c.Minimum + 1
			}
		}
	}
	slices.Sort(toBreak)
	for _, losses := range toBreak[:min(len(copies)-minimum+1, len(copies))] {
		spare += losses
	}
	return pods, max(spare-1, 0)
}

// budgeted reports whether somebody else's budget selects a pod of the cliques. The API server evicts no pod that has two.
func (o *Observed) budgeted(cliques []*Clique) bool {
	return slices.ContainsFunc(o.OtherBudgets, func(selector labels.Selector) bool {
		return slices.ContainsFunc(cliques, func(c *Clique) bool {
			return slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return selector.Matches(labels.Set(pod.Labels)) })
		})
	})
}

// UpdateBudget brings a budget up to date.
func UpdateBudget(live, wanted *policyv1.PodDisruptionBudget) {
	kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
	live.Spec = wanted.Spec
}
