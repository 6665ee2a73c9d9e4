package admission

import (
	"cmp"
	"slices"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// dismiss returns the gang's members, which are then nobody's.
func (g *gang) dismiss() []*pod {
	for _, p := range g.members {
		if p.gang == g {
			p.gang, p.group, p.standing = nil, nil, standing{}
		}
	}
	return g.members
}

// assemble finds the gang's members.
func (m *Model) assemble(g *gang) {
	spec := &g.object.Spec
	g.groups = make([]group, len(spec.PodGroups))
	gone, complete := make([]absentees, len(spec.PodGroups)), true
	for i, wanted := range spec.PodGroups {
		r := &g.groups[i]
		*r = group{name: wanted.Name, minimum: int(max(wanted.MinReplicas, 0)), size: wanted.Size(), ranking: wanted.Rank, selected: wanted.Selection != nil}
		if r.selected {
			gone[i] = m.enlistSelected(g, r, wanted.Selection)
		} else {
			gone[i] = m.enlistNamed(g, r, wanted.PodReferences)
		}
		slices.SortFunc(r.gated, compareRanks)
		complete = complete && len(gone[i].missing)+len(gone[i].ended)+len(r.gated) == 0
	}
	g.noteStages()
	// The pods of any other gang are judged soon enough once they exist.
	if !complete && (g.queuesStandIns() || g.staged() || g.hasRun() || len(constraintsOf(spec)) > 0) {
		m.describe(g, gone)
	}
}

func (m *Model) enlistNamed(g *gang, r *group, refs []api.NamespacedName) (gone absentees) {
	for _, ref := range refs {
		p, rivals := m.pods[key(ref)], m.namedBy[key(ref)]
		switch {
		case ref.Namespace != g.object.Namespace || rivals[0] != g || p != nil && p.gang == g:
			g.absent++
		case p == nil:
			g.absent, gone.missing = g.absent+1, append(gone.missing, absentee{ref.Name, api.Unranked})
		case kube.Deleting(p.Object):
			// A kubelet ends a pod before it removes it, which frees its node and its quota while its name is taken.
			// A gang that moves needs its new nodes kept from the start.
			g.absent++
			if kube.PodFinished(p.Object) || g.Status.Requeued != nil && !g.gaveWay() {
				gone.ended = append(gone.ended, absentee{ref.Name, r.ranking.Position(p.Object)})
			}
			if p.charge.terminating {
				g.terminating++
			}
		default:
			g.enlist(r, p)
		}
	}
	for _, p := range kube.Filter(r.bound, failed) {
		gone.ended = append(gone.ended, absentee{p.Object.Name, p.rank})
	}
	return gone
}

func (g *gang) enlist(r *group, p *pod) {
	p.gang, p.group, p.standing, g.members = g, r, standing{rank: r.ranking.Position(p.Object)}, append(g.members, p)
	g.losing = g.losing || p.evicted
	g.hasNominees = g.hasNominees || p.Object.Status.NominatedNodeName != ""
	switch spec := &p.Object.Spec; {
	case g.Status.Requeuing && !podspec.Gated(spec) && !kube.Paused(p.Object) && !kube.PodFinished(p.Object):
		g.discard(p)
	case spec.NodeName != "":
		r.bound = append(r.bound, p)
	case !podspec.Gated(spec) || p.release != nil:
		r.released = append(r.released, p)
	case len(spec.SchedulingGates) > 1 || kube.Paused(p.Object):
		r.held = append(r.held, p)
	default:
		r.gated = append(r.gated, p)
	}
}

// compareRanks orders the members of a group.
func compareRanks(a, b *pod) int {
	if order := cmp.Compare(a.rank, b.rank); order != 0 {
		return order
	}
	return kube.ComparePods(a.Object, b.Object)
}

// absentees are the pods of a group that do not exist, and those that have ended.
type absentees struct {
	missing, ended []absentee
	// heldCost is the count/pods of a held pod that has the name of a missing one, and goes when that is admitted.
	heldCost quota.Cost
}

type absentee struct {
	name string
	rank int
}

// describe makes stand-ins for the members that the gang will get.
func (m *Model) describe(g *gang, gone []absentees) {
	spec, templates := &g.object.Spec, map[string]*pod{}
	for i := range g.groups {
		r := &g.groups[i]
		if template := spec.Template(spec.PodGroups[i].PodTemplate); template != nil {
			if templates[template.Name] == nil {
				templates[template.Name] = m.newTemplate(g, template)
			}
			r.template = templates[template.Name]
			for _, missing := range gone[i].missing {
				r.standIns = append(r.standIns, r.standIn(missing))
			}
			if len(r.standIns) == 1 && len(gone[i].heldCost) > 0 {
				r.standIns[0].cost = r.template.cost.Plus(gone[i].heldCost, -1)
			}
			for _, ended := range gone[i].ended {
				r.successors = append(r.successors, r.standIn(ended))
			}
		}
	}
}

func (m *Model) newTemplate(g *gang, template *api.PodTemplate) *pod {
	object := template.Pod(g.object.Namespace, "")
	p := &pod{Pod: m.newDigest(reader{gang: g}, object)}
	if g.quota != nil {
		p.cost = quota.Of(object, g.quota.quotas)
	}
	return p
}

func (r *group) standIn(of absentee) *pod {
	return &pod{Pod: r.template.Named(of.name), cost: r.template.cost, requested: r.template.requests(), group: r, standIn: true, standing: standing{rank: of.rank}}
}
