//go:build unix

// Package status drives kubectl grove status against a sandbox of its own: under
// teatest, and in the benchmark as a process on a pseudo-terminal. An emulator
// stands in for the terminal, so what the tests see is what a user would.
package status

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	backupcli "github.com/kubectl-grove/grove/plugins/backup/cli"
	"github.com/kubectl-grove/grove/plugins/cliques"
	cliquescli "github.com/kubectl-grove/grove/plugins/cliques/cli"
	"github.com/kubectl-grove/grove/plugins/gang"
	gangcli "github.com/kubectl-grove/grove/plugins/gang/cli"
	"github.com/kubectl-grove/grove/plugins/storage"
	"github.com/kubectl-grove/grove/plugins/topology"
	topologycli "github.com/kubectl-grove/grove/plugins/topology/cli"
	"github.com/kubectl-grove/grove/plugins/training"
	"github.com/kubectl-grove/grove/plugins/training/aimaster"
	trainingcli "github.com/kubectl-grove/grove/plugins/training/cli"
	"github.com/kubectl-grove/grove/test/harness"
)

const (
	repoRoot = "../.."
	image    = "registry.example/server:1"
	// demo holds the jobs that tests only look at: llm runs on six of the eight nodes, and big waits for six.
	demo = "demo"
)

// shared is started by the first test that needs it, and so not for the benchmark.
var shared struct { //nolint:gochecknoglobals // TestMain has no other way to stop it
	once    sync.Once
	cluster *cluster
	err     error
}

func TestMain(m *testing.M) {
	// The tests mostly wait.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	klog.SetLogger(logr.Discard())
	ctrllog.SetLogger(logr.Discard())
	code := m.Run()
	if shared.cluster != nil {
		if err := shared.cluster.Stop(); err != nil {
			fmt.Fprintln(os.Stderr, "FAIL:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// cluster is a sandbox with Grove and no agent, and an administrator's client.
type cluster struct{ *harness.Cluster }

func startCluster(ctx context.Context, size ...string) (*cluster, error) {
	started, err := harness.StartCluster(ctx, deps().Plugins, size...)
	if err != nil {
		return nil, err
	}
	c := &cluster{started}
	if _, err := c.run(ctx, "install --no-agent --image registry.example/grove-agent:test"); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func demoCluster(t *testing.T) *cluster {
	t.Helper()
	if testing.Short() {
		t.Skip("needs a control plane")
	}
	shared.once.Do(func() {
		if shared.cluster, shared.err = startCluster(t.Context()); shared.err != nil {
			return
		}
		shared.err = shared.cluster.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: demo}})
		for _, line := range []string{
			"topology create default --detect",
			"job create --wait -n demo -f " + repoRoot + "/examples/inference.yaml",
			"job create -n demo -f " + repoRoot + "/examples/six-nodes.yaml",
			"job create --wait -n demo -f " + repoRoot + "/examples/start-order.yaml",
		} {
			if shared.err == nil {
				_, shared.err = shared.cluster.run(t.Context(), line)
			}
		}
	})
	must(t, shared.err)
	return shared.cluster
}

func deps() cli.Deps {
	return cli.Deps{
		Clock:   clock.RealClock{},
		Plugins: []engine.Plugin{cliques.Plugin(), training.Plugin(), aimaster.Plugin(), gang.Plugin(), topology.Plugin(), storage.Plugin()},
		Jobs: job.Catalog{
			Kinds: append([]job.Kind{cliquescli.Kind{}}, trainingcli.Kinds()...),
			Gangs: gangcli.Gangs{}, Clock: clock.RealClock{},
		},
		Commands: []func(cli.Host) *cobra.Command{topologycli.Command, backupcli.Command},
		Tabs:     []view.Tab{topologycli.Tab(), gangcli.Tab()},
	}
}

// execute runs a command line, and returns its standard output.
func execute(ctx context.Context, d cli.Deps, kubeconfig, line string) (string, error) {
	var out, errOut bytes.Buffer
	d.IOStreams = genericiooptions.IOStreams{In: strings.NewReader(""), Out: &out, ErrOut: &errOut}
	if code := cli.Run(ctx, d, append([]string{"--kubeconfig", kubeconfig}, strings.Fields(line)...)); code != 0 {
		return out.String(), fmt.Errorf("%s: exit %d: %s", line, code, &errOut)
	}
	return out.String(), nil
}

func (c *cluster) run(ctx context.Context, line string) (string, error) {
	return execute(ctx, deps(), c.Kubeconfig, line)
}

func (c *cluster) grove(tb testing.TB, format string, args ...any) string {
	tb.Helper()
	out, err := c.run(tb.Context(), fmt.Sprintf(format, args...))
	must(tb, err)
	return out
}

func (c *cluster) withNamespace(t *testing.T, name string) {
	t.Helper()
	must(t, c.Client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// withJob makes a namespace, with a job web of two small pods.
func (c *cluster) withJob(t *testing.T, namespace string) {
	t.Helper()
	c.withNamespace(t, namespace)
	c.grove(t, "job create web -n %s --image %s --pods 2 --wait", namespace, image)
}

func (c *cluster) pods(tb testing.TB, namespace, job string) []*corev1.Pod {
	tb.Helper()
	var list corev1.PodList
	must(tb, c.Client.List(tb.Context(), &list, client.InNamespace(namespace), client.MatchingLabels(kube.JobLabels(job))))
	return kube.Pointers(list.Items)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
