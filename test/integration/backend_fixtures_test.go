package integration

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
)

// foreignKind is another project's kind, served until the test ends.
type foreignKind struct {
	w         *world
	kind      schema.GroupVersionKind
	namespace string
}

// realCRD returns the path of another project's own CRD, or skips the test.
func (w *world) realCRD(file string) string {
	w.Helper()
	path := filepath.Join(repoRoot, "..", "shared", "data", "foreign-crds", file)
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		w.Skipf("the real CRD is not at %s", path)
	}
	return path
}

// serveKind installs a CRD. Other tests would notice it, so the caller must not be parallel.
func (w *world) serveKind(path string) foreignKind {
	w.Helper()
	data, err := os.ReadFile(path)
	w.must(err)
	crd := &apiextensionsv1.CustomResourceDefinition{}
	w.must(yaml.Unmarshal(data, crd))
	w.must(w.Client.Create(w.Context(), crd))
	w.Cleanup(func() {
		ctx := context.Background()
		w.must(w.Client.Delete(ctx, crd))
		w.must(wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, patience, true, func(ctx context.Context) (bool, error) {
			err := w.Client.Get(ctx, client.ObjectKeyFromObject(crd), crd)
			return apierrors.IsNotFound(err), client.IgnoreNotFound(err)
		}))
	})
	f := foreignKind{w: w, kind: schema.GroupVersionKind{Group: crd.Spec.Group, Version: crd.Spec.Versions[0].Name, Kind: crd.Spec.Names.Kind}}
	if crd.Spec.Scope == apiextensionsv1.NamespaceScoped {
		f.namespace = w.ns
	}
	w.eventually(crd.Name+" is served", func() error {
		_, err := f.tryList()
		return err
	})
	return f
}

func (f foreignKind) object(name string) *unstructured.Unstructured {
	obj := &unstructured.Unstructured{}
	obj.SetGroupVersionKind(f.kind)
	obj.SetNamespace(f.namespace)
	obj.SetName(name)
	return obj
}

func (f foreignKind) tryList() ([]unstructured.Unstructured, error) {
	var list unstructured.UnstructuredList
	list.SetGroupVersionKind(f.kind)
	err := f.w.Client.List(f.w.Context(), &list, client.InNamespace(f.namespace))
	return list.Items, err
}

func (f foreignKind) get(name string) *unstructured.Unstructured {
	f.w.Helper()
	obj := f.object(name)
	f.w.must(f.w.Client.Get(f.w.Context(), client.ObjectKeyFromObject(obj), obj))
	return obj
}

// patch merges YAML into an object.
func (f foreignKind) patch(name, change string) {
	f.w.Helper()
	data, err := yaml.YAMLToJSON([]byte(change))
	f.w.must(err)
	f.w.must(f.w.Client.Patch(f.w.Context(), f.object(name), client.RawPatch(types.MergePatchType, data)))
}

// specIs compares an object's whole spec with YAML.
func specIs(obj *unstructured.Unstructured, wanted string) error {
	var got, expected any
	encoded, err := yaml.Marshal(obj.Object["spec"])
	if err := errors.Join(err, yaml.Unmarshal(encoded, &got), yaml.Unmarshal([]byte(wanted), &expected)); err != nil {
		return err
	}
	return same("the spec of "+kube.Ref(obj), got, expected)
}

// ownAgent runs an agent until the test ends, for a test that cannot be parallel.
func (w *world) ownAgent() {
	w.Helper()
	agent, err := w.startAgent()
	w.must(err)
	w.Cleanup(func() { w.must(errors.Join(agent.Stop(), agent.Complaints())) })
	w.agent = true
	w.awaitAgent()
}

// reconcileAsAgent settles the namespace with exactly the rights that install grants.
func (w *world) reconcileAsAgent() {
	w.Helper()
	kubeconfig, err := w.KubeconfigOf(w.Context(), kube.SystemNamespace, install.AgentName)
	w.must(err)
	w.succeeded(w.runAs(kubeconfig, "", "reconcile"))
}
