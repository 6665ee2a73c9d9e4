package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/view"
)

func (a *app) check() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Check the installation, and say how to fix what is wrong",
		Long:    "Check the cluster's version, the CRDs, the roles and the agent. Exit 1 if anything fails; warnings alone exit 0.",
		Example: "  kubectl grove check",
		Args:    names(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			failed := 0
			for _, result := range install.Check(cmd.Context(), c, a.Plugins, c.version, a.Clock.Now()) {
				a.say("%-5s %s", result.Verdict, result.Text)
				if result.Fix != "" {
					a.say("      fix: %s", result.Fix)
				}
				if result.Verdict == install.Fail {
					failed++
				}
			}
			if failed > 0 {
				return fmt.Errorf("%s failed", view.Plural(failed, "check"))
			}
			return nil
		},
	}
}
