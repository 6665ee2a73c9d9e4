package admission

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// RequeueAfter is how long a gang that ends may hold nodes below its minimum while they could let a gang run whole.
const RequeueAfter = time.Minute

// markStalled finds out whether the gang's survivors only hold their nodes. Those of a service still serve.
func (g *gang) markStalled(now time.Time) {
	if g.Status.WholeSince == nil || g.minimumReleased() || g.delegated != nil || len(g.Delete) > 0 {
		return
	}
	survivors := kube.Filter(g.pick(ungated), func(p *pod) bool { return !kube.PodFinished(p.Object) && !kube.Paused(p.Object) })
	if slices.ContainsFunc(g.members, func(p *pod) bool { return finite(p.Object) }) && g.hasWaited(RequeueAfter, now) {
		g.survivors = survivors
		for _, p := range survivors {
			p.stalled = true
		}
	}
}

// requeueStalled has as few stalled gangs give up their nodes as let the first gang in line that they can help run whole.
func (q *queue) requeueStalled() {
	stalled := kube.Filter(q.queued, func(g *gang) bool { return len(g.survivors) > 0 })
	if len(stalled) == 0 || len(q.unplaced) == 0 {
		return
	}
	slices.SortStableFunc(stalled, func(a, b *gang) int { return cmp.Compare(cmp.Or(a.Turn, math.MaxInt), cmp.Or(b.Turn, math.MaxInt)) })
	t := requeueTrial{q.capacity.at(afterRequeue), sets.New[*gang]()}
	defer func() { t.leave(t.staying.UnsortedList()...) }()
	for _, g := range stalled {
		if !g.writable() || g.assured() || g.awaiting || g.evicted || len(g.Places) > 0 {
			t.stay(g)
		}
	}
	candidates := slices.DeleteFunc(stalled, t.staying.Has)
	for _, r := range q.unplaced {
		leaving := t.fewestLeaving(r, candidates, q.anew(r.gang))
		for _, g := range leaving {
			g.requeue()
		}
		if len(leaving) > 0 {
			return
		}
	}
}

// A requeueTrial is the cluster without the survivors of stalled gangs, but for those that stay.
type requeueTrial struct {
	*view
	staying sets.Set[*gang]
}

func (t requeueTrial) stay(g *gang) {
	t.staying.Insert(g)
	for _, p := range g.survivors {
		t.Add(p.Pod, p.charge.node)
	}
}

func (t requeueTrial) leave(gangs ...*gang) {
	for _, g := range kube.Filter(gangs, t.staying.Has) {
		t.staying.Delete(g)
		for _, p := range g.survivors {
			t.Remove(p.Pod, p.charge.node)
		}
	}
}

// fewestLeaving spares each candidate in turn that can stay, and the request's own gang last: to move harms no other.
func (t requeueTrial) fewestLeaving(r *request, candidates []*gang, anew *search) (leaving []*gang) {
	defer t.leave(candidates...)
	order := slices.DeleteFunc(slices.Clone(candidates), func(g *gang) bool { return g == r.gang })
	mayMove := len(order) < len(candidates)
	if mayMove && anew != nil {
		order = append(order, r.gang)
	} else if mayMove {
		t.stay(r.gang)
	}
	fits := func() bool {
		s := r.search()
		if mayMove && !t.staying.Has(r.gang) {
			s = anew
		}
		if !t.hasQuota(r, candidates) {
			return false
		}
		_, lack := t.place(s)
		return lack == nil
	}
	if !fits() {
		return nil
	}
	for _, g := range order {
		if t.stay(g); !fits() {
			t.leave(g)
			leaving = append(leaving, g)
		}
	}
	return leaving
}

// hasQuota counts on all that the candidates which leave have, for their survivors and for their replacements.
func (t requeueTrial) hasQuota(r *request, candidates []*gang) bool {
	g := r.gang
	if g.Wait.Reason != api.ReasonWaitingForQuota {
		return true
	}
	left := g.quota.leftAt(afterTermination).Plus(costOf(g.funded.UnsortedList()), 1)
	for _, other := range candidates {
		if other.quota == g.quota && !t.staying.Has(other) {
			left = left.Plus(costOf(other.funded.UnsortedList()), 1)
			for _, p := range other.survivors {
				left = left.Plus(p.cost, 1)
			}
		}
	}
	return r.cost.Exceeds(left) == nil
}

// anew is the search that a stalled gang would make once its survivors were gone, or nil if its templates do not tell.
func (m *Model) anew(g *gang) *search {
	if len(g.survivors) == 0 {
		return nil
	}
	next := &gang{object: g.object, replica: &replica{gangs: g.peers()}}
	next.groups = slices.Clone(g.groups)
	for i := range next.groups {
		r := &next.groups[i]
		r.placeholders = slices.Clone(r.placeholders)
		for _, p := range kube.Filter(ungated(r), isStalled) {
			if r.template == nil {
				return nil
			}
			r.placeholders = append(r.placeholders, r.placeholder(p.Object.Name))
		}
		r.bound, r.released = slices.DeleteFunc(slices.Clone(r.bound), isStalled), slices.DeleteFunc(slices.Clone(r.released), isStalled)
	}
	return newSearch(next.placementOf(next.pick(forMinimum)))
}

func isStalled(p *pod) bool { return p.stalled }

// requeue starts the gang's wait afresh, or it would at once reserve the nodes that it gives up.
func (g *gang) requeue() {
	for _, p := range g.survivors {
		g.Delete = append(g.Delete, p.Object)
	}
	g.Status.Requeuing, g.Status.Reservation, g.Status.Conditions = true, nil, slices.Clone(g.Status.Conditions)
	meta.RemoveStatusCondition(&g.Status.Conditions, api.ConditionScheduled)
	g.Wait = &Wait{Reason: api.ReasonRequeued, Message: fmt.Sprintf(
		"it has been below its minimum for more than %s, so its pods were deleted to let it or another gang run whole", RequeueAfter)}
}
