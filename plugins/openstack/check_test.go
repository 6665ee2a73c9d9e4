package openstack

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

func TestAMissingCRDFailsOnlyIfAnObjectNeedsIt(t *testing.T) {
	scheme, set := runtime.NewScheme(), &api.OpenStackBaremetalSet{}
	if err := api.AddToScheme(scheme); err != nil {
		t.Fatal(err)
	}
	set.Namespace, set.Name = "cloud", "compute"
	reader := fake.NewClientBuilder().WithScheme(scheme).WithObjects(set).WithInterceptorFuncs(interceptor.Funcs{
		List: func(ctx context.Context, c client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			if _, foreign := list.(runtime.Unstructured); foreign {
				return &meta.NoKindMatchError{}
			}
			return c.List(ctx, list, opts...)
		},
	}).Build()
	findings, err := check(t.Context(), reader, time.Time{})
	var got []string
	for _, finding := range findings {
		got = append(got, fmt.Sprintf("%s (fails: %t)", finding.Fix, !finding.Warning))
	}
	const want = "install NMState (fails: false), install Multus (fails: false), install KubeVirt (fails: false), install CDI (fails: false), install Metal3 (fails: true)"
	if got := strings.Join(got, ", "); got != want || err != nil {
		t.Errorf("got %s, %v", got, err)
	}
}
