package placement

import (
	"cmp"
	"slices"
)

// explain says why the required packs cannot be met. Evident is what the
// members lack even without them, or nil.
func (s *packing) explain(evident *Shortfall) *Shortfall {
	if evident != nil && (evident.cause == noNodeAccepts || evident.cause == podTooLarge) {
		return evident
	}
	gaveUp := evident == nil && s.exhausted()
	short := cmp.Or(s.lonePack(), evident)
	if short == nil {
		short = s.rivalPacks()
	}
	short.GaveUp, short.LabelsMatter = gaveUp, s.labelsMatter()
	return short
}

// lonePack explains the first pack that would not fit even by itself, if there is one.
func (s *packing) lonePack() *Shortfall {
	for _, p := range s.top.inner {
		restore := s.checkpoint(p.classes)
		fits := s.settle(p, insist)
		if restore(); fits {
			continue
		}
		if short := s.nearest(p); short != nil {
			return short
		}
	}
	return nil
}

// nearest says what the pack lacks in its home, or else in the roomiest domain.
func (s *packing) nearest(p *pack) *Shortfall {
	domain := p.home
	if options := s.survey(p); !p.anchored && len(options) > 0 {
		domain = slices.MaxFunc(options, func(a, b option) int { return cmp.Compare(a.room, b.room) }).domain
	}
	if domain == noDomain {
		short := s.shortfall(unlabelled, p.classes, func(n int) bool { return usableByAny(p.classes, n) })
		short.Domains = []Domain{{Key: p.Key, Anchored: p.anchored}}
		return short
	}

	var scope []*node
	for n, node := range s.nodes {
		if p.domain[n] == domain {
			scope = append(scope, node)
		}
	}
	_, short := s.cluster.place(scope, s.inside(p))
	if short != nil {
		// A gang and its replica often require the same level, which is worth saying once.
		again := func(d Domain) bool { return d.Key == p.Key }
		anchored := p.anchored || slices.ContainsFunc(short.Domains, func(d Domain) bool { return again(d) && d.Anchored })
		short.Domains = slices.Insert(slices.DeleteFunc(short.Domains, again), 0, Domain{Key: p.Key, Value: scope[0].object.Labels[p.Key], Anchored: anchored})
		short.Excluded = slices.DeleteFunc(short.Excluded, func(e Exclusion) bool { return e.Reason == OutOfScope })
	}
	return short
}

// inside is the request for a pack's members and the packs within it.
func (s *packing) inside(p *pack) Request {
	var req Request
	position := map[int]int{}
	for _, c := range p.classes {
		for _, i := range c.members {
			position[i] = len(req.Pods)
			req.Pods = append(req.Pods, s.members[i])
		}
	}
	for todo := slices.Clone(p.inner); len(todo) > 0; todo = append(todo[1:], todo[0].inner...) {
		inner := Pack{Key: todo[0].Key, Anchors: todo[0].Anchors}
		for _, i := range todo[0].Members {
			if at, searched := position[i]; searched {
				inner.Members = append(inner.Members, at)
			}
		}
		req.Packs = append(req.Packs, inner)
	}
	return req
}

// rivalPacks explains packs that fit one by one but not together.
func (s *packing) rivalPacks() *Shortfall {
	short := s.jointShortfall()
	short.cause = rivalry
	for _, p := range s.top.inner {
		if !slices.Contains(short.keys, p.Key) {
			short.keys = append(short.keys, p.Key)
		}
	}
	return short
}
