package recovery

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/snapshot"
)

func TestAnObstacleNeverRestartsARequest(t *testing.T) {
	r := &request{}
	enter := func(state api.State, message string) {
		r.Progress().Enter(state, "Why", message, time.Time{})
		r.ShowState(state, message)
	}
	if enter(api.Error, "not allowed"); r.Begun() || r.Status.CurrentState != api.Error {
		t.Errorf("a request that was never accepted is %s", r.Status.CurrentState)
	}
	enter(api.Loading, "loading")
	if enter(api.Error, "quota"); r.Status.CurrentState != api.Loading || !r.Holds() {
		t.Errorf("a load that met an obstacle is %s", r.Status.CurrentState)
	}
	if enter(api.Restored, "done"); outcome(r) != (director.Verdict{}) {
		t.Errorf("a request that has ended is written again: %v", outcome(r))
	}
	if enter(api.Error, "not allowed"); !r.Ended() || outcome(r) != director.In(api.Restored, "Why", "done") {
		t.Errorf("how it ended is forgotten: %v", outcome(r))
	}
}

func TestCleaningGoesFromTheMachinesToTheBridges(t *testing.T) {
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name} }
	saved := snapshot.Snapshot{&api.OpenStackConfigGenerator{ObjectMeta: named("saved")}}
	live := snapshot.Snapshot{
		&api.OpenStackNetConfig{ObjectMeta: named("c")}, &api.OpenStackNetAttachment{ObjectMeta: named("a")}, &api.OpenStackNet{ObjectMeta: named("n")},
		&api.OpenStackIPSet{ObjectMeta: named("i")}, &api.OpenStackBaremetalSet{ObjectMeta: named("b")}, &corev1.Secret{ObjectMeta: named("s")},
		saved[0], &api.OpenStackConfigGenerator{ObjectMeta: named("unsaved")},
	}
	var got [][]string
	for layer := nextLayer(saved, live); len(layer) > 0; layer = nextLayer(saved, live) {
		var names []string
		for _, obj := range layer {
			names = append(names, obj.GetName())
		}
		got, live = append(got, names), slices.DeleteFunc(live, func(obj client.Object) bool { return slices.Contains(names, obj.GetName()) })
	}
	if diff := cmp.Diff([][]string{{"b", "saved"}, {"n", "i"}, {"c", "a"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestASecretWhoseOwnerHasGoneIsNotTakenToExist(t *testing.T) {
	plane := func(uid types.UID) *api.OpenStackControlPlane {
		return &api.OpenStackControlPlane{ObjectMeta: metav1.ObjectMeta{Name: "overcloud", UID: uid}}
	}
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{OwnerReferences: kube.OwnedBy(plane("old"), api.KindOf(plane("")).GroupVersionKind)}}
	got := []bool{leaving(secret, snapshot.Snapshot{plane("old")}), leaving(secret, snapshot.Snapshot{plane("new")}), leaving(secret, nil), leaving(&corev1.Secret{}, nil)}
	if diff := cmp.Diff([]bool{false, true, true, false}, got); diff != "" {
		t.Error(diff)
	}
}

func TestRecalledMACsAreNobodyElses(t *testing.T) {
	role := func(macs map[string]string) api.RoleMACs {
		hosts := map[string]api.HostMACs{}
		for host, mac := range macs {
			hosts[host] = api.HostMACs{Reservations: map[string]string{"datacentre": mac}}
		}
		return api.RoleMACs{Reservations: hosts}
	}
	record := func(roles map[string]api.RoleMACs) *api.OpenStackMACAddress {
		return &api.OpenStackMACAddress{Spec: api.MACAddressSpec{RoleReservations: roles}}
	}
	have := record(map[string]api.RoleMACs{"Db": role(map[string]string{"db-0": "a"})})
	recallMACs(have, record(map[string]api.RoleMACs{"Db": role(map[string]string{"db-0": "x"}), "Compute": role(map[string]string{"compute-0": "a", "compute-1": "b"})}))
	want := map[string]api.RoleMACs{"Db": role(map[string]string{"db-0": "a"}), "Compute": role(map[string]string{"compute-1": "b"})}
	if diff := cmp.Diff(want, have.Spec.RoleReservations); diff != "" {
		t.Error(diff)
	}
}

func TestARequestThatWillNeverEndIsInNobodysWay(t *testing.T) {
	for name, tc := range map[string]struct {
		change            func(*request)
		inProgress, holds bool
	}{
		"new":     {func(*request) {}, true, false},
		"loading": {func(r *request) { r.Status.CurrentState = api.Loading }, true, true},
		"ended":   {func(r *request) { r.Status.CurrentState = api.Restored }, false, false},
		"invalid": {func(r *request) { r.Status.CurrentState, r.Spec.RestoreSource = api.Error, "No_Name" }, false, false},
		"deleted": {func(r *request) { r.Status.CurrentState, r.DeletionTimestamp = api.Loading, &metav1.Time{} }, false, false},
	} {
		r := &request{ObjectMeta: metav1.ObjectMeta{Name: "r"}, Spec: api.BackupRequestSpec{Mode: api.ModeRestore, RestoreSource: "b"}}
		if tc.change(r); r.InProgress() != tc.inProgress || r.Holds() != tc.holds {
			t.Errorf("%s: in progress is %t, and holds is %t", name, r.InProgress(), r.Holds())
		}
	}
}

// oldServer has a CRD that lacks a field, which it drops unless it is told to be strict.
type oldServer struct{ client.Client }

func (oldServer) Create(_ context.Context, _ client.Object, options ...client.CreateOption) error {
	if (&client.CreateOptions{}).ApplyOptions(options).FieldValidation == metav1.FieldValidationStrict {
		return apierrors.NewBadRequest("unknown field")
	}
	return nil
}

func TestWhatLoadingWouldBeRefusedIsFoundBeforeCleaning(t *testing.T) {
	p := &director.Pass{}
	p.Client = oldServer{}
	if faults, err := checkAdmission(t.Context(), p, &request{}, snapshot.Snapshot{&api.OpenStackVMSet{}}, nil); len(faults) != 1 || err != nil {
		t.Errorf("got %v and %v, want one fault", faults, err)
	}
}
