package main

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
)

const (
	nodesPath           = "/api/v1/nodes"
	gpuResource         = "nvidia.com/gpu"
	kwokAnnotation      = "kwok.x-k8s.io/node"
	kwokAnnotationValue = "fake"
	// builtInAnnotation marks the launcher's nodes, so that resizing spares everyone else's.
	builtInAnnotation = "sandbox.grove.io/built-in"
)

// node holds the few fields of a Node that the launcher writes or reads.
type node struct {
	Metadata struct {
		Name        string            `json:"name"`
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec struct {
		Taints []taint `json:"taints,omitempty"`
	} `json:"spec"`
	Status struct {
		Capacity    map[string]string `json:"capacity"`
		Allocatable map[string]string `json:"allocatable"`
		Conditions  []condition       `json:"conditions,omitempty"`
	} `json:"status"`
}

type taint struct {
	Key string `json:"key"`
}

type condition struct {
	Type   string `json:"type"`
	Status string `json:"status"`
}

func desiredNodes(s size) []node {
	var nodes []node
	for b := 1; b <= s.blocks; b++ {
		block := fmt.Sprintf("b%d", b)
		for r := 1; r <= s.racks; r++ {
			rack := fmt.Sprintf("%s-r%d", block, r)
			for n := 1; n <= s.nodes; n++ {
				nodes = append(nodes, newNode(fmt.Sprintf("%s-n%d", rack, n), block, rack, s.gpus))
			}
		}
	}
	return nodes
}

func newNode(name, block, rack string, gpus int) node {
	var n node
	n.Metadata.Name = name
	n.Metadata.Annotations = map[string]string{kwokAnnotation: kwokAnnotationValue, builtInAnnotation: "true"}
	n.Metadata.Labels = map[string]string{
		"topology.kubernetes.io/zone": "z1",
		"topology.grove.io/block":     block,
		"topology.grove.io/rack":      rack,
		"kubernetes.io/hostname":      name,
		"kubernetes.io/os":            "linux",
		"kubernetes.io/arch":          "amd64",
	}
	resources := map[string]string{"cpu": "96", "memory": "1Ti", "pods": "110", gpuResource: strconv.Itoa(gpus)}
	n.Status.Capacity, n.Status.Allocatable = resources, resources
	return n
}

func (n *node) isBuiltIn() bool {
	return n.Metadata.Annotations[builtInAnnotation] == "true"
}

func (n *node) isReady() bool {
	return slices.Contains(n.Status.Conditions, condition{Type: "Ready", Status: "True"})
}

// hasStartupTaint ignores other taints, which a user may have put on a reused cluster.
func (n *node) hasStartupTaint() bool {
	return slices.Contains(n.Spec.Taints, taint{Key: "node.kubernetes.io/not-ready"})
}

// nodeChange is one request to the API server.
type nodeChange struct {
	method, path string
	body         any
}

// planNodes returns the requests that turn the launcher's nodes among existing into desired.
func planNodes(existing, desired []node) []nodeChange {
	missing := make(map[string]*node, len(desired))
	for i := range desired {
		missing[desired[i].Metadata.Name] = &desired[i]
	}
	var changes []nodeChange
	for i := range existing {
		have := &existing[i]
		want, path := missing[have.Metadata.Name], nodesPath+"/"+have.Metadata.Name
		delete(missing, have.Metadata.Name)
		switch {
		case !have.isBuiltIn():
		case want == nil:
			changes = append(changes, nodeChange{http.MethodDelete, path, struct{}{}})
		case want.Status.Capacity[gpuResource] != have.Status.Capacity[gpuResource]:
			changes = append(changes, nodeChange{http.MethodPatch, path + "/status", map[string]any{"status": want.Status}})
		}
	}
	for i := range desired {
		if want := missing[desired[i].Metadata.Name]; want != nil {
			changes = append(changes, nodeChange{http.MethodPost, nodesPath, want})
		}
	}
	return changes
}

func resizeNodes(ctx context.Context, api client, s size) error {
	existing, err := listNodes(ctx, api)
	if err != nil {
		return err
	}
	for _, change := range planNodes(existing, desiredNodes(s)) {
		if err := api.send(ctx, change.method, change.path, change.body); err != nil {
			return err
		}
	}
	return nil
}

func listNodes(ctx context.Context, api client) ([]node, error) {
	var list struct {
		Items []node `json:"items"`
	}
	err := api.get(ctx, nodesPath, &list)
	return list.Items, err
}

// checkNodes returns an error if one of the launcher's nodes is not accepted.
func checkNodes(ctx context.Context, api client, complaint string, accept func(*node) bool) error {
	nodes, err := listNodes(ctx, api)
	if err != nil {
		return err
	}
	for i := range nodes {
		if n := &nodes[i]; n.isBuiltIn() && !accept(n) {
			return fmt.Errorf("node %s %s", n.Metadata.Name, complaint)
		}
	}
	return nil
}
