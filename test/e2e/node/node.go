//go:build e2e && unix

// Package node joins one real node to a sandbox: a kubelet and containerd in a
// QEMU guest, so that neither ever runs on the host's kernel.
package node

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-grove/grove/test/harness"
	"github.com/kubectl-grove/grove/test/sandbox"
)

// Name is the Node's.
const Name = "guest"

const (
	bootTimeout  = 5 * time.Minute
	consoleLines = 40
)

// Options say what the node holds and how it runs.
type Options struct {
	// Images are the paths of archives to import. One must hold grove-pause:e2e.
	Images []string
	// Emulate does without KVM even where that is usable.
	Emulate bool
	// Logf reports slow steps.
	Logf func(format string, args ...any)
}

// Node is a running guest. It ends with this process, even if that is killed.
type Node struct {
	consolePath string
	kill        context.CancelFunc
	// ended is closed once QEMU has exited with exitError.
	ended     chan struct{}
	exitError error
}

// Start returns once the node takes pods. Its files live in the sandbox's
// folder, and so go with it. The context bounds only the start.
func Start(ctx context.Context, cluster *sandbox.Cluster, o Options) (*Node, error) {
	s, err := fetchSoftware(ctx, o.Logf)
	if err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig)
	if err != nil {
		return nil, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	port, err := harness.FreePort()
	if err != nil {
		return nil, err
	}
	files, err := runFiles(ctx, client, cluster.Dir, config.Host, port)
	if err != nil {
		return nil, err
	}
	for _, image := range o.Images {
		if files["images/"+filepath.Base(image)], err = os.ReadFile(image); err != nil {
			return nil, err
		}
	}
	initramfs := filepath.Join(cluster.Dir, "initramfs")
	if err := errors.Join(writeInitramfs(initramfs, s.guest, files), register(ctx, client)); err != nil {
		return nil, err
	}

	running, kill := context.WithCancel(context.WithoutCancel(ctx))
	cmd, err := qemuCommand(running, s, initramfs, port, o.Emulate)
	if err != nil {
		kill()
		return nil, err
	}
	n := &Node{consolePath: filepath.Join(cluster.Dir, "logs", "guest.log"), kill: kill, ended: make(chan struct{})}
	go func() {
		defer close(n.ended)
		n.exitError = runTied(cmd, n.consolePath)
	}()
	if err := n.awaitReady(ctx, client); err != nil {
		n.Stop()
		return nil, fmt.Errorf("the test node did not become ready: %w; its console ends:\n%s", err, n.Console())
	}
	return n, nil
}

// runFiles are the guest's files that depend on this sandbox.
func runFiles(ctx context.Context, client kubernetes.Interface, sandboxDir, server string, kubeletPort int) (map[string][]byte, error) {
	address, err := url.Parse(server)
	if err != nil {
		return nil, err
	}
	apiServer := net.JoinHostPort(hostFromGuest, address.Port())
	kubeconfig, authority, err := credentials(sandboxDir, apiServer)
	if err != nil {
		return nil, err
	}
	service, err := client.CoreV1().Services(metav1.NamespaceDefault).Get(ctx, "kubernetes", metav1.GetOptions{})
	if err != nil {
		return nil, fmt.Errorf("find the API server's Service: %w", err)
	}
	return map[string][]byte{
		"etc/kubernetes/kubeconfig": kubeconfig,
		"etc/kubernetes/ca.crt":     authority,
		"etc/node.env": fmt.Appendf(nil, "NODE_NAME=%s\nAPI_SERVER=%s\nSERVICE_IP=%s\nKUBELET_PORT=%d\nKERNEL_MODULES=%q\n",
			Name, apiServer, service.Spec.ClusterIP, kubeletPort, kernelModules),
	}, nil
}

// register gives the Node the address at which the API server finds the
// forwarded port to read logs. A kubelet would refuse to claim loopback itself.
// The external address is the one at which pods find the kubelet.
func register(ctx context.Context, client kubernetes.Interface) error {
	_, err := client.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{
			Name:   Name,
			Labels: map[string]string{corev1.LabelHostname: Name, corev1.LabelOSStable: "linux", corev1.LabelArchStable: "amd64"},
		},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: loopback}, {Type: corev1.NodeExternalIP, Address: guestAddress}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionFalse}},
		},
	}, metav1.CreateOptions{})
	return err
}

func (n *Node) awaitReady(ctx context.Context, client kubernetes.Interface) error {
	return wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, bootTimeout, true, func(ctx context.Context) (bool, error) {
		select {
		case <-n.ended:
			return false, errors.Join(n.exitError, errors.New("QEMU has exited"))
		default:
		}
		node, err := client.CoreV1().Nodes().Get(ctx, Name, metav1.GetOptions{})
		return err == nil && len(node.Spec.Taints) == 0 && slices.ContainsFunc(node.Status.Conditions, isReady), err
	})
}

func isReady(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
}

// Console returns the last lines from QEMU, the kernel, containerd and the kubelet.
func (n *Node) Console() string {
	log, err := os.ReadFile(n.consolePath)
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(strings.ReplaceAll(string(log), "\r", "")), "\n")
	// The kubelet cannot measure a tmpfs, and says so every ten seconds.
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.Contains(line, "cannot find filesystem info") })
	return strings.Join(lines[max(0, len(lines)-consoleLines):], "\n")
}

// Stop ends the guest, which has no disk to leave in order.
func (n *Node) Stop() {
	n.kill()
	<-n.ended
}
