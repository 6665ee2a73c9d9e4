package render

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

var updateGolden = flag.Bool("update", false, "rewrite the golden files in testdata") //nolint:gochecknoglobals // it must exist before flags are parsed

const netConfig = `
domainName: cloud.example
dnsServers: [192.0.2.53]
networks:
- name: Control
  nameLower: ctlplane
  subnets:
  - {name: ctlplane, ipv4: {cidr: 10.1.0.0/16, allocationStart: 10.1.0.10, allocationEnd: 10.1.99.0, gateway: 10.1.0.1}}
  - {name: ctlplane_leaf, ipv4: {cidr: 10.2.0.0/16, allocationStart: 10.2.0.10, allocationEnd: 10.2.99.0, routes: [{destination: 10.1.0.0/16, nexthop: 10.2.0.1}]}}
- name: Tenant
  nameLower: tenant
  vip: false
  mtu: 9000
  subnets:
  - {name: tenant, vlan: 50, ipv4: {cidr: 10.5.0.0/16, allocationStart: 10.5.0.10, allocationEnd: 10.5.99.0}}
- name: InternalApi
  nameLower: internal_api
  subnets:
  - {name: internal_api, vlan: 20, ipv6: {cidr: "2001:db8:20::/64", allocationStart: "2001:db8:20::10", allocationEnd: "2001:db8:20::ffff", gateway: "2001:db8:20::1"}}
  - {name: api_leaf, vlan: 21, ipv6: {cidr: "2001:db8:21::/64", allocationStart: "2001:db8:21::10", allocationEnd: "2001:db8:21::ffff",
      routes: [{destination: "2001:db8:20::/64", nexthop: "2001:db8:21::1"}]}}
- name: External
  nameLower: external
  subnets:
  - {name: external, ipv4: {cidr: 10.9.0.0/16, allocationStart: 10.9.0.10, allocationEnd: 10.9.99.0, gateway: 10.9.0.1}}
`

// site builds what the other reconcilers would have recorded.
type site struct {
	Sources
	spec api.ConfigGeneratorSpec
	next map[string]netip.Addr
}

func emptySite(release api.Release) *site {
	config := &api.OpenStackNetConfig{}
	if err := yaml.UnmarshalStrict([]byte(netConfig), &config.Spec); err != nil {
		panic(err)
	}
	s := &site{next: map[string]netip.Addr{}, Sources: Sources{
		Release: release, Configs: []*api.OpenStackNetConfig{config}, Wiring: map[string][]string{},
		MACs: []*api.OpenStackMACAddress{{Spec: api.MACAddressSpec{RoleReservations: map[string]api.RoleMACs{}}}},
	}}
	for name, spec := range config.Spec.Subnets() {
		spec.RoleReservations, s.next[name] = map[string]api.RoleReservations{}, netip.MustParseAddr(spec.AllocationStart)
		s.Nets = append(s.Nets, &api.OpenStackNet{ObjectMeta: metav1.ObjectMeta{Name: api.NetName(name)}, Spec: spec})
	}
	return s
}

func (s *site) net(subnet string) *api.NetSpec {
	return &s.Nets[slices.IndexFunc(s.Nets, func(n *api.OpenStackNet) bool { return n.Spec.NameLower == subnet })].Spec
}

