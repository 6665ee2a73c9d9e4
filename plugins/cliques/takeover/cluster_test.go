//go:build unix

package takeover_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubectl-grove/grove/test/sandbox"
)

func TestUpstream(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a cluster")
	}
	cluster, err := sandbox.Start(t.Context(), "--nodes", "0")
	must(t, err)
	t.Cleanup(func() { must(t, cluster.Stop()) })
	config, err := clientcmd.BuildConfigFromFlags("", cluster.Kubeconfig)
	must(t, err)
	config.QPS = -1
	direct, err := client.NewWithWatch(config, client.Options{})
	must(t, err)
	// Pages of one object, so that a few objects are enough to need paging.
	c := interceptor.NewClient(direct, interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			options := (&client.ListOptions{}).ApplyOptions(opts)
			options.Limit = min(options.Limit, 1)
			return c.List(ctx, list, options)
		},
	})
	t.Run("Running", func(t *testing.T) { testRunning(t, c) })
	t.Run("Retire", func(t *testing.T) { testRetire(t, c) })
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func until(t *testing.T, what string, holds func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) { return holds(), nil }) != nil {
		t.Fatalf("gave up waiting until %s", what)
	}
}

// create waits for a kind that is not served yet, and for a namespace's ServiceAccount.
func create(t *testing.T, c client.Client, manifest string) *unstructured.Unstructured {
	t.Helper()
	obj := &unstructured.Unstructured{}
	must(t, yaml.Unmarshal([]byte("---\n"+manifest), &obj.Object))
	var err error
	until(t, obj.GetName()+" can be created", func() bool {
		err = c.Create(t.Context(), obj)
		return err == nil || (!meta.IsNoMatchError(err) && !strings.Contains(err.Error(), "not found") && !strings.Contains(err.Error(), "could not find"))
	})
	must(t, err)
	return obj
}

// stored returns nil for an object that is gone.
func stored(t *testing.T, c client.Client, obj *unstructured.Unstructured) *unstructured.Unstructured {
	t.Helper()
	live := obj.DeepCopy()
	if err := c.Get(t.Context(), client.ObjectKeyFromObject(obj), live); err != nil {
		must(t, client.IgnoreNotFound(err))
		return nil
	}
	return live
}

func merge(patch string) client.Patch {
	return client.RawPatch("application/merge-patch+json", []byte(patch))
}
