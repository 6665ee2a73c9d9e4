package placement

import "slices"

// placePacked tries for the best placement first, and then for any.
func (c *Cluster) placePacked(scope []*node, req Request) ([]string, *Shortfall) {
	if len(req.Later) > 0 && slices.ContainsFunc(req.Packs, req.decides) {
		full := Request{Pods: slices.Concat(req.Pods, req.Later), Packs: req.Packs}
		if nodes := newPacking(c, scope, full).quickly(insist); nodes != nil {
			return nodes[:len(req.Pods)], nil
		}
		// The required domains should still hold everybody, even if the preferred ones cannot.
		if nodes := newPacking(c, scope, full.required()).quickly(insist); nodes != nil {
			if better := newPacking(c, scope, req.anchoredAt(nodes)).quickly(insist, yield); better != nil {
				return better, nil
			}
			return nodes[:len(req.Pods)], nil
		}
	}
	if nodes := newPacking(c, scope, req).quickly(insist, yield); nodes != nil {
		return nodes, nil
	}

	s := newPacking(c, scope, req.required())
	if len(s.top.inner) == 0 {
		return c.placeFreely(scope, req.Pods)
	}
	evident := newSearch(c, scope, req.Pods).evidentShortfall()
	if evident == nil && (s.quickly(insist) != nil || s.thoroughly()) {
		return s.assignment(), nil
	}
	return nil, s.explain(evident)
}

// decides reports whether placing the request picks the pack's domain.
func (r Request) decides(p Pack) bool {
	return len(p.Anchors) == 0 && slices.ContainsFunc(p.Members, func(i int) bool { return i < len(r.Pods) })
}

func (r Request) required() Request {
	r.Packs = slices.DeleteFunc(slices.Clone(r.Packs), func(p Pack) bool { return p.Preferred })
	return r
}

// anchoredAt ties each required pack to the domain that it has in a placement.
func (r Request) anchoredAt(nodes []string) Request {
	r.Packs = slices.Clone(r.Packs)
	for i, p := range r.Packs {
		if !p.Preferred && len(p.Members) > 0 {
			r.Packs[i].Anchors = []string{nodes[p.Members[0]]}
		}
	}
	return r
}

// An attitude is what becomes of a preferred pack that no domain holds.
type attitude bool

const (
	// insist fails, so that the packs around it try their other domains.
	insist attitude = false
	yield  attitude = true
)

// quickly gives each pack the best domain that holds it, and never reconsiders
// one for the sake of the next. It returns the nodes, or nil and changes nothing.
func (s *packing) quickly(attitudes ...attitude) []string {
	restore := s.checkpoint(s.classes)
	for _, a := range attitudes {
		if s.fillPack(s.top, a) {
			return s.assignment()
		}
		restore()
	}
	return nil
}

// settle finds the pack a domain and places its members, or changes nothing.
func (s *packing) settle(p *pack, a attitude) bool {
	lenient := p.Preferred && a == yield
	restore := s.checkpoint(p.classes)
	for _, o := range s.options(p, lenient) {
		if p.confine(o.domain); s.fillPack(p, a) {
			return true
		}
		restore()
	}
	if lenient && s.fillPack(p, a) {
		return true
	}
	restore()
	return false
}

// fillPack places the inner packs first, since they have fewer places to go.
func (s *packing) fillPack(p *pack, a attitude) bool {
	for _, inner := range p.inner {
		if !s.settle(inner, a) {
			return false
		}
	}
	s.steps = 0
	return s.greedy(p.own)
}

// thoroughly tries every combination of domains, until one fits or the steps run out.
func (s *packing) thoroughly() bool {
	s.steps = 0
	return s.choose([][]*pack{s.top.inner}, s.top.own)
}

// choose finds domains for the packs to do, which are stacked as lists of
// siblings. The decided classes have all of theirs.
func (s *packing) choose(todo [][]*pack, decided []*class) bool {
	if len(todo) == 0 {
		return s.solve(decided)
	}
	rest, siblings := todo[:len(todo)-1], todo[len(todo)-1]
	if len(siblings) == 0 {
		return s.choose(rest, decided)
	}
	if s.outnumbered(siblings) {
		return false
	}
	p := siblings[0]
	todo, decided = slices.Concat(rest, [][]*pack{siblings[1:], p.inner}), slices.Concat(decided, p.own)
	restore := s.checkpoint(p.classes)
	for _, o := range s.options(p, false) {
		if s.exhausted() {
			break
		}
		p.confine(o.domain)
		// Only the domains are kept: a later pack may need these members on other nodes.
		fits := s.solve(decided)
		s.takeAllBack(decided)
		if fits && s.choose(todo, decided) {
			return true
		}
		restore()
	}
	return false
}

func (s *packing) solve(classes []*class) bool {
	return s.greedy(classes) || s.exact(classes)
}

// outnumbered reports whether more of the siblings are like the first than the
// domains could hold. Trying them in every order would take the whole budget.
func (s *packing) outnumbered(siblings []*pack) bool {
	if s.overlapping {
		return false
	}
	first, places := siblings[0], 0
	need := first.need()
	for _, o := range s.survey(first) {
		places += o.room / need
	}
	for _, p := range siblings {
		s.steps += len(p.classes)
		if p.topology == first.topology && p.classes[0].resembles(first.classes[0]) && p.need() >= need {
			places--
		}
	}
	return places < 0
}
