// Package topology serves ClusterTopologyBinding. A binding is data: job kinds
// turn its levels into node labels, and the gang plugin places pods by those.
package topology

import (
	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/plugins/topology/api"
)

// Plugin installs the kind. Its status is about other schedulers, so the gang plugin's back ends write it.
func Plugin() engine.Plugin {
	return engine.Plugin{
		Name:        "topology",
		CRDs:        api.CRDs,
		AddToScheme: api.AddToScheme,
		Controllers: func(engine.Env) []engine.Controller { return nil },
	}
}
