package integration

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
)

// command runs one of our binaries, which sees nothing of the user's environment.
func command(ctx context.Context, kubeconfig, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(suite.bin, binary), args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + suite.bin}
	return cmd
}

// process is a binary that runs in the background.
type process struct {
	cmd  *exec.Cmd
	done chan struct{}
	// err is how it exited, once done is closed.
	err error

	mu  sync.Mutex
	log bytes.Buffer
}

func start(cmd *exec.Cmd) (*process, error) {
	p := &process{cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = p, p
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
	}()
	return p, nil
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.Write(data)
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

func (p *process) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *process) signal(signal os.Signal) error {
	if err := p.cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-p.done
	return p.err
}

// stop returns an error unless the process ends cleanly when asked to.
func (p *process) stop() error {
	if err := p.signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("%s: %w\n%s", p.cmd, err, p.output())
	}
	return nil
}

func (p *process) kill() { _ = p.signal(os.Kill) }

// complaints finds a missing permission or a panic in an agent's log, even where no test noticed one.
func (p *process) complaints() error {
	for line := range strings.Lines(p.output()) {
		if strings.Contains(line, `\" cannot `) || strings.Contains(line, "bug in the") {
			return fmt.Errorf("the agent logged: %s", line)
		}
	}
	return nil
}

// kubeconfigOf writes a kubeconfig with a token of a ServiceAccount, and that account's namespace.
func (c *cluster) kubeconfigOf(ctx context.Context, namespace, account string) (string, error) {
	request := &authenticationv1.TokenRequest{}
	sa := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}
	if err := c.client.SubResource("token").Create(ctx, sa, request); err != nil {
		return "", err
	}
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return "", err
	}
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	config.AuthInfos = map[string]*clientcmdapi.AuthInfo{current.AuthInfo: {Token: request.Status.Token}}
	path := filepath.Join(c.Dir, namespace+"."+account+".kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}

// startAgent runs the agent with exactly the rights that install gave it. Its endpoints take free ports, which it logs.
func (c *cluster) startAgent(args ...string) (*process, error) {
	ctx := context.Background()
	kubeconfig, err := c.kubeconfigOf(ctx, kube.SystemNamespace, install.AgentName)
	if err != nil {
		return nil, err
	}
	args = append([]string{"run", "--metrics-address=127.0.0.1:0", "--health-address=127.0.0.1:0"}, args...)
	return start(command(ctx, kubeconfig, "agent", args...))
}
