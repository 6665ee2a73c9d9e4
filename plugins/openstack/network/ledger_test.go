package network

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

// newDemand has one subnet, nothing on record, and a VMSet whose host db-0 was last told these addresses.
func newDemand(addresses map[string]string) *demand {
	config := &api.OpenStackNetConfig{ObjectMeta: metav1.ObjectMeta{Name: "config"}}
	subnet := api.Subnet{Name: "ctlplane"}
	subnet.IPv4.CIDR, subnet.IPv4.AllocationStart, subnet.IPv4.AllocationEnd = "192.0.2.0/24", "192.0.2.10", "192.0.2.20"
	config.Spec.Networks, config.Spec.PreserveReservations = []api.Network{{Subnets: []api.Subnet{subnet}}}, ptr.To(false)
	set := &api.OpenStackVMSet{}
	set.Spec.RoleName, set.Spec.IsTripleoRole = "Db", true
	return &demand{
		config: config, nets: map[string]*api.OpenStackNet{"ctlplane": {}}, macs: &api.OpenStackMACAddress{},
		holdings: []roster.Holding{{Owner: set, Hosts: map[string]api.Host{"db-0": {Address: api.Address{IPAddresses: addresses}}}}},
	}
}

func newIPSet(role, host string) *api.OpenStackIPSet {
	set := &api.OpenStackIPSet{Spec: api.IPSetSpec{RoleName: role, Networks: []string{"ctlplane"}}}
	set.Status.Hosts = map[string]api.Address{host: {}}
	return set
}

func netWith(cidr string, held api.Reservation) *api.OpenStackNet {
	net := &api.OpenStackNet{ObjectMeta: metav1.ObjectMeta{Name: "old"}}
	net.Spec.CIDR, net.Spec.RoleReservations = cidr, map[string]api.RoleReservations{"Db": {Reservations: []api.Reservation{held}}}
	return net
}

func expectHeld(t *testing.T, d *demand, want map[string]api.HeldIP) {
	t.Helper()
	l, err := d.plan()
	spec := l.nets["ctlplane"]
	if diff := cmp.Diff(want, spec.Held()); err != nil || diff != "" {
		t.Errorf("error %v (-want +got):\n%s", err, diff)
	}
}

func TestMACsOutlastTheLabel(t *testing.T) {
	const mac = "fa:16:3a:00:00:01"
	for label, want := range map[string]string{"config": mac, "": mac, "another": ""} {
		d := newDemand(nil)
		physNet := d.config.Spec.PhysNetworks()[0].Name
		d.macs.Spec.RoleReservations = map[string]api.RoleMACs{"Db": {Reservations: map[string]api.HostMACs{"db-0": {Reservations: map[string]string{physNet: mac}}}}}
		d.holdings[0].Owner.SetLabels(map[string]string{api.LabelNetConfig: label})
		l, err := d.plan()
		if got := l.macs["Db"].Reservations["db-0"].Reservations[physNet]; err != nil || got != want {
			t.Errorf("label %q: got %q and error %v, want %q", label, got, err, want)
		}
	}
}

func TestARangeMayNotOverlapANetInUse(t *testing.T) {
	for _, tc := range []struct {
		cidr             string
		deleted, refused bool
	}{
		{"192.0.2.0/24", false, true},
		{"192.0.2.0/25", false, true},
		{"192.0.2.0/24", true, false},
		{"198.51.100.0/24", false, false},
	} {
		d := newDemand(nil)
		d.otherNets = []*api.OpenStackNet{netWith(tc.cidr, api.Reservation{Hostname: "db-0", IP: "192.0.2.10", Deleted: tc.deleted})}
		if _, err := d.plan(); (err != nil) != tc.refused || (tc.refused && !strings.Contains(err.Error(), "overlaps Net old")) {
			t.Errorf("%+v: got %v", tc, err)
		}
	}
}

func TestTheOwnersStatusIsTheLastRecord(t *testing.T) {
	d := newDemand(map[string]string{"ctlplane": "192.0.2.10/24"})
	d.ipSets = []*api.OpenStackIPSet{newIPSet("App", "app-0")}
	expectHeld(t, d, map[string]api.HeldIP{"app-0": {IP: "192.0.2.11"}})
	d.ipSets = append(d.ipSets, newIPSet("Db", "db-0"))
	expectHeld(t, d, map[string]api.HeldIP{"app-0": {IP: "192.0.2.11"}, "db-0": {IP: "192.0.2.10"}})
}

func TestAMachineKeepsItsAddressOnASubnetThatItsSetHasLeft(t *testing.T) {
	d := newDemand(nil)
	d.nets["ctlplane"] = netWith("192.0.2.0/24", api.Reservation{Hostname: "db-0", IP: "192.0.2.10"})
	expectHeld(t, d, map[string]api.HeldIP{"db-0": {IP: "192.0.2.10"}})
	d.holdings[0].Owner = &api.OpenStackClient{}
	expectHeld(t, d, map[string]api.HeldIP{})
}
