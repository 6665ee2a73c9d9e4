package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/version"
)

// versions is what version -o prints. What could not be learnt is left out.
type versions struct {
	Plugin     string `json:"plugin"`
	Kubernetes string `json:"kubernetes,omitempty"`
	Installed  string `json:"installed,omitempty"`
	AgentImage string `json:"agentImage,omitempty"`
}

func (a *app) version() *cobra.Command {
	var clientOnly bool
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of the plugin and of what is installed",
		Example: "  kubectl grove version\n  kubectl grove version --client\n  kubectl grove version -o jsonpath='{.installed}'",
		Args:    names(0, 0),
	}
	cmd.Flags().BoolVar(&clientOnly, "client", false, "print only the plugin's version")
	format := NewData(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		asData, err := format.Chosen()
		if err != nil {
			return err
		}
		show := func(label, value string) {
			if !asData && value != "" {
				a.say("%-12s %s", label+":", value)
			}
		}
		v := versions{Plugin: version.String()}
		show("Plugin", v.Plugin)
		if !clientOnly {
			err = a.clusterVersions(cmd.Context(), &v)
		}
		show("Kubernetes", v.Kubernetes)
		show("Installed", v.Installed)
		show("Agent image", v.AgentImage)
		// The plugin's version needs no cluster, so having none is not a failure.
		if err != nil {
			a.warn(kube.Explain(err).Error())
		}
		if asData {
			return format.Write(a.Out, v)
		}
		return nil
	}
	return cmd
}

func (a *app) clusterVersions(ctx context.Context, v *versions) error {
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	v.Kubernetes = c.version
	settings, err := install.ReadSettings(ctx, c)
	if err != nil {
		return err
	}
	if settings.Version == "" {
		return kube.ErrNotInstalled
	}
	v.Installed, v.AgentImage = settings.Version, settings.AgentImage()
	return nil
}
