package cli

import (
	"fmt"
	"slices"

	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

func replicaNode(l *plan.Layout, r *plan.Replica) *view.Node {
	node := &view.Node{Name: fmt.Sprintf("replica %d (gang %s)", r.Index, r.Base.Name), Status: string(state(r.Base.Cliques))}
	for _, c := range r.Standalone {
		node.Append(cliqueNode(l, c))
	}
	for _, g := range r.Groups {
		node.Append(groupNode(l, g))
	}
	return node
}

func groupNode(l *plan.Layout, g *plan.Group) *view.Node {
	node := &view.Node{Name: "scalinggroup/" + g.Name, Status: string(state(slices.Concat(g.Copies[:g.Minimum()]...)))}
	if live := l.Observed.Groups[g.Name]; live != nil {
		node.Created = live.CreationTimestamp.Time
	}
	for i, members := range slices.Concat(g.Copies, g.Surge) {
		copyNode := &view.Node{Name: fmt.Sprintf("replica %d (gang %s)", i, members[0].Gang.Name), Status: string(state(members))}
		for _, c := range members {
			copyNode.Append(cliqueNode(l, c))
		}
		node.Append(copyNode)
	}
	return node
}

func cliqueNode(l *plan.Layout, c *plan.Clique) *view.Node {
	node := &view.Node{Name: "podclique/" + c.Name, Status: "NotCreated"}
	if live := l.Live(c); live != nil {
		node.Created, node.Status = live.CreationTimestamp.Time, string(state([]*plan.Clique{c}))
	}
	for _, pod := range c.Pods {
		node.Append(view.PodNode(pod))
	}
	node.Pods.Wanted = max(c.Size, node.Pods.Ready)
	return node
}

// state is that of the clique which is furthest behind.
func state(cliques []*plan.Clique) view.State {
	some := func(matches func(*plan.Clique) bool) bool { return slices.ContainsFunc(cliques, matches) }
	switch {
	case !some(func(c *plan.Clique) bool { return c.Size > 0 }):
		return view.Idle
	case some(func(c *plan.Clique) bool { return !c.Scheduled() }):
		return view.Waiting
	case some(func(c *plan.Clique) bool { return !c.Available() }):
		return view.Starting
	default:
		return view.Running
	}
}
