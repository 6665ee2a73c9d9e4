package integration

import (
	"context"
	"os/exec"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/test/harness"
)

func command(ctx context.Context, kubeconfig, binary string, args ...string) *exec.Cmd {
	return suite.bin.Command(ctx, kubeconfig, binary, args...)
}

// startAgent runs the agent with exactly the rights that install gave it. Its endpoints take free ports, which it logs.
func (c *cluster) startAgent(args ...string) (*harness.Process, error) {
	ctx := context.Background()
	kubeconfig, err := c.KubeconfigOf(ctx, kube.SystemNamespace, install.AgentName)
	if err != nil {
		return nil, err
	}
	args = append([]string{"run", "--metrics-address=127.0.0.1:0", "--health-address=127.0.0.1:0"}, args...)
	return harness.Start(command(ctx, kubeconfig, "agent", args...))
}
