//go:build e2e && linux

package frameworks

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/training/api"
)

const trainingLimit = 10 * time.Minute

// enter gives a process its pod's hostname and hosts file, and no name server but an absent one of its own.
// It also gets its own /dev/shm, where OpenMP names a file after a process id that other pods have too.
const enter = `hostname "$1" && mount --bind "$2/hosts" /etc/hosts && mount --bind "$2/resolv.conf" /etc/resolv.conf &&
mount -t tmpfs shm /dev/shm && shift 2 && exec env -i "$@"`

// host stands in for a pod's sandbox: a network namespace on a bridge that nothing else reaches.
type host struct {
	pod                     *corev1.Pod
	namespace, address, dir string
}

func newHosts(t *testing.T, pods []corev1.Pod) []host {
	t.Helper()
	ip := func(format string, args ...any) {
		must(t, run(t.Context(), "ip", strings.Fields(fmt.Sprintf(format, args...))...))
	}
	addNamespace := func(name string) {
		ip("netns add %s", name)
		t.Cleanup(func() { must(t, run(context.Background(), "ip", "netns", "delete", name)) })
	}
	hub := "grove-" + rand.String(8)
	addNamespace(hub)
	ip("-n %s link add name hub0 up type bridge", hub)
	hosts := make([]host, len(pods))
	for i := range pods {
		h := host{pod: &pods[i], namespace: fmt.Sprintf("%s-%d", hub, i), address: fmt.Sprintf("192.0.2.%d", i+1), dir: t.TempDir()}
		addNamespace(h.namespace)
		ip("-n %s link add name pod%d up master hub0 type veth peer name eth0 netns %s", hub, i, h.namespace)
		ip("-n %s address add %s/24 dev eth0", h.namespace, h.address)
		ip("-n %s link set eth0 up", h.namespace)
		ip("-n %s link set lo up", h.namespace)
		must(t, os.WriteFile(filepath.Join(h.dir, "resolv.conf"), []byte("nameserver 127.0.0.1\n"), 0o600))
		hosts[i] = h
	}
	return hosts
}

// publish does the cluster's DNS for the pods that have an address: a name resolves only if a Service selects the pod.
func publish(hosts, started []host, services []corev1.Service) error {
	var records strings.Builder
	for _, s := range services {
		for _, h := range started {
			if s.Spec.PublishNotReadyAddresses && labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(h.pod.Labels)) {
				fmt.Fprintf(&records, "%s %s %[2]s.%s.svc\n", h.address, s.Name, s.Namespace)
			}
		}
	}
	for _, h := range hosts {
		own := fmt.Sprintf("127.0.0.1 localhost\n%s %s\n", h.address, h.pod.Name)
		if err := os.WriteFile(filepath.Join(h.dir, "hosts"), []byte(own+records.String()), 0o600); err != nil {
			return err
		}
	}
	return nil
}

// command has the container's variables, and the three that an image and a runtime would add.
func (h host) command(ctx context.Context, prefix string, c corev1.Container, entrypoint ...string) *exec.Cmd {
	env := []string{"PATH=" + prefix + "/bin:/usr/bin:/bin", "HOME=" + h.dir, "HOSTNAME=" + h.pod.Name}
	for _, v := range c.Env {
		env = append(env, v.Name+"="+v.Value)
	}
	// With its own process namespace, nothing that the command starts can outlive it.
	cmd := exec.CommandContext(ctx, "ip", slices.Concat(
		[]string{"netns", "exec", h.namespace, "unshare", "--uts", "--mount-proc", "--pid", "--kill-child", "sh", "-c", enter, "sh", h.pod.Name, h.dir},
		env, entrypoint, c.Command, c.Args)...)
	cmd.Dir, cmd.SysProcAttr = h.dir, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// initialise runs the pod's init containers, and calls waiting once one says that it waits, or when there is none.
func (h host) initialise(ctx context.Context, prefix string, waiting func()) error {
	defer waiting()
	agent, err := filepath.Abs(filepath.Join(repoRoot, "bin", "agent"))
	if err != nil {
		return err
	}
	for _, c := range h.pod.Spec.InitContainers {
		cmd := h.command(ctx, prefix, c, agent)
		stderr, err := cmd.StderrPipe()
		if err == nil {
			err = cmd.Start()
		}
		if err != nil {
			return err
		}
		first, _ := bufio.NewReader(stderr).ReadString('\n')
		waiting()
		_, _ = io.Copy(io.Discard, stderr)
		if err := cmd.Wait(); err != nil || !strings.Contains(first, "waiting for the name") {
			return errors.Join(fmt.Errorf("the init container of %s should have waited for the master and then ended, and said: %s", h.pod.Name, first), err)
		}
	}
	return nil
}

// runPods returns all that the pods have printed, and reports their ends as a kubelet would. A master
// comes last: it gets its address when the workers wait for that, and its process once theirs have started.
func runPods(t *testing.T, c cluster, pods []corev1.Pod, services []corev1.Service, prefix string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), trainingLimit)
	defer cancel()
	isMaster := func(h host) bool { return h.pod.Labels[api.LabelReplicaType] == "master" }
	hosts := newHosts(t, pods)
	must(t, publish(hosts, slices.DeleteFunc(slices.Clone(hosts), isMaster), services))

	var waiting, initialised sync.WaitGroup
	waiting.Add(len(hosts))
	initialised.Add(len(hosts))
	outputs := make([]string, len(hosts))
	group, ctx := errgroup.WithContext(ctx)
	for i, h := range hosts {
		group.Go(func() error {
			err := h.initialise(ctx, prefix, sync.OnceFunc(waiting.Done))
			if initialised.Done(); err != nil {
				return err
			}
			if isMaster(h) {
				initialised.Wait()
			}
			output, err := h.command(ctx, prefix, h.pod.Spec.Containers[0]).CombinedOutput()
			if outputs[i] = string(output); err != nil {
				return fmt.Errorf("pod %s: %w\n%s", h.pod.Name, err, output)
			}
			return c.Status().Patch(ctx, h.pod.DeepCopy(), client.RawPatch(types.MergePatchType, []byte(`{"status":{"phase":"Succeeded"}}`)))
		})
	}
	if slices.ContainsFunc(hosts, isMaster) {
		waiting.Wait()
		must(t, publish(hosts, hosts, services))
	}
	must(t, group.Wait())
	return strings.Join(outputs, "\n")
}