// add records a role of an owner of that kind. A host with a minus before its name has been removed.
func (s *site) add(kind, role, subnets string, hosts ...string) *api.OpenStackIPSet {
	set := &api.OpenStackIPSet{Spec: api.IPSetSpec{
		RoleName: role, Networks: strings.Fields(subnets), AddToPredictableIPs: ptr.To(kind != "Client"),
		VIP: role == "ControlPlane", ServiceVIP: kind == "ControlPlane" && role != "ControlPlane",
	}}
	set.OwnerReferences = []metav1.OwnerReference{{Kind: "OpenStack" + kind, Controller: ptr.To(true)}}
	set.Status.Hosts, set.Status.Networks = map[string]api.Address{}, len(set.Spec.Networks)
	macs := map[string]api.HostMACs{}
	for _, host := range hosts {
		name, deleted := strings.CutPrefix(host, "-")
		if !deleted {
			set.Status.Hosts[name] = api.Address{Hostname: name}
			set.Spec.HostCount++
		}
		for _, subnet := range set.Spec.Networks {
			records := s.net(subnet).RoleReservations
			records[set.ReservationKey()] = api.RoleReservations{AddToPredictableIPs: kind != "Client", Reservations: append(records[set.ReservationKey()].Reservations,
				api.Reservation{Hostname: name, IP: s.next[subnet].String(), VIP: set.Spec.VIP, ServiceVIP: set.Spec.ServiceVIP, Deleted: deleted})}
			s.next[subnet] = s.next[subnet].Next()
		}
		// YAML 1.1 takes such an address for a number in base 60.
		macs[name] = api.HostMACs{Deleted: deleted, Reservations: map[string]string{"datacentre": fmt.Sprintf("12:16:30:00:%02d:%02d", len(s.IPSets), len(macs)%60)}}
	}
	if strings.HasSuffix(kind, "Set") {
		s.MACs[0].Spec.RoleReservations[role] = api.RoleMACs{Reservations: macs}
	}
	if s.IPSets = append(s.IPSets, set); kind == "VMSet" {
		s.VMSets = append(s.VMSets, &api.OpenStackVMSet{Spec: api.VMSetSpec{RoleName: role, IsTripleoRole: true}})
	}
	return set
}

func fullSite(release api.Release) *site {
	s := emptySite(release)
	s.add("ControlPlane", "ControlPlane", "ctlplane external internal_api", "controlplane")
	if release != api.Release162 {
		s.add("ControlPlane", "Redis", "internal_api", "redis-0")
	}
	s.add("Client", "openstackclient", "ctlplane", "openstackclient-0")
	s.add("VMSet", "Controller", "tenant ctlplane internal_api external", "controller-0", "controller-1", "controller-2")
	s.add("BaremetalSet", "Compute", "ctlplane_leaf api_leaf", "-compute-0", "compute-10", "compute-2")
	s.add("BaremetalSet", "CephStorage", "ctlplane")
	return s
}

func (s *site) cloud(t *testing.T) *Cloud {
	t.Helper()
	cloud, err := Survey(s.Sources, &s.spec)
	if err != nil {
		t.Fatal(err)
	}
	cloud.APIServer = netip.MustParseAddr("172.30.0.1")
	return cloud
}

func filesOf(t *testing.T, cloud *Cloud) map[string]string {
	t.Helper()
	files, err := cloud.Files()
	if err != nil {
		t.Fatal(err)
	}
	return files
}

// A change to these files makes every cloud generate a new version after an upgrade.
func TestFiles(t *testing.T) {
	for _, release := range []api.Release{api.Release162, api.Release171} {
		cloud, dir := fullSite(release).cloud(t), filepath.Join("testdata", string(release))
		if release == api.Release171 {
			for i, machine := range cloud.ToFence([]string{"Controller"}) {
				cloud.Fences = append(cloud.Fences, Fence{"openstack", machine, fmt.Sprint("02:00:00:00:00:0", i)})
			}
		}
		got, want := filesOf(t, cloud), map[string]string{}
		if *updateGolden {
			err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o755))
			for name, text := range got {
				err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		paths, _ := filepath.Glob(dir + "/*")
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			want[filepath.Base(path)] = string(data)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("release %s (-want +got):\n%s", release, diff)
		}
	}
}

func moveHosts(from, to string, indexes ...string) func(*site) {
	return func(s *site) {
		override := api.RoleOverride{RoleName: to, HostIndexMap: map[string]bool{"0": false}}
		for _, index := range indexes {
			override.HostIndexMap[index] = true
		}
		s.spec.TripleoRoleOverride = map[string]api.RoleOverride{from: override}
	}
}

