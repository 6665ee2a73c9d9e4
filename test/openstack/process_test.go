package openstack

import (
	"context"
	"errors"
	"os/exec"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/test/harness"
)

func command(ctx context.Context, kubeconfig, binary string, args ...string) *exec.Cmd {
	return suite.bin.Command(ctx, kubeconfig, binary, args...)
}

// stop fails unless the process ends cleanly, and has logged no missing permission, stall or panic.
func stop(p *harness.Process) error {
	return errors.Join(p.Stop(), p.Complaints("has not caught up"))
}

func kubeconfigOf(namespace, account string) (string, error) {
	return suite.KubeconfigOf(context.Background(), namespace, account)
}

// startAgent runs the agent with exactly the rights that install gave it. It logs every write.
func startAgent(fatalLine func(string) bool) (*harness.Process, error) {
	kubeconfig, err := kubeconfigOf(kube.SystemNamespace, install.AgentName)
	if err != nil {
		return nil, err
	}
	return harness.StartUntil(agentCommand(kubeconfig), fatalLine)
}

func agentCommand(kubeconfig string, flags ...string) *exec.Cmd {
	return command(context.Background(), kubeconfig, "agent",
		append([]string{"run", "--metrics-address=0", "--health-address=0", "--leader-elect=false", "--log-level=debug"}, flags...)...)
}
