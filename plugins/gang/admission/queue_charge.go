package admission

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// charged is what a pod's charge comes to in its team's queue.
type charged struct {
	queue *clusterQueue
	usage cohort.Usage
}

// Assignment is the flavors of a pod group in a queue.
type Assignment struct {
	Flavors api.Flavors
	// Record is the value of api.AnnotationChargedTo.
	Record string
	// The flavors add these to the pods.
	NodeSelector map[string]string
	Tolerations  []corev1.Toleration
}

func (t *teams) assignment(queue *clusterQueue, flavors api.Flavors) *Assignment {
	// Most are known, and are then found without an allocation.
	names, text := make([]corev1.ResourceName, 0, 8), append(append(make([]byte, 0, 256), queue.Name...), '/')
	for name := range flavors {
		names = append(names, name)
	}
	slices.Sort(names)
	for i, name := range names {
		if i > 0 {
			text = append(text, ',')
		}
		text = append(append(append(text, name...), '='), flavors[name]...)
	}
	if known := queue.assignments[string(text)]; known != nil {
		return known
	}
	a := &Assignment{Flavors: flavors, Record: string(text)}
	for _, name := range slices.Compact(slices.Sorted(maps.Values(flavors))) {
		if flavor := t.flavors[key{Name: name}]; flavor != nil {
			a.NodeSelector, a.Tolerations = kube.Merge(a.NodeSelector, flavor.Spec.NodeLabels), append(a.Tolerations, flavor.Spec.Tolerations...)
		}
	}
	// Anybody can make up records.
	const most = 1024
	if len(queue.assignments) < most {
		queue.assignments[a.Record] = a
	}
	return a
}

// parseRecord returns flavors that must not be changed. The queue may be nil.
func (t *teams) parseRecord(record string) (*clusterQueue, api.Flavors) {
	name, pairs, _ := strings.Cut(record, "/")
	queue := t.queues[name]
	if queue != nil && queue.assignments[record] != nil {
		return queue, queue.assignments[record].Flavors
	}
	flavors := api.Flavors{}
	for pair := range strings.SplitSeq(pairs, ",") {
		if name, flavor, found := strings.Cut(pair, "="); found {
			flavors[corev1.ResourceName(name)] = flavor
		}
	}
	return queue, flavors
}

// believed returns the queue that a pod's own record names, if its namespace may use that. Anybody can annotate a pod.
func (m *Model) believed(p *pod) *clusterQueue {
	name, _, _ := strings.Cut(p.record, "/")
	if queue := m.teams.queues[name]; queue != nil && m.serves(queue, p.Object.Namespace) {
		return queue
	}
	return nil
}

// chargedTo returns the record by which a pod counts, or "". One that has left its gang counts for as long as it has a node.
func (m *Model) chargedTo(p *pod, c charge) string {
	released := p.release != nil || !podspec.Gated(&p.Object.Spec)
	switch {
	case !released || kube.PodFinished(p.Object) || p.overdue || c.node == "" && (p.gang == nil || p.evicted || p.discarded):
		return ""
	case p.group != nil && p.group.fixed != nil:
		return p.group.fixed.Record
	case p.record != "" && m.believed(p) != nil:
		return p.record
	default:
		return ""
	}
}

func (t *teams) account(p *pod, sign int) {
	c := p.charge
	if sign > 0 {
		if p.charged = (charged{}); c.chargedTo != "" {
			queue, flavors := t.parseRecord(c.chargedTo)
			p.charged = charged{queue, usageIn(flavors, p)}
		}
	}
	queue := p.charged.queue
	if queue == nil {
		return
	}
	if queue.jobless.Delete(p); sign > 0 && c.job == "" {
		queue.jobless.Insert(p)
	}
	if finite(c.digest.Object) {
		queue.finite += sign
	}
	for when, node := range queue.at {
		if (viewKey{when: horizon(when)}).counts(c) {
			node.Charge(p.charged.usage, sign)
		}
	}
}

