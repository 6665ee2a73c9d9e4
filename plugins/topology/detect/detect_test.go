package detect

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/topology/api"
)

// labels gives, for each key, one letter for each of eight nodes: its value, or a dot for none.
type labels map[string]string

func (l labels) nodes() []*corev1.Node {
	nodes := make([]*corev1.Node, 8)
	for i := range nodes {
		own := map[string]string{corev1.LabelHostname: fmt.Sprint("n", i)}
		for key, values := range l {
			if values[i] != '.' {
				own[key] = values[i : i+1]
			}
		}
		nodes[i] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: own}}
	}
	return nodes
}

func TestLevels(t *testing.T) {
	const (
		zone                      = corev1.LabelTopologyZone
		one, two, four, scattered = "aaaaaaaa", "aaaabbbb", "aabbccdd", "abababab"
	)
	tests := map[string]struct {
		labels labels
		stated []api.Level
		// want has domain:domains/nodes for each level, and omitted the start of "key: reason".
		want, omitted string
	}{
		"bare nodes": {want: "host:8/8"},
		"AWS, with the zone's aliases": {labels: labels{
			corev1.LabelTopologyRegion: one, zone: one, "topology.k8s.aws/zone-id": one, "topology.ebs.csi.aws.com/zone": one,
			"topology.k8s.aws/network-node-layer-1": one, "topology.k8s.aws/network-node-layer-2": two, "topology.k8s.aws/network-node-layer-3": four,
		}, want: "region:1/8 zone:1/8 layer-1:1/8 layer-2:2/8 layer-3:4/8 host:8/8"},
		"GKE, with CPU nodes": {labels: labels{
			zone: one, "cloud.google.com/gce-topology-block": "aaaabb..", "cloud.google.com/gce-topology-subblock": "aabbcc..",
			"cloud.google.com/gce-topology-host": "abcdef..", "cloud.google.com/gke-nodepool": "aaaaaabb",
		}, want: "zone:1/8 block:2/6 subblock:3/6 machine:6/6 host:8/8"},
		"an NVLink domain wider than a leaf": {
			labels: labels{"network.topology.nvidia.com/leaf": four, "nvidia.com/gpu.clique": two},
			want:   "accelerator:2/8 leaf:4/8 host:8/8",
		},
		"noise that nests": {labels: labels{
			"dc.example/rack-id": four, corev1.LabelInstanceTypeStable: two, corev1.LabelOSStable: two, "nvidia.com/gpu.product": two,
			"agentpool": two, "example.com/gpu-model": two, "eks.amazonaws.com/nodegroup": two,
		}, want: "rack:4/8 host:8/8"},
		"a prefix is no noise":          {labels: labels{"gpu.example/rack": four}, want: "rack:4/8 host:8/8"},
		"one block of one rack":         {labels: labels{"a/rack": one, "z/block": one}, want: "block:1/8 rack:1/8 host:8/8"},
		"an unknown label over racks":   {labels: labels{"x/rack": four, "x/Hall_No": two}, want: "hall-no:2/8 rack:4/8 host:8/8"},
		"two unknown labels that nest":  {labels: labels{"x/cell": four, "x/hall": two}, want: "hall:2/8 cell:4/8 host:8/8"},
		"an unknown copy of a level":    {labels: labels{"x/rack": four, "x/pdu": four}, want: "rack:4/8 host:8/8"},
		"an unknown label alone":        {labels: labels{zone: one, "colour": two}, want: "zone:1/8 host:8/8", omitted: "colour: it groups nodes"},
		"an unknown label across racks": {labels: labels{"x/rack": four, "colour": scattered}, want: "rack:4/8 host:8/8", omitted: "colour: it groups nodes"},
		"rack names reused in each block": {
			labels: labels{"x/block": two, "x/rack": "aabbaabb"},
			want:   "block:2/8 host:8/8", omitted: "x/rack: its value a occurs in more than one block",
		},
		"two fabrics": {
			labels: labels{"a/rack": "aabb....", "b/leaf": "....aab."},
			want:   "rack:2/4 host:8/8", omitted: "b/leaf: no node has both",
		},
		"namesakes": {labels: labels{"a/switch": four, "b/switch": two}, want: "switch-2:2/8 switch:4/8 host:8/8"},
		"a stated level is renamed, and wins": {
			labels: labels{zone: scattered, "network.topology.nvidia.com/leaf": four},
			stated: []api.Level{{Domain: "rack", Key: "network.topology.nvidia.com/leaf"}},
			want:   "rack:4/8 host:8/8", omitted: zone + ": its value a occurs in more than one rack",
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			levels, omissions := Levels(tc.labels.nodes(), tc.stated)
			var got []string
			for _, level := range levels {
				got = append(got, fmt.Sprintf("%s:%d/%d", level.Domain, level.Domains, level.Nodes))
			}
			if diff := cmp.Diff(strings.Fields(tc.want), got); diff != "" {
				t.Errorf("levels (-want +got):\n%s", diff)
			}
			if len(omissions) != min(len(tc.omitted), 1) || (tc.omitted != "" && !strings.HasPrefix(omissions[0].Key+": "+omissions[0].Reason, tc.omitted)) {
				t.Errorf("omitted %v, want %q", omissions, tc.omitted)
			}
		})
	}
}

func TestCrossings(t *testing.T) {
	nodes := labels{"b": "aaaabbbb", "r": "aabbccdd"}.nodes()
	block, rack := api.Level{Domain: "block", Key: "b"}, api.Level{Domain: "rack", Key: "r"}
	if got := Crossings(nodes, []api.Level{block, rack}); got != nil {
		t.Errorf("widest first: got %q", got)
	}
	if diff := cmp.Diff([]string{"block a lies in more than one rack"}, Crossings(nodes, []api.Level{rack, block})); diff != "" {
		t.Errorf("narrowest first (-want +got):\n%s", diff)
	}
}
