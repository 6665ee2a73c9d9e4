package placement

import "slices"

// A reach is the part of the scope that one set of node rules accepts. Classes
// that differ only in size share one, as long as they share their domains.
type reach struct {
	rules *nodeRules
	// candidates are in the order of the nodes.
	candidates []candidate
	splits     map[*topology]*split
}

type candidate struct {
	node       int
	softTaints int
	preference int64
}

func newReach(rules *nodeRules, nodes []*node) *reach {
	r := &reach{rules: rules, candidates: make([]candidate, 0, len(nodes))}
	for i, n := range nodes {
		if _, refused := rules.refusal(n); !refused {
			r.candidates = append(r.candidates, candidate{i, rules.softTaints(n), rules.preference(n)})
		}
	}
	return r
}

func (r *reach) accepts(n int) bool {
	_, found := slices.BinarySearchFunc(r.candidates, n, func(at candidate, n int) int { return at.node - n })
	return found
}

// A split divides a reach among the domains of a topology.
type split struct {
	parts    []*part
	byDomain map[int]*part
	nowhere  reach
}

type part struct {
	reach
	domain int
}

// split is computed once, since the many packs of a gang mostly ask for the same.
func (r *reach) split(t *topology) *split {
	if s := r.splits[t]; s != nil {
		return s
	}
	s := &split{byDomain: map[int]*part{}, nowhere: reach{rules: r.rules}}
	for _, at := range r.candidates {
		d := t.domain[at.node]
		if d == noDomain {
			continue
		}
		p := s.byDomain[d]
		if p == nil {
			p = &part{reach{rules: r.rules}, d}
			s.byDomain[d], s.parts = p, append(s.parts, p)
		}
		p.candidates = append(p.candidates, at)
	}
	if r.splits == nil {
		r.splits = map[*topology]*split{}
	}
	r.splits[t] = s
	return s
}

func (s *split) in(domain int) *reach {
	if p := s.byDomain[domain]; p != nil {
		return &p.reach
	}
	return &s.nowhere
}
