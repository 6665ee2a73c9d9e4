package openstack

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/kubectl-grove/grove/test/harness"
)

func TestOffThePluginCostsNothing(t *testing.T) {
	w := alone(t)
	installation := strings.ToLower(w.grove("install", "--image", agentImage, "--dry-run=client", "-o", "yaml").stdout)
	watches := w.watchesOfAgent("--disable", "openstack")
	w.must(contains(installation, "grove-agent-gang"), contains(watches, "grove.io"), contains(w.watchesOfAgent(), "osp-director"))
	for _, word := range []string{"osp-director", "kubevirt", "metal3", "nmstate", "cni.cncf.io", "sriovnetwork", "grove-agent-openstack"} {
		w.must(same("the installation mentions "+word, strings.Contains(installation, word), false),
			same("a watch mentions "+word, strings.Contains(watches, word), false))
	}
}

// watchesOfAgent runs an agent behind a proxy until it reconciles, and returns the URLs that it has watched.
func (w *world) watchesOfAgent(flags ...string) string {
	w.Helper()
	server, err := url.Parse(suite.Config.Host)
	w.must(err)
	proxy := httputil.NewSingleHostReverseProxy(server)
	proxy.Transport, err = rest.TransportFor(suite.Config)
	w.must(err)
	proxy.ErrorHandler = func(rw http.ResponseWriter, _ *http.Request, _ error) { rw.WriteHeader(http.StatusBadGateway) }
	var mu sync.Mutex
	var watches []string
	front := httptest.NewServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			mu.Lock()
			watches = append(watches, r.URL.String())
			mu.Unlock()
		}
		proxy.ServeHTTP(rw, r)
	}))
	defer front.Close()
	kubeconfig := filepath.Join(w.TempDir(), "kubeconfig")
	w.must(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"proxy": {Server: front.URL}},
		Contexts: map[string]*clientcmdapi.Context{"proxy": {Cluster: "proxy"}}, CurrentContext: "proxy",
	}, kubeconfig))

	agent, err := harness.Start(agentCommand(kubeconfig, flags...))
	w.must(err)
	defer agent.Kill() // after a failure, or the proxy would wait for it
	w.eventually(func() error { return contains(agent.Output(), `"msg":"reconciling"`) })
	w.must(stop(agent))
	mu.Lock()
	defer mu.Unlock()
	return strings.Join(watches, "\n")
}
