// Package placement finds a node for every member of a gang, or says in
// numbers why there is none.
//
// It works on a snapshot, with no client and no clock, and its answer does not
// depend on the order of nodes, occupants or members. It applies the filters of
// kube-scheduler, which must go on to accept each pod on the node chosen here;
// [Pod.Unjudged] names the rules that it has to leave out.
package placement

import corev1 "k8s.io/api/core/v1"

// Request is a gang to place.
type Request struct {
	// Pods are the members. They may differ in size and in rules.
	Pods []*Pod
	// Packs keep members together.
	Packs []Pack
	// Later are members that will follow. They get no node, but domains that
	// have room for them too are chosen first.
	Later []*Pod
	// Within limits the search to some nodes, and nil allows all. Occupants of
	// the other nodes still count for anti-affinity.
	Within func(*corev1.Node) bool
}

// Place returns the name of a node for each of req.Pods, in their order, or
// else a shortfall. It leaves the cluster unchanged.
func (c *Cluster) Place(req Request) (nodes []string, short *Shortfall) {
	scope := make([]*node, 0, len(c.nodes))
	for _, n := range c.nodes {
		if req.Within == nil || req.Within(n.object) {
			scope = append(scope, n)
		}
	}
	return c.place(scope, req)
}

func (c *Cluster) place(scope []*node, req Request) ([]string, *Shortfall) {
	if len(req.Packs) > 0 {
		return c.placePacked(scope, req)
	}
	return c.placeFreely(scope, req.Pods)
}

func (c *Cluster) placeFreely(scope []*node, pods []*Pod) ([]string, *Shortfall) {
	s := newSearch(c, scope, pods)
	if short := s.evidentShortfall(); short != nil {
		return nil, short
	}
	for _, attempt := range []func([]*class) bool{s.greedy, s.exact} {
		if s.steps = 0; attempt(s.classes) {
			return s.assignment(), nil
		}
	}
	return nil, s.jointShortfall()
}

// Label returns the value of a node's label.
func (c *Cluster) Label(node, key string) (value string, found bool) {
	if n := c.node(node); n != nil {
		value, found = n.object.Labels[key]
	}
	return value, found
}

// Fits reports whether the node can take the pod on top of its occupants. To
// ask about an occupant, remove it first.
func (c *Cluster) Fits(pod *Pod, node string) bool {
	i, found := findNode(c.nodes, node)
	if !found {
		return false
	}
	s := newSearch(c, c.nodes[i:i+1], []*Pod{pod})
	return s.capacity(s.classes[0], 0, 1) > 0
}
