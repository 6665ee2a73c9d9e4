// Command agent reconciles Grove's kinds continuously, and is the init container that keeps start order.
package main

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

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/version"
	"github.com/kubectl-grove/grove/plugins/cliques"
	"github.com/kubectl-grove/grove/plugins/gang"
	"github.com/kubectl-grove/grove/plugins/node"
	"github.com/kubectl-grove/grove/plugins/openstack"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
	"github.com/kubectl-grove/grove/plugins/storage"
	"github.com/kubectl-grove/grove/plugins/topology"
	"github.com/kubectl-grove/grove/plugins/training"
	"github.com/kubectl-grove/grove/plugins/training/aimaster"
)

func main() {
	root := &cobra.Command{
		Use:               "agent",
		Short:             "Reconcile Grove's kinds, report on a node, or wait for a pod's parents",
		Version:           version.String(),
		SilenceUsage:      true,
		SilenceErrors:     true,
		CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(
		newRunCommand([]engine.Plugin{
			cliques.Plugin(),
			training.Plugin(),
			aimaster.Plugin(),
			gang.Plugin(),
			topology.Plugin(),
			storage.Plugin(),
			node.Plugin(),
			openstack.Plugin(),
		}),
		newWaitCommand(),
		newBackupCommand(),
		newNodeCommand(),
		newProvisionCommand(),
		newOpenStackCommand(),
	)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "error:", kube.Explain(err))
		if task.IsFinal(err) {
			os.Exit(task.ExitFinal)
		}
		os.Exit(1)
	}
}

// connect uses KUBECONFIG if that is set, and else the pod's identity. It never
// falls back on ~/.kube/config, lest a stray agent reconcile somebody's current cluster.
func connect() (config *rest.Config, namespace string, err error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	if os.Getenv(clientcmd.RecommendedConfigPathEnvVar) == "" {
		rules = &clientcmd.ClientConfigLoadingRules{}
	}
	config, namespace, err = kube.Config(clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{}))
	if errors.Is(err, kube.ErrNoCluster) {
		return nil, "", errors.New("no cluster is configured; set KUBECONFIG, or run the agent in a pod that mounts a ServiceAccount token")
	}
	if err != nil {
		return nil, "", err
	}
	config.UserAgent = "grove-agent/" + version.String()
	return config, namespace, nil
}
