package placement

import (
	"fmt"
	"maps"
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// An affinity is the required pod affinity of a pod. As in kube-scheduler, only
// a pod that matches all of its terms counts, and each term wants one in its domain.
type affinity struct {
	// key is equal for affinities that mean the same.
	key          string
	selectors    []podSelector
	topologyKeys []string
}

// affinityOf returns nil for a pod that requires none.
func affinityOf(pod *corev1.Pod) *affinity {
	terms := podspec.RequiredPodAffinity(&pod.Spec)
	if len(terms) == 0 {
		return nil
	}
	a := &affinity{}
	var keys []string
	for i := range terms {
		selector := selectorOf(&terms[i], pod)
		a.selectors, a.topologyKeys, keys = append(a.selectors, selector), append(a.topologyKeys, terms[i].TopologyKey), append(keys, selector.key)
	}
	slices.Sort(keys)
	slices.Sort(a.topologyKeys)
	a.topologyKeys = slices.Compact(a.topologyKeys)
	a.key = fmt.Sprint(a.topologyKeys, slices.Compact(keys))
	return a
}

func (a *affinity) matches(pod *Pod) bool {
	for i := range a.selectors {
		if !a.selectors[i].matches(pod) {
			return false
		}
	}
	return true
}

// settled reports whether an occupant can be counted on: it is neither on its way out nor only set aside.
func (p *Pod) settled() bool {
	object := p.Object
	return !kube.Deleting(object) && (object.Spec.NodeName != "" || object.UID != "" && len(object.Spec.SchedulingGates) == 0)
}

// An affinityGroup is the members that have one affinity, and the pods that can satisfy it.
//
// The scheduler binds the members in any order, and tries a refused one again when
// another is bound. So each owner needs a supporter that will be bound without it.
// The exception is the first pod of a group that matches itself, which may go anywhere:
// since any of the group may be first, all of it must be in one domain.
type affinityGroup struct {
	*affinity
	// owners, supporters and peers are positions among the members. All peers match,
	// but they are owners too, or may themselves be waiting for one.
	owners, supporters, peers []int
	// settled and unsettled are the nodes of the occupants that match.
	settled, unsettled []int
	selfMatching       bool
}

func (g *affinityGroup) supported() bool { return len(g.settled)+len(g.supporters) > 0 }

// affinityGroups returns the groups of the members, in an order that is their own.
func (c *Cluster) affinityGroups(members []*Pod) []*affinityGroup {
	byKey := map[string]*affinityGroup{}
	for i, pod := range members {
		if a := pod.affinity; a != nil {
			if byKey[a.key] == nil {
				byKey[a.key] = c.newAffinityGroup(a, members)
			}
			g := byKey[a.key]
			g.owners, g.selfMatching = append(g.owners, i), g.selfMatching || a.matches(pod)
		}
	}
	var groups []*affinityGroup
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		groups = append(groups, byKey[key])
	}
	findSupporters(slices.Clone(groups), members)
	if c.ideal {
		// The pods that they ask for are not in such a cluster, and may yet come.
		groups = slices.DeleteFunc(groups, func(g *affinityGroup) bool { return !g.supported() && !g.selfMatching })
	}
	return groups
}

func (c *Cluster) newAffinityGroup(a *affinity, members []*Pod) *affinityGroup {
	g := &affinityGroup{affinity: a}
	// A pod counts only on a node that has one of the labels. A launcher's often have none.
	labelled := func(n int) bool {
		return slices.ContainsFunc(a.topologyKeys, func(key string) bool { return c.topology(key).domain[n] != noDomain })
	}
	mayCount := map[unique.Handle[string]]bool{}
	for i, pod := range members {
		if !a.matches(pod) {
			continue
		}
		rules := pod.memberKeys().rules
		if _, known := mayCount[rules]; !known {
			mayCount[rules] = slices.ContainsFunc(scope{cluster: c}.feasibleFor(pod, rules).candidates, func(at candidate) bool { return labelled(at.node) })
		}
		if mayCount[rules] {
			g.peers = append(g.peers, i)
		}
	}
	for n, occupants := range c.occupants {
		for _, pod := range occupants {
			switch {
			case !a.matches(pod) || !labelled(n):
			case pod.settled():
				g.settled = append(g.settled, n)
			default:
				g.unsettled = append(g.unsettled, n)
			}
		}
	}
	return g
}

