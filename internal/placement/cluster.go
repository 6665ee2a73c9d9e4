package placement

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// conditionTaintPrefix marks the taints that reflect a node's passing state.
const conditionTaintPrefix = "node.kubernetes.io/"

// Cluster is a snapshot of nodes and the pods that occupy them. Any number of
// goroutines may use it as long as none calls Add or Remove.
type Cluster struct {
	// nodes are sorted by name.
	nodes []*node
	// repulsions has each distinct repulsion of the occupants, by key, so that
	// a search need not visit every occupant to learn that none concerns it.
	repulsions map[string]heldRepulsion
	ideal      bool
}

type heldRepulsion struct {
	*repulsion
	holders int
}

type node struct {
	object      *corev1.Node
	cordoned    bool
	taints      []corev1.Taint
	allocatable amounts
	deviceKinds int

	occupants []*Pod
	requested amounts
}

// NewCluster returns a cluster with no occupants. The nodes must not be
// modified afterwards.
func NewCluster(nodes []*corev1.Node) *Cluster {
	c := &Cluster{repulsions: map[string]heldRepulsion{}}
	for _, object := range nodes {
		n := &node{
			object:      object,
			cordoned:    object.Spec.Unschedulable,
			taints:      object.Spec.Taints,
			allocatable: toAmounts(object.Status.Allocatable),
			requested:   amounts{},
		}
		for name := range n.allocatable {
			if isDevice(name) {
				n.deviceKinds++
			}
		}
		c.nodes = append(c.nodes, n)
	}
	slices.SortFunc(c.nodes, func(a, b *node) int { return strings.Compare(a.object.Name, b.object.Name) })
	return c
}

// Add makes the pod an occupant of the node, whether or not it fits there. The
// pod may be bound, promised or only held for. An unknown node is ignored.
func (c *Cluster) Add(pod *Pod, node string) {
	if i, found := findNode(c.nodes, node); found {
		c.occupy(c.nodes[i], pod)
	}
}

// Remove undoes one Add of the same *Pod and node, if there was one.
func (c *Cluster) Remove(pod *Pod, node string) {
	i, found := findNode(c.nodes, node)
	if !found {
		return
	}
	n := c.nodes[i]
	if at := slices.Index(n.occupants, pod); at >= 0 {
		n.occupants = slices.Delete(n.occupants, at, at+1)
		c.account(n, pod, -1)
	}
}

// Without returns a copy that lacks the occupants for which gone is true.
func (c *Cluster) Without(gone func(*Pod) bool) *Cluster {
	clone := &Cluster{repulsions: map[string]heldRepulsion{}, ideal: c.ideal}
	for _, original := range c.nodes {
		n := *original
		n.occupants, n.requested = nil, amounts{}
		for _, pod := range original.occupants {
			if !gone(pod) {
				clone.occupy(&n, pod)
			}
		}
		clone.nodes = append(clone.nodes, &n)
	}
	return clone
}

// Ideal returns the cluster at its best: a copy with only the occupants that
// stay, no cordons and no node.kubernetes.io taints. Waiting will not help a
// gang that does not fit there.
func (c *Cluster) Ideal(stays func(*Pod) bool) *Cluster {
	ideal := c.Without(func(pod *Pod) bool { return !stays(pod) })
	ideal.ideal = true
	for _, n := range ideal.nodes {
		n.cordoned = false
		n.taints = slices.DeleteFunc(slices.Clone(n.taints), func(taint corev1.Taint) bool {
			return strings.HasPrefix(taint.Key, conditionTaintPrefix)
		})
	}
	return ideal
}

func (c *Cluster) occupy(n *node, pod *Pod) {
	n.occupants = append(n.occupants, pod)
	c.account(n, pod, +1)
}

func (c *Cluster) account(n *node, pod *Pod, sign int) {
	for name, amount := range pod.requests {
		n.requested[name] += int64(sign) * amount
	}
	for i := range pod.repulsions {
		r := &pod.repulsions[i]
		if holders := c.repulsions[r.key].holders + sign; holders > 0 {
			c.repulsions[r.key] = heldRepulsion{r, holders}
		} else {
			delete(c.repulsions, r.key)
		}
	}
}

// node returns nil for an unknown name.
func (c *Cluster) node(name string) *node {
	if i, found := findNode(c.nodes, name); found {
		return c.nodes[i]
	}
	return nil
}

func findNode(sorted []*node, name string) (index int, found bool) {
	return slices.BinarySearchFunc(sorted, name, func(n *node, name string) int {
		return strings.Compare(n.object.Name, name)
	})
}
