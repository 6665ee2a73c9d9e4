package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/view"
)

func newList(host root.Host) *cobra.Command {
	read := func(ctx context.Context, reader client.Reader, q root.ListQuery) (root.Listing, error) {
		bindings, err := listBindings(ctx, reader, q.Options()...)
		listing := root.Listing{Header: []string{"NAME", "LEVELS", "AGE"}}
		for _, binding := range bindings {
			levels := binding.Domains()
			if q.Wide {
				for i, level := range binding.Spec.Levels {
					levels[i] += "=" + level.Key
				}
			}
			cells := []string{binding.Name, strings.Join(levels, ","), view.Age(binding.CreationTimestamp.Time, host.Now())}
			listing.Rows = append(listing.Rows, root.ListRow{Object: binding, Cells: cells})
		}
		return listing, err
	}
	return host.List(&cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List topologies, with their levels",
		Example: "  kubectl grove topology list\n  kubectl grove topology list -o wide --watch",
	}, root.Lister{Noun: "topologies", Hint: "Create one with: kubectl grove topology create default --detect", Read: read})
}
