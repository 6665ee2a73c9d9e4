package admission

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
)

// victims knows, for one pass, which pods may be evicted and with which others.
type victims struct {
	gangs []*gang
	// strangers are the running pods of no gang.
	strangers []*placement.Pod
	gangOf    map[*placement.Pod]*gang
	budgets   map[string][]*budget
	taken     map[*placement.Pod]bool
}

type budget struct {
	placement.Budget
	object   *policyv1.PodDisruptionBudget
	selector labels.Selector
}

func newVictims(s Snapshot, gangs []*gang) *victims {
	v := &victims{gangs: gangs, gangOf: map[*placement.Pod]*gang{}, budgets: map[string][]*budget{}, taken: map[*placement.Pod]bool{}}
	for _, g := range gangs {
		for _, pod := range g.members(bound) {
			v.gangOf[pod] = g
		}
		for pod := range g.promised {
			v.gangOf[pod] = g
		}
	}
	for _, pod := range s.Pods {
		if object := pod.Object; v.gangOf[pod] == nil && object.Spec.NodeName != "" && !kube.Deleting(object) {
			v.strangers = append(v.strangers, pod)
		}
	}
	// A cache lists in no order, and an interrupted preemption should choose the same pods again.
	slices.SortFunc(v.strangers, func(a, b *placement.Pod) int {
		return cmp.Or(b.Object.CreationTimestamp.Compare(a.Object.CreationTimestamp.Time),
			cmp.Compare(a.Object.Namespace, b.Object.Namespace), cmp.Compare(a.Object.Name, b.Object.Name))
	})
	for _, object := range s.Budgets {
		if selector, err := metav1.LabelSelectorAsSelector(object.Spec.Selector); err == nil {
			b := &budget{object: object, selector: selector}
			if object.Status.ObservedGeneration >= object.Generation {
				b.Allowed = int(object.Status.DisruptionsAllowed)
			}
			v.budgets[object.Namespace] = append(v.budgets[object.Namespace], b)
		}
	}
	return v
}

// below lists what a gang of that priority may evict, youngest first.
func (v *victims) below(priority int32, preemptor *gang) []placement.Victim {
	var all []placement.Victim
	offer := func(pods ...*placement.Pod) {
		var victim placement.Victim
		for _, pod := range pods {
			if priorityOf(pod) >= priority || tiedToNode(pod) || kube.Paused(pod.Object) {
				return
			}
			if !kube.PodFinished(pod.Object) && !v.taken[pod] {
				victim.Pods = append(victim.Pods, placement.Occupant{Pod: pod, Node: pod.Object.Spec.NodeName, Budget: v.budgetOf(pod.Object)})
			}
		}
		if len(victim.Pods) > 0 {
			all = append(all, victim)
		}
	}
	for _, pod := range v.strangers {
		offer(pod)
	}
	for _, g := range slices.Backward(v.gangs) {
		// A gang with pods on their way to nodes cannot be taken whole.
		if g.replica == preemptor.replica || kube.Paused(g.Gang) || len(g.members(released))+len(g.Release) > 0 {
			continue
		}
		for _, pod := range g.members(surplus) {
			offer(pod)
		}
		whole := g.members(bound)
		if g.base == nil && len(whole) > 0 {
			// Scaled gangs are of no use without their base, and would keep it from its domain.
			for _, scaled := range g.peers() {
				whole = append(whole, scaled.members(bound)...)
			}
		}
		offer(whole...)
	}
	return all
}

// surplus picks the bound pods that a role can lose and keep its minimum: those
// that are not ready, and then the highest hostnames.
func surplus(r *group) []*placement.Pod {
	pods := slices.SortedFunc(slices.Values(r.bound), func(a, b *placement.Pod) int {
		if ready := kube.PodReady(a.Object); ready != kube.PodReady(b.Object) {
			if ready {
				return 1
			}
			return -1
		}
		return kube.ComparePods(b.Object, a.Object)
	})
	return pods[:max(len(pods)-r.minimum, 0)]
}

// budgetOf follows the rules of the eviction API.
func (v *victims) budgetOf(pod *corev1.Pod) *placement.Budget {
	var found *budget
	for _, b := range v.budgets[pod.Namespace] {
		switch {
		case pod.Status.Phase == corev1.PodPending || !b.selector.Matches(labels.Set(pod.Labels)):
		case found != nil:
			// The API server evicts no pod that has two budgets.
			return &placement.Budget{}
		default:
			found = b
		}
	}
	if found == nil || !kube.PodReady(pod) && found.letsUnreadyGo() {
		return nil
	}
	return &found.Budget
}

func (b *budget) letsUnreadyGo() bool {
	status := &b.object.Status
	return ptr.Deref(b.object.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		status.DesiredHealthy > 0 && status.CurrentHealthy >= status.DesiredHealthy
}

// evict keeps the pods from being chosen again.
func (v *victims) evict(pods []placement.Occupant) []Eviction {
	for _, o := range pods {
		v.taken[o.Pod] = true
		if o.Budget != nil {
			o.Budget.Allowed--
		}
	}
	var evictions []Eviction
	ends := map[*gang]bool{}
	for _, o := range pods {
		e := Eviction{Pod: o.Object}
		if g := v.gangOf[o.Pod]; g != nil {
			if _, known := ends[g]; !known {
				ends[g] = !slices.ContainsFunc(g.members(bound), func(pod *placement.Pod) bool { return !v.taken[pod] && !kube.PodFinished(pod.Object) })
			}
			e.Gang, e.Whole, g.evicted = g.Gang, ends[g], true
		}
		evictions = append(evictions, e)
	}
	return evictions
}

func priorityOf(pod *placement.Pod) int32 { return ptr.Deref(pod.Object.Spec.Priority, 0) }
