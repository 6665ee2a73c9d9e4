package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/version"
)

func (a *app) version() *cobra.Command {
	var clientOnly bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of the plugin and of what is installed",
		Example: "  kubectl grove version\n  kubectl grove version --client",
		Args:    names(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.say("Plugin:      %s", version.String())
			if clientOnly {
				return nil
			}
			// The plugin's version needs no cluster, so having none is not a failure.
			if err := a.clusterVersions(cmd.Context()); err != nil {
				a.warn(kube.Explain(err).Error())
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&clientOnly, "client", false, "print only the plugin's version")
	return cmd
}

func (a *app) clusterVersions(ctx context.Context) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	a.say("Kubernetes:  %s", c.version)
	settings, err := install.ReadSettings(ctx, c)
	if err != nil {
		return err
	}
	if settings.Version == "" {
		return kube.ErrNotInstalled
	}
	a.say("Installed:   %s", settings.Version)
	a.say("Agent image: %s", settings.AgentImage())
	return nil
}