func TestSurvey(t *testing.T) {
	const controllers, usual = "Controller[controller-0 controller-1 controller-2]", "CephStorage[] Compute[compute-2 compute-10] "
	compute := func(s *site) *api.OpenStackIPSet { return s.IPSets[4] }
	tests := map[string]struct {
		edit func(*site)
		want string
	}{
		"all roles":               {func(*site) {}, usual + controllers},
		"some roles":              {func(s *site) { s.spec.Roles = []string{"Controller"} }, controllers},
		"a misspelt role":         {func(s *site) { s.spec.Roles = []string{"compute"} }, "waits: no set has the role compute; the roles are: CephStorage, Compute,"},
		"not TripleO's":           {func(s *site) { s.VMSets[0].Spec.IsTripleoRole = false }, strings.TrimSpace(usual)},
		"a set that is gone":      {func(s *site) { s.add("BaremetalSet", "Old", "ctlplane", "-old-0"); s.IPSets = s.IPSets[:6] }, usual + controllers + " Old[]"},
		"an IPSet being rebuilt":  {func(s *site) { s.IPSets = slices.Delete(s.IPSets, 4, 5) }, usual + controllers},
		"a host not yet named":    {func(s *site) { compute(s).Spec.HostCount++ }, "waits: host compute-0 has no address on subnet ctlplane_leaf"},
		"a subnet just added":     {func(s *site) { compute(s).Spec.Networks = []string{"ctlplane_leaf", "tenant"} }, "waits: host compute-2 has no address on subnet tenant"},
		"a subnet that is gone":   {func(s *site) { compute(s).Spec.Networks = []string{"storage"} }, "waits: role Compute is on subnet storage"},
		"MAC addresses not there": {func(s *site) { s.MACs = nil }, "waits: host compute-2 has no MAC"},
		"two subnets of a network": {
			func(s *site) { s.add("IPSet", "Edge", "ctlplane ctlplane_leaf", "edge-0") }, "refused: role Edge is on two subnets of network Control",
		},
		"no control plane": {func(s *site) { s.add("IPSet", "Edge", "tenant", "edge-0") }, "refused: role Edge is on no subnet of network Control"},

		"an override to a new role":    {moveHosts("Compute", "ComputeRHEL8", "10", "7"), "CephStorage[] Compute[compute-2] ComputeRHEL8[compute-10] " + controllers},
		"an override to an empty role": {moveHosts("Compute", "CephStorage", "2", "10"), "CephStorage[compute-2 compute-10] Compute[] " + controllers},
		"an override to other subnets": {moveHosts("Compute", "Controller", "2"), "refused: hosts of role Compute cannot join role Controller"},
		"an override of no role":       {moveHosts("Cmpute", "New", "2"), "waits: no set has the role Cmpute"},
		"an override on 17.0":          {func(s *site) { moveHosts("Compute", "New", "2")(s); s.Release = api.Release170 }, "refused: tripleoRoleOverride needs release 17.1"},
		"roles that name the override": {func(s *site) { moveHosts("Compute", "New", "2")(s); s.spec.Roles = []string{"New"} }, "Compute[compute-10] New[compute-2]"},
		"overrides that swap": {func(s *site) {
			s.add("BaremetalSet", "Edge", "ctlplane_leaf api_leaf", "edge-2")
			moveHosts("Compute", "Edge", "2")(s)
			s.spec.TripleoRoleOverride["Edge"] = api.RoleOverride{RoleName: "Compute", HostIndexMap: map[string]bool{"2": true}}
		}, "CephStorage[] Compute[compute-10 edge-2] " + controllers + " Edge[compute-2]"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			s := fullSite(api.Release171)
			tc.edit(s)
			cloud, err := Survey(s.Sources, &s.spec)
			if fault := (*Fault)(nil); errors.As(err, &fault) {
				if got := map[bool]string{true: "waits: ", false: "refused: "}[fault.Passing] + fault.Message; !strings.HasPrefix(got, tc.want) {
					t.Errorf("got %q, want %q", got, tc.want)
				}
				return
			}
			var roles []string
			for _, role := range cloud.Roles {
				var hosts []string
				for _, host := range role.Hosts {
					hosts = append(hosts, host.Name)
				}
				roles = append(roles, fmt.Sprint(role.Name, hosts))
			}
			if got := strings.Join(roles, " "); got != tc.want || len(cloud.VIP) != 3 || len(cloud.ServiceVIPs) != 1 {
				t.Errorf("got %q with %d and %d virtual IPs, want %q with all", got, len(cloud.VIP), len(cloud.ServiceVIPs), tc.want)
			}
			filesOf(t, cloud)
		})
	}
}

