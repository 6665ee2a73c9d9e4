package placement

import (
	"encoding/binary"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/kubectl-grove/grove/internal/kube"
)

// Pods choose their own node rules and topology keys, so the caches are bounded.
// An entry takes about 20 bytes for each node, and a split up to four times that.
const cacheSize = 64

// A nodeSet is the part of a cluster that no occupant changes, which its copies
// share. Nodes and resources go by their index.
type nodeSet struct {
	// nodes are sorted by name.
	nodes    []*corev1.Node
	index    map[string]int
	networks []Levels
	// hashes are those of the names, and odd.
	hashes []uint64
	// deviceKinds counts the extended resources of each node.
	deviceKinds []int32

	// columns numbers the resources that some node has.
	columns map[corev1.ResourceName]int
	// allocatable is indexed by column and then by node. Largest has the maximum of each column.
	allocatable [][]int64
	largest     []int64
	// none is the column of a resource that no node has.
	none []int64

	feasibleCache, topologyCache, splitCache *lru.Cache
}

func newNodeSet(nodes []*corev1.Node, networks []Levels) *nodeSet {
	set := &nodeSet{
		nodes:         slices.SortedFunc(slices.Values(nodes), func(a, b *corev1.Node) int { return strings.Compare(a.Name, b.Name) }),
		networks:      networks,
		index:         make(map[string]int, len(nodes)),
		deviceKinds:   make([]int32, len(nodes)),
		none:          make([]int64, len(nodes)),
		columns:       map[corev1.ResourceName]int{},
		feasibleCache: lru.New(cacheSize),
		topologyCache: lru.New(cacheSize),
		splitCache:    lru.New(cacheSize / 4),
	}
	for n, node := range set.nodes {
		set.index[node.Name], set.hashes = n, append(set.hashes, hash(node.Name)|1)
		for name, q := range node.Status.Allocatable {
			if q.Sign() <= 0 {
				continue
			}
			if _, known := set.columns[name]; !known {
				set.columns[name] = len(set.allocatable)
				set.allocatable = append(set.allocatable, make([]int64, len(nodes)))
			}
			set.allocatable[set.columns[name]][n] = kube.ValueOf(name, q)
			if isDevice(name) {
				set.deviceKinds[n]++
			}
		}
	}
	for _, column := range set.allocatable {
		set.largest = append(set.largest, slices.Max(column))
	}
	return set
}

func (set *nodeSet) allocatableOn(n int, name corev1.ResourceName) int64 {
	if column, known := set.columns[name]; known {
		return set.allocatable[column][n]
	}
	return 0
}

// Cached computes a value that the cache lacks, and keeps it.
func Cached[V any](cache *lru.Cache, key lru.Key, compute func() V) V {
	entry, _ := cache.Get(key)
	value, found := entry.(V)
	if !found {
		value = compute()
		cache.Add(key, value)
	}
	return value
}

// noDomain is the domain of a node that lacks the topology key.
const noDomain = -1

// A topology numbers the domains into which one label divides the nodes.
type topology struct {
	// domain is indexed by node, and size by domain.
	domain, size []int
}

// wholeCluster is a topology key that no label can have.
const wholeCluster = "*"

// domainName makes each node a domain if the key is empty.
func domainName(node *corev1.Node, key string) (name string, labelled bool) {
	switch key {
	case "":
		return node.Name, true
	case wholeCluster:
		return "", true
	}
	name, labelled = node.Labels[key]
	return name, labelled
}

func (set *nodeSet) topology(key string) *topology {
	return Cached(set.topologyCache, key, func() *topology { return newTopology(set.nodes, key, func(*corev1.Node) bool { return true }) })
}

// newTopology puts the nodes that are not eligible in no domain.
func newTopology(nodes []*corev1.Node, key string, eligible func(*corev1.Node) bool) *topology {
	t, ids := &topology{domain: make([]int, len(nodes))}, map[string]int{}
	for n, node := range nodes {
		value, labelled := domainName(node, key)
		if !labelled || !eligible(node) {
			t.domain[n] = noDomain
			continue
		}
		if _, known := ids[value]; !known {
			ids[value] = len(t.size)
			t.size = append(t.size, 0)
		}
		t.domain[n] = ids[value]
		t.size[t.domain[n]]++
	}
	return t
}

// appendDomain encodes the domain of node n. One of a single node moves with it, so only its counts matter.
func (t *topology) appendDomain(state []byte, n int, first, second []int32) []byte {
	d := t.domain[n]
	if d == noDomain || t.size[d] > 1 {
		return binary.AppendVarint(append(state, '#'), int64(d))
	}
	return binary.AppendVarint(binary.AppendVarint(append(state, '='), int64(first[d])), int64(second[d]))
}

func (set *nodeSet) names(nodes []int) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = set.nodes[n].Name
	}
	return names
}
