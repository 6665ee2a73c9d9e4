package main

import (
	"slices"
	"strings"
	"testing"
)

func TestRacksAreUniqueAcrossBlocks(t *testing.T) {
	var got []string
	for _, n := range desiredNodes(size{blocks: 2, racks: 2, nodes: 1}) {
		got = append(got, n.Metadata.Labels["topology.grove.io/block"]+" "+n.Metadata.Labels["topology.grove.io/rack"]+" "+n.Metadata.Name)
	}
	want := []string{"b1 b1-r1 b1-r1-n1", "b1 b1-r2 b1-r2-n1", "b2 b2-r1 b2-r1-n1", "b2 b2-r2 b2-r2-n1"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPlanNodes(t *testing.T) {
	rack := func(nodes, gpus int) []node { return desiredNodes(size{blocks: 1, racks: 1, nodes: nodes, gpus: gpus}) }
	foreign := rack(1, 4)
	delete(foreign[0].Metadata.Annotations, builtInAnnotation)
	tests := map[string]struct {
		existing, desired []node
		want              string
	}{
		"leaves a match alone":         {rack(2, 8), rack(2, 8), ""},
		"adds what is missing":         {rack(1, 8), rack(2, 8), "POST /api/v1/nodes"},
		"removes what is spare":        {rack(2, 8), rack(1, 8), "DELETE /api/v1/nodes/b1-r1-n2"},
		"changes GPUs in place":        {rack(1, 8), rack(1, 0), "PATCH /api/v1/nodes/b1-r1-n1/status"},
		"never removes a foreign node": {foreign, nil, ""},
		"never changes a foreign node": {foreign, rack(1, 8), ""},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			var requests []string
			for _, change := range planNodes(tc.existing, tc.desired) {
				requests = append(requests, change.method+" "+change.path)
			}
			if got := strings.Join(requests, ", "); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}
