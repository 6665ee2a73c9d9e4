package placement

import (
	"cmp"
	"math"
	"slices"
	"sort"

	corev1 "k8s.io/api/core/v1"
)

// PlaceOnFirst is Place on as few of the first nodes as will do, and on no fewer than least. It returns nil if all do not.
func (c *Cluster) PlaceOnFirst(req Request, nodes []string, least int) (best []string) {
	fits := func(more int) bool {
		within := make([]bool, len(c.nodes))
		for _, name := range nodes[:least+more] {
			within[c.index[name]] = true
		}
		found, _ := scope{cluster: c, within: within}.find(req)
		if found != nil {
			best = found
		}
		return found != nil
	}
	if !fits(0) {
		sort.Search(len(nodes)-least, func(i int) bool { return fits(i + 1) })
	}
	return best
}

// Nodes are in order of name, and must not be changed.
func (c *Cluster) Nodes() []*corev1.Node { return c.nodes }

// Occupants are those of a node of the cluster, and must not be changed.
func (c *Cluster) Occupants(node string) []*Pod { return c.occupants[c.index[node]] }

// Headroom is how many times the pod's requests go into what a node of the cluster has free. It may be a fraction.
func (c *Cluster) Headroom(pod *Pod, node string) float64 {
	return c.headroom(pod, c.index[node])
}

func (c *Cluster) headroom(pod *Pod, n int) float64 {
	times := math.Inf(1)
	for _, r := range pod.requests {
		column, known := c.columns[r.name]
		if !known {
			return 0
		}
		times = min(times, float64(max(c.allocatable[column][n]-c.requested[column][n], 0))/float64(r.amount))
	}
	return times
}

// ByHeadroom lists the nodes, those with the most for the pod first.
func (c *Cluster) ByHeadroom(pod *Pod) []string {
	order, headroom := make([]int, len(c.nodes)), make([]float64, len(c.nodes))
	for n := range order {
		order[n], headroom[n] = n, c.headroom(pod, n)
	}
	slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(headroom[b], headroom[a]), cmp.Compare(a, b)) })
	names := make([]string, len(order))
	for i, n := range order {
		names[i] = c.nodes[n].Name
	}
	return names
}

// Accepts reports whether any of these nodes passes the node rules of any of the pods.
func (c *Cluster) Accepts(pods []*Pod, nodes []string) bool {
	for i, pod := range pods {
		rules := pod.memberKeys().rules
		if i > 0 && rules == pods[i-1].memberKeys().rules {
			continue
		}
		feasible := scope{cluster: c}.feasibleFor(pod, rules)
		if slices.ContainsFunc(nodes, func(name string) bool { return feasible.has(c.index[name]) }) {
			return true
		}
	}
	return false
}
