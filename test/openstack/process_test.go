package openstack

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
	*exec.Cmd
	// fatalLine, if set, is asked about all that has been logged so far, and has the process killed on the spot.
	fatalLine func(log string) bool
	wait      func() error

	mu  sync.Mutex
	log bytes.Buffer
}

func (p *process) start() error {
	p.Stdout, p.Stderr, p.wait = p, p, sync.OnceValue(p.Wait)
	return p.Start()
}

func (p *process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.log.Write(data)
	if p.fatalLine != nil && p.fatalLine(p.log.String()) {
		_ = p.Process.Kill()
	}
	return len(data), nil
}

func (p *process) output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.log.String()
}

// stop fails unless the process ends cleanly, and has logged no missing permission, stall or panic.
func (p *process) stop() error {
	if err := p.Process.Signal(syscall.SIGTERM); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	if err := p.wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", p.Cmd, err, p.output())
	}
	for line := range strings.Lines(p.output()) {
		if strings.Contains(line, `\" cannot `) || strings.Contains(line, "bug in the") || strings.Contains(line, "has not caught up") {
			return fmt.Errorf("the agent logged: %s", line)
		}
	}
	return nil
}

// kubeconfigWith writes a kubeconfig for the sandbox with another's token.
func kubeconfigWith(token string) (string, error) {
	config, err := clientcmd.LoadFromFile(suite.Kubeconfig)
	if err != nil {
		return "", err
	}
	config.AuthInfos = map[string]*clientcmdapi.AuthInfo{config.Contexts[config.CurrentContext].AuthInfo: {Token: token}}
	dir, err := os.MkdirTemp(suite.bin, "user")
	if err != nil {
		return "", err
	}
	return dir + "/kubeconfig", clientcmd.WriteToFile(*config, dir+"/kubeconfig")
}

func kubeconfigOf(namespace, account string) (string, error) {
	request := &authenticationv1.TokenRequest{}
	if err := suite.client.SubResource("token").Create(context.Background(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}, request); err != nil {
		return "", err
	}
	return kubeconfigWith(request.Status.Token)
}

// startAgent runs the agent with exactly the rights that install gave it. It logs every write.
func startAgent(fatalLine func(string) bool) (*process, error) {
	kubeconfig, err := kubeconfigOf(kube.SystemNamespace, install.AgentName)
	if err != nil {
		return nil, err
	}
	p := &process{fatalLine: fatalLine, Cmd: agentCommand(kubeconfig)}
	return p, p.start()
}

func agentCommand(kubeconfig string, flags ...string) *exec.Cmd {
	return command(context.Background(), kubeconfig, "agent",
		append([]string{"run", "--metrics-address=0", "--health-address=0", "--leader-elect=false", "--log-level=debug"}, flags...)...)
}
