package cli

import (
	"context"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/view"
)

type listCommand struct {
	root.Host
	noHeaders bool
	output    root.Output
}

func newList(host root.Host) *cobra.Command {
	o := &listCommand{Host: host}
	cmd := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List topologies, with their levels",
		Example: "  kubectl grove topology list\n  kubectl grove topology list -o wide",
		Args:    names(0, 0),
		RunE:    func(cmd *cobra.Command, _ []string) error { return o.run(cmd.Context()) },
	}
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "leave out the header line")
	o.output = root.NewOutput(cmd, true)
	return cmd
}

func (o *listCommand) run(ctx context.Context) error {
	printObjects, err := o.output.Chosen()
	if err != nil {
		return err
	}
	c, err := o.Connect(ctx)
	if err != nil {
		return err
	}
	bindings, err := listBindings(ctx, c)
	if err != nil {
		return err
	}
	table := view.Table{Header: []string{"NAME", "LEVELS", "AGE"}, NoHeader: o.noHeaders}
	var objects []client.Object
	for _, binding := range bindings {
		levels := binding.Domains()
		if o.output.Wide() {
			for i, level := range binding.Spec.Levels {
				levels[i] += "=" + level.Key
			}
		}
		table.Add(binding.Name, strings.Join(levels, ","), view.Age(binding.CreationTimestamp.Time, o.Now()))
		objects = append(objects, binding)
	}
	switch {
	case printObjects:
		return o.output.PrintList(o.Out(), objects)
	case len(objects) == 0:
		o.Note("No topologies found. Create one with: kubectl grove topology create default --detect")
		return nil
	default:
		return table.Write(o.Out())
	}
}
