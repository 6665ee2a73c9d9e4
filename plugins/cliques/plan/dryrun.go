package plan

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// DryRun plans the first pass over a new set as though its groups and cliques
// had been created, so that Describe gives what a reconciler would.
func DryRun(set *api.PodCliqueSet, topology workload.Topology, now time.Time) (*Layout, error) {
	observed := Observe(set, Labelled{})
	observed.Topology = topology
	l, err := NewLayout(set, observed, now)
	if err != nil {
		return nil, err
	}
	for _, group := range l.WantedGroups() {
		observed.Groups[group.Name] = group
	}
	for _, clique := range l.WantedCliques() {
		clique.UID = types.UID(clique.Namespace + "/" + clique.Name)
		observed.Cliques[clique.Name] = clique
	}
	l.PlanPods()
	return l, nil
}
