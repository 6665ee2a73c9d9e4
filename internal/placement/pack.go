package placement

import (
	"cmp"
	"math"
	"slices"
)

// Pack keeps some members of a gang on nodes that share the value of one label.
// Packs may nest or overlap, in any order.
type Pack struct {
	// Key is the label. A node without it is in no domain.
	Key string
	// Preferred packs give way where they cannot be met.
	Preferred bool
	// Members are positions in Request.Pods, continued by Request.Later.
	Members []int
	// Anchors are the nodes of members that are placed already. They decide the domain.
	Anchors []string
}

// A pack is a Pack within one search. The packs form a forest, outermost at the roots.
type pack struct {
	Pack
	*topology
	// classes are those of the members, largest first. The first one's room measures a domain.
	classes []*class
	// own are the classes that no later pack confines.
	own   []*class
	inner []*pack
	// later counts the members outside the search that are like the first class.
	later int
	// anchored says that home is decided. That is noDomain if the anchors have none in scope.
	anchored bool
	home     int
}

// A packing is a search whose members are in packs.
type packing struct {
	*search
	request Request
	// top stands for the whole request. It confines nothing.
	top *pack
	// overlapping says that two packs share members though neither contains the other.
	overlapping bool
}

func newPacking(c *Cluster, scope []*node, req Request) *packing {
	s := &packing{search: newSearch(c, scope, req.Pods, req.Packs...), request: req, top: &pack{}}
	innermost := map[*class]*pack{}
	for _, p := range s.outermostFirst() {
		outer := innermost[p.classes[0]]
		if slices.ContainsFunc(p.classes, func(c *class) bool { return innermost[c] != outer }) {
			s.overlapping, outer = true, nil
		}
		outer = cmp.Or(outer, s.top)
		outer.inner = append(outer.inner, p)
		for _, c := range p.classes {
			innermost[c] = p
		}
	}
	for _, c := range s.classes {
		p := cmp.Or(innermost[c], s.top)
		p.own = append(p.own, c)
	}
	return s
}

// outermostFirst returns the packs that have members in the search.
func (s *packing) outermostFirst() []*pack {
	packs := make([]*pack, len(s.request.Packs))
	for i, spec := range s.request.Packs {
		packs[i] = &pack{Pack: spec}
	}
	for _, c := range s.classes {
		for _, i := range c.packs {
			packs[i].classes = append(packs[i].classes, c)
		}
	}
	packs = slices.DeleteFunc(packs, func(p *pack) bool { return len(p.classes) == 0 })

	topologies := map[string]*topology{}
	for _, p := range packs {
		if topologies[p.Key] == nil {
			topologies[p.Key] = newTopology(p.Key, s.nodes)
		}
		p.topology = topologies[p.Key]
		p.home, p.anchored = s.homeOf(p)
		for _, i := range p.Members {
			if at := i - len(s.members); at >= 0 && at < len(s.request.Later) && s.request.Later[at].Shape() == p.classes[0].example.Shape() {
				p.later++
			}
		}
	}
	slices.SortStableFunc(packs, func(a, b *pack) int {
		return cmp.Or(cmp.Compare(headcount(b.classes), headcount(a.classes)), cmp.Compare(len(a.size), len(b.size)))
	})
	return packs
}

// homeOf returns the domain with most of the anchors: relabelled nodes can
// leave a pack split. An anchor whose node is gone says nothing.
func (s *packing) homeOf(p *pack) (home int, anchored bool) {
	votes, best := map[string]int{}, ""
	for _, name := range p.Anchors {
		i, exists := findNode(s.cluster.nodes, name)
		if !exists {
			continue
		}
		anchored = true
		if value, labelled := s.cluster.nodes[i].object.Labels[p.Key]; labelled {
			votes[value]++
			if cmp.Or(cmp.Compare(votes[value], votes[best]), cmp.Compare(best, value)) > 0 {
				best = value
			}
		}
	}
	if home, inScope := p.ids[best]; inScope && len(votes) > 0 {
		return home, true
	}
	return noDomain, anchored
}

func headcount(classes []*class) (members int) {
	for _, c := range classes {
		members += len(c.members)
	}
	return members
}

// An option is a domain, with how many members like the pack's first it has the resources for.
type option struct{ domain, room int }

// survey measures each domain that the pack's first class can reach.
func (s *packing) survey(p *pack) []option {
	lead := p.classes[0]
	var options []option
	for _, part := range lead.split(p.topology).parts {
		o := option{domain: part.domain}
		for _, at := range part.candidates {
			room := int64(math.MaxInt32)
			for r, free := range s.free.row(at.node) {
				if request := lead.requests[r]; request > 0 {
					room = min(room, free/request)
				}
			}
			o.room += int(room)
		}
		options = append(options, o)
	}
	s.steps += len(lead.candidates)
	return options
}

// need counts the members that compete for the room that survey measures.
func (p *pack) need() (members int) {
	for _, c := range p.classes {
		if c.resembles(p.classes[0]) {
			members += len(c.members)
		}
	}
	return members
}

// options lists the domains that may hold the pack, best first: its home, then
// the tightest with room for its later members too, then the roomiest.
func (s *packing) options(p *pack, mayLeaveHome bool) []option {
	need := p.need()
	options := slices.DeleteFunc(s.survey(p), func(o option) bool {
		return o.room < need || p.anchored && !mayLeaveHome && o.domain != p.home
	})
	waste := func(o option) int {
		switch {
		case o.domain == p.home:
			return -1
		case o.room >= need+p.later:
			return o.room
		default:
			return math.MaxInt - o.room
		}
	}
	slices.SortFunc(options, func(a, b option) int {
		return cmp.Or(cmp.Compare(waste(a), waste(b)), cmp.Compare(a.domain, b.domain))
	})
	return options
}

// confine keeps the pack's members to one domain.
func (p *pack) confine(domain int) {
	for _, c := range p.classes {
		c.reach = c.split(p.topology).in(domain)
	}
}

// checkpoint returns a function that frees the classes of all that is done to them from now on.
// None of them may be placed yet.
func (s *packing) checkpoint(classes []*class) (restore func()) {
	reaches := make([]*reach, len(classes))
	for i, c := range classes {
		reaches[i] = c.reach
	}
	return func() {
		s.takeAllBack(classes)
		for i, c := range classes {
			c.reach = reaches[i]
		}
	}
}
