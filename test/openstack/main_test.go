// Package openstack drives the OpenStack plugin on a real control plane, with small
// stand-ins for the controllers of NMState, KubeVirt, CDI and Metal3.
//
// Where ../shared/data is there, the other projects' real CRDs validate every object, and the inputs
// are the original operator's samples. Elsewhere, or with -standalone, the tests bring their own of both.
package openstack

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubectl-grove/grove/internal/engine"
	plugin "github.com/kubectl-grove/grove/plugins/openstack"
	"github.com/kubectl-grove/grove/test/harness"
)

const (
	repoRoot       = "../.."
	sharedData     = repoRoot + "/../shared/data"
	agentImage     = "registry.example/grove-agent:test"
	metalNamespace = "openshift-machine-api"
	sriovNamespace = "openshift-sriov-network-operator"
	// allowedNamespaces is how many namespaces the installation opens to the plugin.
	allowedNamespaces = 64
)

// suite is what TestMain sets up.
var suite struct { //nolint:gochecknoglobals // TestMain has no other way to hand it over
	*harness.Cluster
	bin harness.Binaries
	// client refuses fields that a schema lacks.
	client client.WithWatch
	// shared says that the real CRDs and samples are in use.
	shared     bool
	players    *players
	namespaces atomic.Int32

	agentOnce sync.Once
	agent     *harness.Process
	agentErr  error
}

func TestMain(m *testing.M) {
	standalone := flag.Bool("standalone", false, "do without ../shared/data even if it is there")
	// The tests mostly wait for the cluster, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	flag.Parse()
	ctrllog.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	if testing.Short() {
		fmt.Println("skipping the tests that need a control plane, because of -short")
		return
	}
	_, err := os.Stat(sharedData + "/foreign-crds")
	if suite.shared = err == nil && !*standalone; !suite.shared {
		fmt.Println("without ../shared/data: the other projects' kinds have no schema, and the inputs are our own")
	}
	if err := runSuite(m); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		os.Exit(1)
	}
}

func runSuite(m *testing.M) (err error) {
	ctx := context.Background()
	if suite.bin, err = harness.Build(ctx); err != nil {
		return err
	}
	if suite.Cluster, err = harness.StartCluster(ctx, []engine.Plugin{plugin.Plugin()}, "--nodes", "0"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, suite.Stop()) }()
	if err := setUp(ctx); err != nil {
		return err
	}
	if suite.players, err = newPlayers(ctx); err != nil {
		return err
	}
	defer suite.players.close()

	if m.Run() != 0 {
		err = errors.New("tests failed")
	}
	if suite.agent != nil {
		err = errors.Join(err, stop(suite.agent))
	}
	return err
}

func setUp(ctx context.Context) (err error) {
	if suite.client, err = client.NewWithWatch(suite.Config, client.Options{Scheme: suite.Client.Scheme(), FieldValidation: metav1.FieldValidationStrict}); err != nil {
		return err
	}
	allowed := make([]string, allowedNamespaces)
	for i := range allowed {
		allowed[i] = fmt.Sprintf("cloud-%d", i+1)
	}
	// The agent's own pod fits no node here. The tests run the binary, as its ServiceAccount.
	if output, err := command(ctx, suite.Kubeconfig, "kubectl-grove", "install", "--image", agentImage, "--enable", "openstack",
		"--set", "openstack.namespaces="+strings.Join(allowed, ",")).CombinedOutput(); err != nil {
		return fmt.Errorf("install: %w\n%s", err, output)
	}
	return errors.Join(
		suite.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: metalNamespace}}),
		suite.client.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: sriovNamespace}}),
	)
}
