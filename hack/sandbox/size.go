package main

import "fmt"

const (
	// maxNodes is the largest cluster that Kubernetes supports.
	maxNodes = 5000
	maxGPUs  = 128
)

// size counts blocks, racks per block, nodes per rack and GPUs per node.
type size struct {
	blocks, racks, nodes, gpus int
}

func (s size) validate() error {
	// Bounding each factor first keeps their product from overflowing.
	for _, limit := range []struct {
		flag             string
		value, low, high int
	}{
		{"blocks", s.blocks, 1, maxNodes},
		{"racks", s.racks, 1, maxNodes},
		{"nodes", s.nodes, 0, maxNodes},
		{"gpus", s.gpus, 0, maxGPUs},
	} {
		if limit.value < limit.low || limit.value > limit.high {
			return fmt.Errorf("--%s is %d; give a number from %d to %d", limit.flag, limit.value, limit.low, limit.high)
		}
	}
	if s.totalNodes() > maxNodes {
		return fmt.Errorf("%d blocks of %d racks of %d nodes make %d nodes, and the limit is %d; lower --blocks, --racks or --nodes",
			s.blocks, s.racks, s.nodes, s.totalNodes(), maxNodes)
	}
	return nil
}

func (s size) totalNodes() int {
	return s.blocks * s.racks * s.nodes
}
