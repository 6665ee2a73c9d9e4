package cli

import (
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/view"
)

func (a *app) jobGet() *cobra.Command {
	var (
		format    output
		noHeaders bool
	)
	cmd := &cobra.Command{
		Use:     "get NAME",
		Short:   "Draw a job as a tree, down to its pods and their nodes",
		Example: "  kubectl grove job get llm\n  kubectl grove job get pcs/llm -o yaml",
		Args:    names(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			printer, err := format.printer()
			if err != nil {
				return err
			}
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			j, err := a.Jobs.Get(cmd.Context(), c, c.namespace, args[0])
			if err != nil {
				return err
			}
			if printer != nil {
				// The typed job has lost any spec that does not decode, which is just when it is wanted.
				stored := &unstructured.Unstructured{}
				stored.SetGroupVersionKind(j.Object.GetObjectKind().GroupVersionKind())
				if err := c.Get(cmd.Context(), client.ObjectKeyFromObject(j.Object), stored); err != nil {
					return err
				}
				return printer.PrintObj(stored, a.Out)
			}
			if err := view.WriteTree(a.Out, j.Tree, !noHeaders, a.Clock.Now()); err != nil {
				return err
			}
			if format.wide() {
				if err := a.writeUsage(cmd.Context(), c, j, !noHeaders); err != nil {
					return err
				}
			}
			if len(j.Findings) > 0 || j.Stalled != "" {
				a.note("For what is waiting, see kubectl grove job why %s -n %s", j.Name, j.Namespace)
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&noHeaders, "no-headers", false, "leave out the header line")
	format = newOutput(cmd, true)
	return cmd
}
