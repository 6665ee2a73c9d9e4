package install

import (
	"context"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// stuckCluster keeps a CRD for ever, because of somebody else's finalizer. It is slow, so that a deadline falls amid a request.
type stuckCluster struct {
	client.Client
	crd *unstructured.Unstructured
}

func (stuckCluster) Delete(context.Context, client.Object, ...client.DeleteOption) error { return nil }

func (c stuckCluster) Get(ctx context.Context, _ client.ObjectKey, obj client.Object, _ ...client.GetOption) error {
	select {
	case <-ctx.Done():
		return &url.Error{Op: "Get", URL: "https://cluster.example", Err: ctx.Err()}
	case <-time.After(7 * time.Second):
	}
	live, _ := obj.(*unstructured.Unstructured)
	c.crd.DeepCopyInto(live)
	return nil
}

func (stuckCluster) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	objects, _ := list.(*metav1.PartialObjectMetadataList)
	objects.Items = []metav1.PartialObjectMetadata{{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "j", Finalizers: []string{"example.com/hold"}}}}
	return nil
}

func (c stuckCluster) RESTMapper() meta.RESTMapper {
	kind := definedKind(c.crd).WithVersion("v1")
	mapper := meta.NewDefaultRESTMapper([]schema.GroupVersion{kind.GroupVersion()})
	mapper.Add(kind, meta.RESTScopeNamespace)
	return mapper
}

func TestATimeoutNamesWhatHoldsTheRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		crd := named(apiextensionsv1.SchemeGroupVersion.WithKind(kindCRD), "", "tfjobs.kubeflow.org")
		crd.Object["spec"] = map[string]any{"group": "kubeflow.org", "names": map[string]any{"kind": "TFJob"}}
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		installer := Installer{Client: stuckCluster{crd: crd}, Report: func(client.Object, string) {}}
		err := installer.Remove(ctx, Removal{Objects: []*unstructured.Unstructured{crd}})
		if err == nil {
			t.Fatal("the removal succeeded")
		}
		if shown := kube.Explain(err).Error(); !strings.HasPrefix(shown, "timed out") || !strings.Contains(shown, "team/j has the finalizer example.com/hold") {
			t.Errorf("got %q", shown)
		}
	})
}