func TestASubnetThatARoleHasLeftIsNotTold(t *testing.T) {
	s := fullSite(api.Release171)
	s.IPSets[4].Spec.Networks = []string{"ctlplane_leaf"}
	if env := filesOf(t, s.cloud(t))[EnvironmentFile]; strings.Contains(env, "2001:db8:21::11") || !strings.Contains(env, "10.2.0.11") {
		t.Errorf("compute-10 should have its address on ctlplane_leaf alone:\n%s", env)
	}
}

func TestFencing(t *testing.T) {
	const custom = "\ufeff- name: Galera\r\n  ServicesDefault: [OS::TripleO::Services::Pacemaker]\r\n- name: Networker\r\n  ServicesDefault: [OS::TripleO::Services::PacemakerRemote]\r\n"
	three := func(kind, role string) func(*site) {
		lower := strings.ToLower(role)
		return func(s *site) { s.add(kind, role, "ctlplane", lower+"-0", "-"+lower+"-1", lower+"-2", lower+"-3") }
	}
	tests := map[string]struct {
		edit        func(*site)
		roles, want string
	}{
		"one of TripleO's roles":   {edit: three("VMSet", "Database"), want: "database-0 database-2 database-3"},
		"two machines":             {edit: func(s *site) { s.add("VMSet", "Controller", "ctlplane", "controller-0", "controller-1") }},
		"bare metal":               {edit: three("BaremetalSet", "Controller")},
		"an undeclared role":       {edit: three("VMSet", "Galera")},
		"a declared role":          {edit: three("VMSet", "Galera"), roles: custom, want: "galera-0 galera-2 galera-3"},
		"a role without Pacemaker": {edit: three("VMSet", "Networker"), roles: custom},
		"a set that is split":      {edit: func(s *site) { three("VMSet", "Database")(s); moveHosts("Database", "Old", "2")(s) }, want: "database-0 database-2 database-3"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			s := emptySite(api.Release171)
			tc.edit(s)
			pacemaker, err := PacemakerRoles([]byte(tc.roles))
			if got := strings.Join(s.cloud(t).ToFence(pacemaker), " "); got != tc.want || err != nil {
				t.Errorf("got %q, %v, want %q", got, err, tc.want)
			}
		})
	}
	if _, err := PacemakerRoles([]byte("name: Controller")); err == nil {
		t.Error("a file that is no list was accepted")
	}
}

func TestInterfacesFollowTheMachines(t *testing.T) {
	for release, miswired := range map[api.Release][]string{api.Release162: {"db-1"}, api.Release171: nil} {
		s := emptySite(release)
		s.add("VMSet", "DB", "ctlplane api_leaf", "db-0", "db-1")
		// The first had left storage before api_leaf was added. The second is yet to be made.
		s.Wiring["db-0"] = []string{"ctlplane", "storage", "apileaf"}
		cloud := s.cloud(t)
		var got []string
		for _, layout := range cloud.Roles[0].layouts() {
			for _, n := range layout.NICs {
				got = append(got, fmt.Sprint(layout.Hosts, n.Device, " ", n.Lower))
			}
		}
		want := []string{"[db-0]nic2 ctlplane", "[db-0]nic4 internal_api", "[db-1]nic2 internal_api", "[db-1]nic3 ctlplane"}
		if diff := cmp.Diff(want, got) + cmp.Diff(miswired, cloud.Miswired()); diff != "" {
			t.Errorf("release %s: %s", release, diff)
		}
		if text := fmt.Sprint(slices.Collect(maps.Values(filesOf(t, cloud)))); strings.Contains(text, "{% if inventory_hostname in ['db-1'] %}") != (miswired == nil) {
			t.Errorf("release %s has the wrong template:\n%s", release, text)
		}
	}
}
