// Package launch is what the agent and agent-wait share of their main functions. It links no API types.
package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-grove/grove/internal/kube/kubeconfig"
	"github.com/kubectl-grove/grove/internal/version"
)

// Root is the agent's command line, with these commands.
func Root(commands ...*cobra.Command) *cobra.Command {
	root := &cobra.Command{
		Use:               "agent",
		Short:             "Reconcile Grove's kinds, report on a node, or wait for a pod's parents",
		Version:           version.String(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(commands...)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	return root
}

// Execute runs the command line with a context that a signal ends.
func Execute(root *cobra.Command) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	return root.ExecuteContext(ctx)
}

// Connect uses KUBECONFIG if that is set, and else the pod's identity. It never
// falls back on ~/.kube/config, lest a stray agent reconcile somebody's current cluster.
func Connect() (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	if os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		rules = &clientcmd.ClientConfigLoadingRules{}
	}
	config, namespace, err = kubeconfig.Load(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}))
	if errors.Is(err, kubeconfig.ErrNoCluster) {
		return nil, "", errors.New("no cluster is configured; set KUBECONFIG, or run the agent in a pod that mounts a ServiceAccount token")
	}
	if err != nil {
		return nil, "", err
	}
	config.UserAgent = "grove-agent/" + version.String()
	return config, namespace, nil
}