// usageIn is what a pod uses of the resources that have a flavor.
func usageIn(flavors api.Flavors, p *pod) cohort.Usage {
	usage := make(cohort.Usage, 0, len(flavors))
	for _, a := range p.uses() {
		if flavor, covered := flavors[a.Resource]; covered {
			usage = usage.With(cohort.Pair{Flavor: flavor, Resource: a.Resource}, a.Value)
		}
	}
	return usage
}

// requests are in no flavor, and have the pod itself among them. They must not be changed.
func (p *pod) requests() cohort.Usage {
	if p.requested == nil {
		list := quota.Requests(p.Object)
		p.requested = append(make(cohort.Usage, 0, len(list)+1), cohort.Amount{Pair: cohort.Pair{Resource: corev1.ResourcePods}, Value: 1})
		for name, amount := range list {
			p.requested = p.requested.With(cohort.Pair{Resource: name}, kube.ValueOf(name, amount))
		}
	}
	return p.requested
}

// uses is requests, with the devices of the pod's claims under the resource of their class.
func (p *pod) uses() cohort.Usage {
	claims := p.Demand(placement.DeviceClaim)
	if claims == nil {
		return p.requests()
	}
	uses := slices.Clone(p.requests())
	for name, count := range claims.Requests {
		// The count includes a request for the resource itself.
		pair := cohort.Pair{Resource: name}
		uses = uses.With(pair, count-uses.Of(pair))
	}
	return uses
}

func usesOf(pods []*pod) (sum cohort.Usage) {
	for _, p := range pods {
		sum = sum.Plus(p.uses(), 1)
	}
	return sum
}

func countsPods(a cohort.Amount) bool { return a.Resource == corev1.ResourcePods }

// usageOf is what pending pods would use in the flavors that are chosen for their groups.
func usageOf(pods []*pod) (usage cohort.Usage) {
	for _, batch := range alike(pods) {
		if chosen := batch[0].group.chosen; chosen != nil {
			usage = usage.Plus(usageIn(chosen.Flavors, batch[0]), len(batch))
		}
	}
	return usage
}

// taking is queue quota that a pass has set aside for a gang.
type taking struct {
	gang *gang
	// at has what was taken at each horizon.
	at [afterFiniteWork + 1]cohort.Usage
}

func (t *taking) charge(sign int) {
	for when, usage := range t.at {
		t.gang.route.queue.at[when].Charge(usage, sign)
	}
}

// takeQueueQuota sets quota aside until the pass ends, and settles the pods' flavors. It takes no more than
// there is, so that a gang which waits never makes its queue seem to borrow what others would then reclaim.
func (q *queue) takeQueueQuota(g *gang, pods []*pod) {
	queue := g.route.queue
	if queue == nil || len(pods) == 0 {
		return
	}
	for _, p := range pods {
		if !slices.Contains(g.settled, p.group) {
			g.settled = append(g.settled, p.group)
		}
	}
	usage, t := usageOf(pods), taking{gang: g}
	for when := range t.at {
		node := queue.at[max(horizon(when), afterTermination)]
		t.at[when] = make(cohort.Usage, 0, len(usage))
		for _, a := range usage {
			if g.reservesOwnQuota {
				a.Value = min(a.Value, node.Nominal(a.Pair)-node.Used(a.Pair))
			}
			if !g.onLoan {
				a.Value = min(a.Value, node.Available(a.Pair))
			}
			if g.slot.known() && horizon(when) < afterFiniteWork {
				// The rest comes free by the reservation's date.
				a.Value = min(a.Value, queue.at[when].Available(a.Pair)-g.spare.Of(a.Pair))
			}
			t.at[when] = t.at[when].With(a.Pair, a.Value)
		}
	}
	t.charge(+1)
	q.takings = append(q.takings, t)
}
