package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/lease"
	"github.com/kubectl-grove/grove/test/harness"
)

// privateSandbox makes the test parallel, and gives it an empty cluster that it may break.
func privateSandbox(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	c, err := startCluster(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Stop(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// runInWorlds runs the cases one after another, each in a namespace of its own.
func runInWorlds(t *testing.T, c *cluster, cases []worldCase) {
	t.Helper()
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) { tc.run(newWorld(t, c)) })
	}
}

type worldCase struct {
	name string
	run  func(*world)
}

// agentKubeconfig has exactly the rights that install gave the agent.
func (w *world) agentKubeconfig() string {
	w.Helper()
	kubeconfig, err := w.KubeconfigOf(w.Context(), kube.SystemNamespace, install.AgentName)
	w.must(err)
	return kubeconfig
}

// spawnAgentBinary runs the agent's binary in the background, at most until the test ends.
func (w *world) spawnAgentBinary(kubeconfig string, args ...string) *harness.Process {
	w.Helper()
	p, err := harness.Start(command(context.WithoutCancel(w.Context()), kubeconfig, "agent", args...))
	w.must(err)
	w.Cleanup(func() {
		// SIGKILL would leave the next test waiting for the Lease to expire.
		_ = p.Stop()
		if w.Failed() {
			w.Logf("agent %v logged:\n%s", args, p.Output())
		}
	})
	return p
}

func agentRunArgs(more ...string) []string {
	return append([]string{"run", "--metrics-address=127.0.0.1:0", "--health-address=127.0.0.1:0"}, more...)
}

// leadingAgent starts an agent for this test alone, and waits until it reconciles.
func (w *world) leadingAgent(args ...string) *harness.Process {
	w.Helper()
	p := w.spawnAgentBinary(w.agentKubeconfig(), agentRunArgs(args...)...)
	w.awaitLogEntry(p, "reconciling")
	w.agent = true
	return p
}

func (w *world) standbyAgent(kubeconfig string) *harness.Process {
	w.Helper()
	p := w.spawnAgentBinary(kubeconfig, agentRunArgs()...)
	w.awaitLogEntry(p, "waiting for the Lease")
	return p
}

// exitOf waits until a process ends by itself.
func (w *world) exitOf(p *harness.Process) result {
	w.Helper()
	w.eventually("the process ends", func() error { return want("ended", p.Exited(), true) })
	return result{stderr: p.Output(), code: p.Cmd.ProcessState.ExitCode()}
}

// agentLogEntry holds the fields of the agent's log that tests read.
type agentLogEntry struct {
	Time                          time.Time
	Level, Msg, Address, Identity string
	Plugins                       []string
}

// awaitLogEntry returns the first entry whose message has the prefix. Every line must be JSON.
func (w *world) awaitLogEntry(p *harness.Process, prefix string) (entry agentLogEntry) {
	w.Helper()
	w.eventually("the agent logs "+prefix, func() error {
		ended := p.Exited()
		for line := range strings.Lines(p.Output()) {
			entry = agentLogEntry{}
			if err := json.Unmarshal([]byte(line), &entry); strings.HasSuffix(line, "\n") && (err != nil || entry.Level == "" || entry.Time.IsZero()) {
				w.Fatalf("not a structured log line: %s", line)
			}
			if strings.HasPrefix(entry.Msg, prefix) {
				return nil
			}
		}
		if ended {
			w.Fatalf("the agent ended before it logged %q", prefix)
		}
		return errors.New("it has not")
	})
	return entry
}

func (w *world) identityOfAgent(p *harness.Process) string {
	w.Helper()
	return w.awaitLogEntry(p, "waiting for the Lease").Identity
}

func (w *world) currentLeaseHolder() string {
	w.Helper()
	holder, err := lease.Current(w.Context(), w.Client, time.Now())
	w.must(err)
	return holder.Identity
}

// agentServes reads a path of the agent's "metrics" or "health" endpoint.
func (w *world) agentServes(p *harness.Process, endpoint, path string, status int, words ...string) {
	w.Helper()
	address := w.awaitLogEntry(p, "serving "+endpoint).Address
	w.eventually(fmt.Sprintf("%s answers %d", path, status), func() error {
		response, err := http.Get("http://" + address + path)
		if err != nil {
			return err
		}
		body, err := io.ReadAll(response.Body)
		return errors.Join(err, response.Body.Close(), want("status", response.StatusCode, status), contains(string(body), words...))
	})
}

// mockAPIServer serves on loopback until the test ends, and returns a kubeconfig that names it.
func mockAPIServer(t *testing.T, handler http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		CurrentContext: "mock",
		Contexts:       map[string]*clientcmdapi.Context{"mock": {Cluster: "mock"}},
		Clusters:       map[string]*clientcmdapi.Cluster{"mock": {Server: server.URL}},
	}, path); err != nil {
		t.Fatal(err)
	}
	return path
}

// untouchableCluster is a kubeconfig whose use fails the test.
func untouchableCluster(t *testing.T) string {
	t.Helper()
	return mockAPIServer(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("unexpected request for %s", r.URL) })
}

func dropConnection(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// proxyAsAgent passes requests on to the sandbox, with the agent's rights.
func (w *world) proxyAsAgent() http.Handler {
	w.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", w.agentKubeconfig())
	w.must(err)
	target, err := url.Parse(config.Host)
	w.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(config)
	w.must(err)
	return proxy
}
