package detect

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/topology/api"
)

// wellKnown lists the labels that are documented to describe a network, widest first.
// They keep their vendors' words, since a leaf switch or a sub-block need not be a rack.
func wellKnown() []api.Level {
	return []api.Level{
		{Domain: "region", Key: corev1.LabelTopologyRegion},
		{Domain: "zone", Key: corev1.LabelTopologyZone},
		{Domain: "datacenter", Key: "network.topology.nvidia.com/datacenter"},
		{Domain: "core", Key: "network.topology.nvidia.com/core"},
		{Domain: "layer-1", Key: "topology.k8s.aws/network-node-layer-1"},
		{Domain: "layer-2", Key: "topology.k8s.aws/network-node-layer-2"},
		{Domain: "layer-3", Key: "topology.k8s.aws/network-node-layer-3"},
		{Domain: "layer-4", Key: "topology.k8s.aws/network-node-layer-4"},
		{Domain: "tier-3", Key: "fabric.topograph.run/tier-3"},
		{Domain: "tier-2", Key: "fabric.topograph.run/tier-2"},
		{Domain: "tier-1", Key: "fabric.topograph.run/tier-1"},
		{Domain: "tier-0", Key: "fabric.topograph.run/tier-0"},
		{Domain: "spine", Key: "network.topology.nvidia.com/spine"},
		{Domain: "block", Key: "cloud.google.com/gce-topology-block"},
		{Domain: "block", Key: "network.topology.nvidia.com/block"},
		{Domain: "subblock", Key: "cloud.google.com/gce-topology-subblock"},
		{Domain: "leaf", Key: "network.topology.nvidia.com/leaf"},
		{Domain: "accelerator", Key: "network.topology.nvidia.com/accelerator"},
		{Domain: "accelerator", Key: "accelerator.topograph.run/domain"},
		{Domain: "accelerator", Key: "nvidia.com/gpu.clique"},
		{Domain: "machine", Key: "cloud.google.com/gce-topology-host"},
		{Domain: "host", Key: corev1.LabelHostname},
	}
}

// customaryDepth orders two levels that group the nodes alike, as a cluster's only block and only rack do.
func customaryDepth(domain string) int {
	order := strings.Fields(`region zone datacenter core layer-1 layer-2 layer-3 layer-4 tier-3 tier-2 tier-1 tier-0
		superblock spine block subblock row leaf switch rack ultraserver accelerator chassis * machine host`)
	if depth := slices.Index(order, domain); depth >= 0 {
		return depth
	}
	return slices.Index(order, "*")
}

// words splits the part of a label's key that follows the slash.
func words(key string) []string {
	name := strings.ToLower(key[strings.LastIndex(key, "/")+1:])
	return strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("-_.", r) })
}

// placeWord returns the word of a key that names a place, as in example.com/rack-id, or "".
func placeWord(key string) string {
	places := strings.Fields("region zone datacenter superblock spine block subblock row leaf switch rack ultraserver chassis")
	for _, word := range slices.Backward(words(key)) {
		if slices.Contains(places, word) {
			return word
		}
	}
	return ""
}

// noise matches the labels that say what a node is rather than where. They often
// nest by accident, since a rack tends to be filled with one kind of machine.
func noise() *regexp.Regexp {
	const (
		owners = `^((beta|node|node-role|feature\.node)\.)?kubernetes\.io/|^(nvidia|amd|eks\.amazonaws|kubernetes\.azure)\.com/|^cloud\.google\.com/gke-|karpenter`
		traits = `type|family|model|product|sku|size|class|arch|os|kernel|image|version|driver|runtime|cpu|gpu|tpu|memory|disk|accelerator|` +
			`(node|agent)?pool|(node|instance)?group|role|team|tenant|owner|env|environment|workload|spot|lifecycle|reservation`
	)
	return regexp.MustCompile(`(?i)` + owners + `|(^|[-_./])(` + traits + `)(([-_.][^/]*)?$)`)
}

// domainFor makes a level's name from a label that is not well known.
func domainFor(key string) string {
	name := strings.Join(words(key), "-")
	if name == "" || name[0] < 'a' {
		name = "level-" + name
	}
	return name
}
