// Package node installs an agent on every node, which reports that node's NUMA
// topology and usage. The agent is package daemon, over the informer of package state.
package node

import (
	"errors"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

// Name is that of the DaemonSet, of its ServiceAccount and of its rights.
const Name = "grove-node"

// Plugin has no controller, and gives the main agent no right.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name:        "node",
		OptIn:       true,
		CRDs:        api.CRDs,
		AddToScheme: func(s *runtime.Scheme) error { return errors.Join(api.AddToScheme(s), topology.AddToScheme(s)) },
		Controllers: func(engine.Env) []engine.Controller { return nil },
		Options:     options(),
		Adapt:       adapt,
		Install:     objects,
		Check:       check,
	}
}

func objects(in engine.Installation) ([]client.Object, error) {
	if in.Agent == nil {
		// With --no-agent, no pod of ours runs.
		return nil, nil
	}
	ds, err := daemonSet(in)
	if err != nil {
		return nil, err
	}
	// The policy goes ahead of the rights that it narrows.
	return append(append(ownNodePolicy(), rights(in.Options)...), priorityClass(), ds), nil
}
