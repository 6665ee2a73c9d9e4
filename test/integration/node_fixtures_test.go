package integration

import (
	"context"
	"crypto/tls"
	"log/slog"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/node"
	"github.com/kubectl-grove/grove/plugins/node/daemon"
	"github.com/kubectl-grove/grove/plugins/node/kubelet"
	"github.com/kubectl-grove/grove/plugins/node/nodetest"
)

// TestNodePlugin has a cluster of its own, since the plugin is opt-in.
func TestNodePlugin(t *testing.T) {
	c := privateSandbox(t)
	if err := node.Plugin().AddToScheme(c.Client.Scheme()); err != nil {
		t.Fatal(err)
	}
	runInWorlds(t, c, []worldCase{
		{"off by default", nodeIsOffByDefault},
		{"install", nodeInstalls},
		{"job usage", nodeJobUsage},
		{"schemas", nodeSchemasRefuse},
		{"own node only", nodeWritesOnlyItsOwn},
		{"informer", nodeInformerFollows},
		{"informer without its kubelet", nodeInformerOutlastsFaults},
		{"reporters", nodeReportersRepair},
		{"agent", nodeAgentReports},
		{"bad starts", nodeAgentRefusesToStart},
		{"OpenShift's signer", nodeTrustsOpenShiftsSigner},
		{"removal", nodeIsRemoved},
	})
}

func (w *world) enableNodePlugin(args ...string) result {
	w.Helper()
	return w.grove(append([]string{"install", "--image", agentImage, "--enable", "node"}, args...)...)
}

// mockNode is a Node whose files are a fixture tree, and whose kubelet is a mock on loopback.
// It has two sockets of two cores with two threads: CPUs 0-1,4-5 and 2-3,6-7.
type mockNode struct {
	name    string
	files   *nodetest.Files
	kubelet *nodetest.Kubelet
	// kubeconfig has the token of a pod of the DaemonSet's account on this node.
	kubeconfig string
}

func newMockNode(tb testing.TB, c *cluster, cgroupVersion int) *mockNode {
	tb.Helper()
	must := func(err error) {
		if tb.Helper(); err != nil {
			tb.Fatal(err)
		}
	}
	authority, err := tls.LoadX509KeyPair(filepath.Join(c.Dir, "ca.crt"), filepath.Join(c.Dir, "ca.key"))
	must(err)
	n := &mockNode{name: "mock-" + rand.String(6), files: nodetest.NewFiles(tb, cgroupVersion)}
	n.kubelet = nodetest.NewKubelet(tb, nodetest.NewCertificate(tb, &authority, "127.0.0.1"))
	n.files.Hardware(nodetest.Hardware{Sockets: 2, NUMAPerSocket: 1, CoresPerNUMA: 2, Threads: 2})
	must(c.Client.Create(tb.Context(), n.object()))

	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.SystemNamespace, Name: n.name},
		Spec:       corev1.PodSpec{NodeName: n.name, ServiceAccountName: node.Name, Containers: []corev1.Container{{Name: "agent", Image: agentImage}}},
	}
	must(c.Client.Create(tb.Context(), pod))
	tb.Cleanup(func() {
		must(c.Client.Delete(context.Background(), pod, client.GracePeriodSeconds(0)))
		_ = c.Client.Delete(context.Background(), n.object())
	})
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{BoundObjectRef: &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name}}}
	must(c.Client.SubResource("token").Create(tb.Context(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: node.Name}}, request))
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	must(err)
	config.AuthInfos = map[string]*clientcmdapi.AuthInfo{config.Contexts[config.CurrentContext].AuthInfo: {Token: request.Status.Token}}
	n.kubeconfig = filepath.Join(tb.TempDir(), "kubeconfig")
	must(clientcmd.WriteToFile(*config, n.kubeconfig))
	return n
}

// object has no label for an operating system, so the DaemonSet passes it by.
func (n *mockNode) object() *corev1.Node {
	object := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name}}
	n.kubelet.Describe(object)
	return object
}

func (n *mockNode) agentArgs(more ...string) []string {
	return append([]string{"node", "--node-name", n.name, "--host-root", n.files.Root, "--health-address=127.0.0.1:0"}, more...)
}

// authorizeKubelet has the mock ask the API server about each request, as a real kubelet does.
func (w *world) authorizeKubelet(n *mockNode) {
	n.kubelet.SetGate(func(answer http.ResponseWriter, r *http.Request) bool {
		token := &authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")}}
		if w.Client.Create(r.Context(), token) != nil || !token.Status.Authenticated {
			answer.WriteHeader(http.StatusUnauthorized)
			return false
		}
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               token.Status.User.Username,
			ResourceAttributes: &authorizationv1.ResourceAttributes{Verb: "get", Resource: "nodes", Subresource: strings.Trim(r.URL.Path, "/"), Name: n.name},
		}}
		if w.Client.Create(r.Context(), review) != nil || !review.Status.Allowed {
			answer.WriteHeader(http.StatusForbidden)
			return false
		}
		return true
	})
}

// nodeDaemon is the node's agent for running in this process, by a clock that stands still.
func (w *world) nodeDaemon(n *mockNode, config *rest.Config) (daemon.Daemon, *clocktesting.FakeClock) {
	clock := clocktesting.NewFakeClock(time.Now())
	return daemon.Daemon{
		Config: config, NodeName: n.name, HostRoot: n.files.Root, Kubelet: kubelet.Options{Dir: n.files.Path(nodetest.KubeletDir)},
		HealthAddress: "0", Clock: clock, Log: slog.New(slog.NewTextHandler(w.Output(), nil)),
	}, clock
}

// runUntilCleanup ends a task, and waits for it, ahead of the fixtures that it uses.
func (w *world) runUntilCleanup(task func(context.Context)) {
	var running sync.WaitGroup
	running.Go(func() { task(w.Context()) })
	w.Cleanup(running.Wait)
}

func (w *world) nodeConfig(n *mockNode) *rest.Config {
	config, err := clientcmd.BuildConfigFromFlags("", n.kubeconfig)
	w.must(err)
	config.QPS = -1
	return config
}

// kubeletPod asks for two CPUs.
func kubeletPod(name string, class corev1.PodQOSClass) *corev1.Pod {
	return &corev1.Pod{
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"cpu": resource.MustParse("2")}}}}},
		ObjectMeta: metav1.ObjectMeta{Namespace: "ml", Name: name, UID: types.UID("uid-" + name)},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, QOSClass: class, ContainerStatuses: []corev1.ContainerStatus{{ContainerID: "containerd://c-" + name}}},
	}
}
