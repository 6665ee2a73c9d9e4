package dra

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/placement"
)

// An access is the nodes that can use a device: one, all, or the selected ones.
type access struct {
	node      string
	all       bool
	selector  *nodeaffinity.LazyErrorNodeSelector
	nodeScope nodeScope
}

func newAccess(node *string, all *bool, selector *corev1.NodeSelector) access {
	a := access{node: ptr.Deref(node, ""), all: ptr.Deref(all, false)}
	if a.nodeScope.everywhere = a.all; selector != nil {
		a.selector = nodeaffinity.NewLazyErrorNodeSelector(selector)
		if terms := selector.NodeSelectorTerms; len(terms) == 1 && len(terms[0].MatchFields) == 0 && len(terms[0].MatchExpressions) == 1 {
			// The nodes with one value of the label are all selected, or none.
			a.nodeScope.topologyKey = terms[0].MatchExpressions[0].Key
		}
	}
	return a
}

func (a access) includes(node *corev1.Node) bool {
	if a.selector == nil {
		return a.all || a.node == node.Name
	}
	match, _ := a.selector.Match(node)
	return match
}

func (p *pool) serves(node *corev1.Node) bool {
	for i, a := range p.access {
		if (i == 0 || a != p.access[i-1]) && a.includes(node) {
			return true
		}
	}
	return false
}

// networkFilter is the filter of a pod with devices that several nodes can reach.
// The allocator sees one node, so the search must deal them out between nodes.
type networkFilter struct{ filter }

func (f networkFilter) Ideal() placement.Filter { return networkFilter{filter{f.Inventory, true}} }

func (f networkFilter) Picks(node *corev1.Node, pod *placement.Pod) (picks []placement.Pick) {
	n := needsOf(pod)
	for _, name := range n.allocated {
		for _, r := range results(f.claims[name]) {
			if item := itemID(poolID{r.Driver, r.Pool}, r.Device); r.ShareID == nil && !ptr.Deref(r.AdminAccess, false) {
				picks = append(picks, placement.Pick{ID: item, From: []string{item}, Why: tooFew})
			}
		}
	}
	add := func(s *shape, sharedAs string) {
		for i, request := range s.plain {
			from, exclusive := f.candidates(node, s, request)
			for k := 0; exclusive && k < int(request.count); k++ {
				if picks = append(picks, placement.Pick{From: from, Why: tooFew}); sharedAs != "" {
					picks[len(picks)-1].ID = fmt.Sprint(sharedAs, " ", i, " ", k)
				}
			}
		}
	}
	for _, s := range n.own {
		add(s, "")
	}
	for _, claim := range n.shared {
		add(claim.shape, claim.name.String())
	}
	for _, r := range n.extended {
		if r.shape != nil && f.pluginOffers(node, r.resource) <= 0 {
			add(r.shape, "")
		}
	}
	return picks
}

func itemID(p poolID, device string) string { return p.driver + "/" + p.name + "/" + device }

// candidates returns the devices that would serve a request, first those that have no
// claim. Exclusive is false if the node has them to itself, or if one can be shared.
func (f networkFilter) candidates(node *corev1.Node, s *shape, request *request) (items []string, exclusive bool) {
	c := f.classes[request.class]
	if c == nil || !c.networked {
		return nil, false
	}
	var claimed []string
	for _, p := range f.siteOf(node, []batch{{s}}).pools {
		if p.members[c] == nil {
			continue
		}
		// The occupants pick the claimed devices that they hold.
		stays := map[string]bool{}
		for name := range f.allocated[p.poolID] {
			for _, h := range holdingsOf(results(f.claims[name]), []*pool{p}) {
				stays[h.device] = f.heldByOthers(f.claims[name], node.Name)
			}
		}
		for i, verdict := range f.selection(request.selector, p) {
			device := p.devices[i]
			switch held, hasClaim := stays[device.Name]; {
			case !verdict.matches || !p.members[c][i].matches || tainted(device) || !p.access[i].includes(node):
			case ptr.Deref(device.AllowMultipleAllocations, false):
				return nil, false
			case !hasClaim:
				items = append(items, itemID(p.poolID, device.Name))
			case !held:
				claimed = append(claimed, itemID(p.poolID, device.Name))
			}
		}
	}
	return slices.Concat(items, claimed), true
}
