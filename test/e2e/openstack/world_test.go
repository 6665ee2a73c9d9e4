//go:build e2e && linux

// Package openstack runs the chain from a cloud's description to its deployment on real programs:
// Debian's Heat, git, sshd and ansible-playbook, all on loopback. It runs nothing of TripleO.
package openstack

import (
	"bytes"
	"context"
	"errors"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	plugin "github.com/kubectl-grove/grove/plugins/openstack"
	"github.com/kubectl-grove/grove/test/harness"
)

const namespace, generator = "openstack", "default"

// world is a sandbox in which the agent runs with the rights that install gave it.
type world struct {
	*testing.T
	bin     harness.Binaries
	cluster *harness.Cluster
	// heat is started for each generator's Job, and belongs to the stand-in.
	heat    *localHeat
	heatDir string
	// logs has the output of each container that has ended.
	logs sync.Map
}

func newWorld(t *testing.T) *world {
	ctrllog.SetLogger(logr.Discard())
	for _, probe := range [][]string{{python, "-c", "import heat"}, {"/usr/bin/git", "--version"}, {"/usr/bin/test", "-x", "/usr/bin/ansible-playbook", "-a", "-x", "/usr/sbin/sshd"}} {
		if err := exec.CommandContext(t.Context(), probe[0], probe[1:]...).Run(); err != nil {
			t.Skipf("%q: %v; run: apt-get install python3-heat ansible-core openssh-server git", probe, err)
		}
	}
	w := &world{T: t}
	var err error
	w.bin, err = harness.Build(t.Context())
	w.must(err)
	w.cluster, err = harness.StartCluster(context.Background(), []engine.Plugin{plugin.Plugin()}, "--nodes", "0")
	w.must(err)
	t.Cleanup(func() { w.must(w.cluster.Stop()) })
	w.heatDir = w.TempDir() // now, so that it is removed after the stand-in has stopped

	flags := []string{"install", "--image", "registry.example/grove-agent:e2e", "--enable", "openstack"}
	for _, program := range []string{"heat-api", "heat-engine", "mariadb", "rabbitmq"} {
		flags = append(flags, "--set", "openstack."+program+"-image=registry.example/"+program)
	}
	w.run(0, w.bin.Command(t.Context(), w.cluster.Kubeconfig, "kubectl-grove", flags...))
	w.must(w.cluster.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}}))
	w.standIn()

	kubeconfig, err := w.cluster.KubeconfigOf(t.Context(), kube.SystemNamespace, install.AgentName)
	w.must(err)
	agent, err := harness.Start(w.bin.Command(context.Background(), kubeconfig, "agent", "run", "--metrics-address=0", "--health-address=0", "--leader-elect=false"))
	w.must(err)
	t.Cleanup(func() {
		if t.Failed() {
			status, _ := w.bin.Command(context.Background(), w.cluster.Kubeconfig, "kubectl-grove", "-n", namespace, "openstack", "status").CombinedOutput()
			t.Logf("the cloud at the end:\n%s", status)
		}
		w.must(agent.Stop(), agent.Complaints())
	})
	w.eventually(func() error { return contains(agent.Output(), `"msg":"reconciling"`) })
	return w
}

func (w *world) must(errs ...error) {
	w.Helper()
	if err := errors.Join(errs...); err != nil {
		w.Fatal(err)
	}
}

func (w *world) eventually(check func() error) {
	w.Helper()
	w.must(harness.Eventually(w.Context(), 200*time.Millisecond, check))
}

func (w *world) get(name string, obj client.Object) error {
	return w.cluster.Client.Get(w.Context(), client.ObjectKey{Namespace: namespace, Name: name}, obj)
}

// run returns the output of a command, which must end with this code.
func (w *world) run(code int, cmd *exec.Cmd) (stdout, stderr string) {
	w.Helper()
	var out, errOut bytes.Buffer
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		w.Fatalf("%s: got %v, want exit status %d\n%s%s", cmd, err, code, &out, &errOut)
	}
	return out.String(), errOut.String()
}

// openstack runs a command of the plugin.
func (w *world) openstack(code int, args ...string) (stdout, stderr string) {
	w.Helper()
	stdout, stderr = w.run(code, w.bin.Command(w.Context(), w.cluster.Kubeconfig, "kubectl-grove", append([]string{"-n", namespace, "openstack"}, args...)...))
	w.Logf("$ kubectl grove openstack %s\n%s%s", strings.Join(args, " "), stdout, stderr)
	return stdout, stderr
}

func (w *world) program(name string, args ...string) string {
	w.Helper()
	stdout, _ := w.run(0, exec.CommandContext(w.Context(), name, args...))
	return strings.TrimSpace(stdout)
}

func same[T any](what string, got, want T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return errors.New(what + " (-want +got):\n" + diff)
	}
	return nil
}

func contains(text string, words ...string) error {
	for _, word := range words {
		if !strings.Contains(text, word) {
			return errors.New("want " + word + " in:\n" + text)
		}
	}
	return nil
}
