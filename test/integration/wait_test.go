package integration

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/test/harness"
)

// looseClique creates a PodClique of no set, whose status is the test's to write.
func (w *world) looseClique(name string, ready int, finalizers ...string) {
	w.Helper()
	w.create(&api.PodClique{ObjectMeta: metav1.ObjectMeta{Name: name, Finalizers: finalizers}, Spec: w.clique(name, 2, 2, 0).Spec})
	w.setCliqueReady(name, ready)
}

func (w *world) setCliqueReady(name string, ready int) {
	w.Helper()
	patch := fmt.Appendf(nil, `{"status":{"readyReplicas":%d}}`, ready)
	w.must(w.Client.Status().Patch(w.Context(), get[api.PodClique](w, name), client.RawPatch(types.MergePatchType, patch)))
}

func (w *world) spawnWaiter(args ...string) *harness.Process {
	w.Helper()
	return w.spawnAgentBinary(w.Kubeconfig, append([]string{"wait", "--namespace", w.ns}, args...)...)
}

// stillWaits returns once the last line of the log names exactly these parents, which proves that the waiter saw that state and stayed.
func (w *world) stillWaits(waiter *harness.Process, parents string) {
	w.Helper()
	w.eventually("the waiter waits for "+parents, func() error {
		if waiter.Exited() {
			w.Fatalf("the waiter ended, and should wait for %s", parents)
		}
		return want("the log ends so", strings.HasSuffix(waiter.Output(), `"waiting for `+parents+"\"\n"), true)
	})
}

func TestWaitNeedsAllParentsAtOnce(t *testing.T) {
	w := newWorld(t, suite.cluster)
	w.looseClique("a", 0)
	w.looseClique("b", 0)
	w.looseClique("a-sibling", 2)
	waiter := w.spawnWaiter("--podcliques=a:2", "--podcliques=b:1")
	w.stillWaits(waiter, "a (0 of 2 ready), b (0 of 1 ready)")
	w.setCliqueReady("a", 2)
	w.stillWaits(waiter, "b (0 of 1 ready)")
	w.setCliqueReady("a", 1)
	w.setCliqueReady("b", 1)
	w.stillWaits(waiter, "a (1 of 2 ready)")
	w.setCliqueReady("a", 2)
	w.must(contains(w.succeeded(w.exitOf(waiter)).stderr, "all parents are ready"))
}

func TestWaitEndsAtOnceIfNothingIsLacking(t *testing.T) {
	w := newWorld(t, suite.cluster)
	w.looseClique("a", 2)
	w.succeeded(w.exitOf(w.spawnWaiter("-p", "a:1", "--dns", "localhost")))
}

func TestWaitFollowsParentsThatComeAndGo(t *testing.T) {
	w := newWorld(t, suite.cluster)
	waiter := w.spawnWaiter("--podcliques=a:1,b:1")
	w.stillWaits(waiter, "a (does not exist yet), b (does not exist yet)")
	w.looseClique("a", 1, "test.grove.io/hold")
	w.stillWaits(waiter, "b (does not exist yet)")

	// A parent that is on its way out still has its old status.
	w.must(w.Client.Delete(w.Context(), get[api.PodClique](w, "a")))
	w.looseClique("b", 1)
	w.stillWaits(waiter, "a (does not exist yet)")
	edit(w, "a", func(c *api.PodClique) { c.Finalizers = nil })
	w.must(w.Client.Delete(w.Context(), get[api.PodClique](w, "b")))
	w.looseClique("a", 1)
	w.stillWaits(waiter, "b (does not exist yet)")
	w.looseClique("b", 1)
	w.succeeded(w.exitOf(waiter))
}

func TestWaitFailsOnSIGTERM(t *testing.T) {
	w := newWorld(t, suite.cluster)
	waiter := w.spawnWaiter("--podcliques=a:1")
	w.stillWaits(waiter, "a (does not exist yet)")
	w.must(waiter.Cmd.Process.Signal(syscall.SIGTERM))
	w.failed(w.exitOf(waiter), "stopped before the parents were ready")
}

func TestWaitNamesAMissingPermissionAndGoesOn(t *testing.T) {
	w := newWorld(t, suite.cluster)
	w.looseClique("a", 1)
	kubeconfig, err := w.KubeconfigOf(t.Context(), w.ns, "default")
	w.must(err)
	waiter := w.spawnAgentBinary(kubeconfig, "wait", "--podcliques=a:1")
	w.eventually("the waiter names the permission", func() error { return contains(waiter.Output(), "cannot list resource", "grove.io:pcs:") })
	w.succeeded(w.kubectl("", "create", "rolebinding", "late", "--clusterrole=grove-view", "--serviceaccount="+w.ns+":default"))
	w.succeeded(w.exitOf(waiter))
}
