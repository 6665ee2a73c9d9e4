//go:build unix

package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/test/sandbox"
)

// Patience bounds every wait. Only a failing test uses it up, even where all suites share two cores.
const Patience = 5 * time.Minute

// Cluster is a sandbox with an administrator's client.
type Cluster struct {
	*sandbox.Cluster
	Config *rest.Config
	Client client.WithWatch
}

// StartCluster starts a sandbox of the given size, whose client knows the plugins' kinds. It installs nothing.
// Under go test, call it only once the flags are parsed.
func StartCluster(ctx context.Context, plugins []engine.Plugin, size ...string) (*Cluster, error) {
	scheme, err := engine.Scheme(plugins)
	if err != nil {
		return nil, err
	}
	// Benchmarks get the servers as they come.
	if testing.Testing() && flag.Lookup("test.bench").Value.String() == "" {
		size = append([]string{"--lean"}, size...)
	}
	box, err := sandbox.Start(ctx, size...)
	if err != nil {
		return nil, err
	}
	c := &Cluster{Cluster: box}
	if c.Config, err = clientcmd.BuildConfigFromFlags("", box.Kubeconfig); err == nil {
		c.Config.QPS, c.Config.WarningHandler = -1, rest.NoWarnings{}
		c.Client, err = client.NewWithWatch(c.Config, client.Options{Scheme: scheme})
	}
	if err != nil {
		return nil, errors.Join(err, box.Stop())
	}
	return c, nil
}

// KubeconfigOf writes a kubeconfig with a token of a ServiceAccount, and that account's namespace.
func (c *Cluster) KubeconfigOf(ctx context.Context, namespace, account string) (string, error) {
	request := &authenticationv1.TokenRequest{}
	sa := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: account}}
	if err := c.Client.SubResource("token").Create(ctx, sa, request); err != nil {
		return "", err
	}
	return c.KubeconfigWith(namespace, request.Status.Token)
}

// KubeconfigWith writes a kubeconfig with a token, into a folder of its own that ends with the cluster.
func (c *Cluster) KubeconfigWith(namespace, token string) (string, error) {
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return "", err
	}
	current := config.Contexts[config.CurrentContext]
	current.Namespace = namespace
	config.AuthInfos = map[string]*clientcmdapi.AuthInfo{current.AuthInfo: {Token: token}}
	dir, err := os.MkdirTemp(c.Dir, "user")
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "kubeconfig")
	return path, clientcmd.WriteToFile(*config, path)
}

// KubectlCommand runs the cluster's own kubectl, as an administrator.
func (c *Cluster) KubectlCommand(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, c.Kubectl, append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", c.Dir + "/kubectl-cache"}, args...)...)
}

// AwaitCRDs returns once every CRD is established. kubectl wait fails on one that has no conditions yet.
func (c *Cluster) AwaitCRDs(ctx context.Context) error {
	return Eventually(ctx, 200*time.Millisecond, func() error {
		var crds apiextensionsv1.CustomResourceDefinitionList
		if err := c.Client.List(ctx, &crds); err != nil {
			return err
		}
		for i := range crds.Items {
			if !apihelpers.IsCRDConditionTrue(&crds.Items[i], apiextensionsv1.Established) {
				return fmt.Errorf("the CRD %s is not established", crds.Items[i].Name)
			}
		}
		return nil
	})
}

// Eventually repeats check until it returns nil, and returns its last error once Patience is used up.
func Eventually(ctx context.Context, every time.Duration, check func() error) error {
	return Within(ctx, Patience, every, check)
}

// Within is Eventually with another limit. A long wait looks less often, so as not to slow what it waits for.
func Within(ctx context.Context, limit, every time.Duration, check func() error) error {
	for began := time.Now(); ; {
		err, waited := check(), time.Since(began)
		if err == nil || waited > limit {
			return err
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(max(every, min(waited/5, 500*time.Millisecond))):
		}
	}
}
