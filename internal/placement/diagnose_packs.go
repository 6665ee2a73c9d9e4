package placement

import (
	"cmp"
	"slices"
)

// explainPacks says why the required packs cannot be met. Evident is what the
// members lack even without them, or nil.
func (s *packing) explainPacks(evident *Shortfall) *Shortfall {
	if evident != nil && (evident.cause == noNodeAccepts || evident.cause == podTooLarge) {
		return evident
	}
	if short := cmp.Or(s.lonePack(), evident); short != nil {
		return short
	}
	return s.competingPacks()
}

// lonePack explains the first pack that would not fit even by itself, if there is one.
func (s *packing) lonePack() *Shortfall {
	for _, p := range s.top.inner {
		restore := s.checkpoint(p.classes)
		fits := s.placePack(p)
		if restore(); fits {
			continue
		}
		if short := s.nearest(p); short != nil {
			return short
		}
	}
	return nil
}

// nearest says what the pack lacks in its anchors' domain, or else in the one with most capacity.
func (s *packing) nearest(p *pack) *Shortfall {
	domain := p.anchor
	if all := s.capacities(p); !p.anchored && len(all) > 0 {
		domain = slices.MaxFunc(all, func(a, b domainCapacity) int { return cmp.Compare(a.capacity, b.capacity) }).domain
	}
	inner := s.scope
	inner.within = make([]bool, len(p.domain))
	for n, d := range p.domain {
		inner.within[n] = d == domain && d != noDomain && s.contains(n)
	}
	first := slices.Index(inner.within, true)
	if first < 0 {
		short := s.newShortfall(unlabelled, p.classes, s.usable(p.classes), "")
		short.Domains = []Domain{{Key: p.Key, Anchored: p.anchored, Reason: p.reason}}
		return short
	}

	_, short := inner.place(s.inside(p))
	if short != nil {
		// A gang and its replica often require the same level, which is worth saying once.
		again := func(d Domain) bool { return d.Key == p.Key }
		anchored := p.anchored || slices.ContainsFunc(short.Domains, func(d Domain) bool { return again(d) && d.Anchored })
		name, _ := domainName(s.cluster.nodes[first], p.Key)
		short.Domains = slices.Insert(slices.DeleteFunc(short.Domains, again), 0, Domain{Key: p.Key, Value: name, Anchored: anchored, Reason: p.reason})
	}
	return short
}

// inside is the request for a pack's members and the packs within it.
func (s *packing) inside(p *pack) Request {
	req := Request{complete: true}
	position := map[int]int{}
	for _, c := range p.classes {
		for _, i := range c.members {
			position[i] = len(req.Pods)
			req.Pods = append(req.Pods, s.members[i])
		}
	}
	for todo := slices.Clone(p.inner); len(todo) > 0; todo = append(todo[1:], todo[0].inner...) {
		inner := Pack{Key: todo[0].Key, Anchors: todo[0].Anchors, reason: todo[0].reason}
		for _, i := range todo[0].Members {
			if at, searched := position[i]; searched {
				inner.Members = append(inner.Members, at)
			}
		}
		req.Packs = append(req.Packs, inner)
	}
	return req
}

// competingPacks explains packs that fit one by one but not together.
func (s *packing) competingPacks() *Shortfall {
	short := s.jointShortfall()
	short.cause = packsCompete
	for _, p := range s.top.inner {
		if noun := domainNoun(p.Key); !slices.Contains(short.keys, noun) {
			short.keys = append(short.keys, noun)
		}
	}
	return short
}