// findSupporters takes the groups in an order in which the scheduler could bind them.
// The peers of a group that are bound by then are its supporters.
func findSupporters(waiting []*affinityGroup, members []*Pod) {
	bound := map[string]bool{}
	supports := func(i int) bool { return members[i].affinity == nil || bound[members[i].affinity.key] }
	canStart := func(g *affinityGroup) bool {
		return g.selfMatching || len(g.settled) > 0 || slices.ContainsFunc(g.peers, supports)
	}
	awaitsNone := func(g *affinityGroup) bool {
		return !slices.ContainsFunc(g.peers, func(i int) bool { return !supports(i) && members[i].affinity.key != g.key })
	}
	for {
		next := slices.IndexFunc(waiting, awaitsNone)
		if next < 0 {
			// The groups match each other in a circle.
			if next = slices.IndexFunc(waiting, canStart); next < 0 {
				return
			}
		}
		g := waiting[next]
		g.supporters = kube.Filter(g.peers, supports)
		bound[g.key], waiting = true, slices.Delete(waiting, next, next+1)
	}
}

// affinityPacks keeps a group together where only that will do, or is the likeliest way.
func (c *Cluster) affinityPacks(members []*Pod) (packs []Pack) {
	for _, g := range c.affinityGroups(members) {
		pack := Pack{reason: PodAffinity}
		switch {
		case len(g.settled) > 0:
			continue
		case g.supported():
			pack.Members, pack.Preferred = slices.Concat(g.owners, g.supporters), len(g.supporters) > 1
			if pack.Preferred && slices.ContainsFunc(pack.Members, func(i int) bool { return len(members[i].spreads) > 0 }) {
				continue
			}
		case g.selfMatching:
			// Beside an unsettled occupant, the first pod is bound whether that is there or not.
			pack.Members, pack.Anchors = slices.Concat(g.owners, g.peers), c.names(g.unsettled)
			slices.Sort(pack.Members)
			pack.Members = slices.Compact(pack.Members)
		}
		for _, key := range g.topologyKeys {
			if pack.Key = key; len(pack.Members)+len(pack.Anchors) > 1 {
				packs = append(packs, pack)
			}
		}
	}
	return packs
}

// A support is one topology key of an affinity within a search. Owners may go
// to a domain without a supporter for as long as there is one left to follow them.
type support struct {
	*topology
	// supporters and owners count them by domain.
	supporters, owners []int32
	// unsupported counts the domains with owners and no supporter, and pending the supporters yet to be placed.
	unsupported, pending int
}

// addSupports gives the classes their parts in the affinities.
func (s *search) addSupports(groups []*affinityGroup) {
	for _, g := range groups {
		if !g.supported() && g.selfMatching {
			continue // Its packs see to it.
		}
		for _, key := range g.topologyKeys {
			t := s.cluster.topology(key)
			sup := &support{topology: t, supporters: make([]int32, len(t.size)), owners: make([]int32, len(t.size)), pending: len(g.supporters)}
			for _, n := range g.settled {
				if d := t.domain[n]; d != noDomain {
					sup.supporters[d]++
				}
			}
			s.tallies = append(s.tallies, sup)
			for _, c := range s.classes {
				if slices.Contains(g.owners, c.members[0]) {
					c.rules = append(c.rules, supportOwner{sup})
				} else if slices.Contains(g.supporters, c.members[0]) {
					c.rules = append(c.rules, supporter{sup})
				}
			}
		}
	}
}

func (s *support) lacksSupporter(d int) bool {
	return d != noDomain && s.owners[d] > 0 && s.supporters[d] == 0
}

func (s *support) add(counts []int32, n int, sign int32) {
	d := s.domain[n]
	if d == noDomain {
		return
	}
	if s.lacksSupporter(d) {
		s.unsupported--
	}
	if counts[d] += sign; s.lacksSupporter(d) {
		s.unsupported++
	}
}

func (s *support) exclusion() Exclusion { return Exclusion{Reason: PodAffinity} }

func (s *support) appendState(state []byte, n int) []byte {
	return s.appendDomain(state, n, s.supporters, s.owners)
}

type supportOwner struct{ *support }

func (s supportOwner) allows(n int) bool {
	d := s.domain[n]
	return s.supporters[d]+s.owners[d] > 0 || s.unsupported < s.pending
}

func (s supportOwner) account(n int, sign int32) { s.add(s.owners, n, sign) }

type supporter struct{ *support }

func (s supporter) allows(n int) bool {
	return s.unsupported < s.pending || s.lacksSupporter(s.domain[n])
}

func (s supporter) account(n int, sign int32) {
	s.pending -= int(sign)
	s.add(s.supporters, n, sign)
}
