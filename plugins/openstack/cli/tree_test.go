package cli

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

func TestTheTreeNamesCausesAndShortensLargeSets(t *testing.T) {
	plane, set := &api.OpenStackControlPlane{}, &api.OpenStackVMSet{}
	for name, obj := range map[string]api.Object{"overcloud": plane, "db": set} {
		obj.SetName(name)
		obj.SetUID(types.UID(name))
		// The original operator's objects have no observedGeneration, and are not taken for unreconciled.
		obj.SetGeneration(3)
	}
	set.OwnerReferences = kube.OwnedBy(plane, api.KindOf(plane).GroupVersionKind)
	plane.OwnerReferences = kube.OwnedBy(set, api.KindOf(set).GroupVersionKind) // a cycle hides neither
	set.Status.Enter(api.Provisioning, "", "11 of 12 machines are ready", time.Now())
	plane.Status.Enter(api.Provisioning, "", "VMSet db: 11 of 12 machines are ready", time.Now())
	set.Status.VMHosts = map[string]api.Host{"db-11": {ProvisioningState: api.Provisioning}}
	for i := range 11 {
		set.Status.VMHosts[fmt.Sprint("db-", i)] = api.Host{ProvisioningState: api.Provisioned}
	}

	roots := cloud{plane, set}.tree(false)
	var lines []string
	walk(roots, func(n *node, branch string) { lines = append(lines, branch+n.label()) })
	got := append(append(lines[:2:2], lines[len(lines)-3:]...), blockers(roots, false)...)
	want := []string{"ControlPlane/overcloud", "└─ VMSet/db", "   ├─ db-7", "   ├─ db-11", "   └─ and 3 more", "VMSet/db: 11 of 12 machines are ready"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
