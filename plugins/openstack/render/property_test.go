package render

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// told is the parameters through which a server finds its name and its addresses, as a YAML 1.1 parser reads them.
type told struct {
	ComputeCount int
	ComputeIPs   map[string][]string
	HostnameMap  map[string]string
	NodePortMap  map[string]map[string]struct {
		Address string `json:"ip_address"`
	}
	OVNStaticBridgeMacMappings map[string]map[string]any
}

func readBack(t *testing.T, files map[string]string) told {
	t.Helper()
	var env struct {
		Defaults told `json:"parameter_defaults"`
	}
	if err := yaml.Unmarshal([]byte(files[EnvironmentFile]), &env); err != nil {
		t.Fatal(err)
	}
	return env.Defaults
}

func shuffle[T any](random *rand.Rand, items []T) {
	random.Shuffle(len(items), func(i, j int) { items[i], items[j] = items[j], items[i] })
}

func TestEveryServerFindsItsOwnAddress(t *testing.T) {
	for seed := range uint64(60) {
		random := rand.New(rand.NewPCG(seed, 0))
		var hosts []string
		for index := range random.IntN(25) {
			hosts = append(hosts, fmt.Sprint([]string{"", "", "-"}[random.IntN(3)], "compute-", index))
		}
		shuffle(random, hosts)
		s := emptySite([]api.Release{api.Release162, api.Release171}[seed%2])
		set := s.add("BaremetalSet", "Compute", "ctlplane tenant internal_api", hosts...)
		files := filesOf(t, s.cloud(t))

		got, named := readBack(t, files), map[string]bool{}
		for server := range got.ComputeCount {
			host := got.HostnameMap[fmt.Sprint("compute-", server)]
			named[host] = true
			for _, subnet := range []string{"tenant", "internal_api"} {
				address := got.NodePortMap[host][subnet].Address
				if s.Release == api.Release162 {
					address = got.ComputeIPs[subnet][server]
				}
				if want := s.net(subnet).Held()[host]; want.Deleted || address != want.IP {
					t.Fatalf("seed %d: server %d is %q with %s, want %+v", seed, server, host, address, want)
				}
			}
		}
		if diff := cmp.Diff(slices.Sorted(maps.Keys(set.Status.Hosts)), slices.Sorted(maps.Keys(named))); diff != "" {
			t.Fatalf("seed %d: %s", seed, diff)
		}

		shuffle(random, s.Nets)
		shuffle(random, set.Spec.Networks)
		shuffle(random, s.Configs[0].Spec.Networks)
		shuffle(random, s.net("tenant").RoleReservations["Compute"].Reservations)
		if diff := cmp.Diff(files, filesOf(t, s.cloud(t))); diff != "" {
			t.Fatalf("seed %d: the order of the inputs shows: %s", seed, diff)
		}
	}
}

func TestTextStaysText(t *testing.T) {
	names := []string{"yes", "0123", "1e3", "~", "null", "a: b", "x\nStackAction: UPDATE", "# c", "*a", "{b}", "'", strings.Repeat("long ", 40), "é\u2028"}
	s, want := emptySite(api.Release171), map[string]any{}
	s.add("BaremetalSet", "Compute", "ctlplane", "compute-0")
	macs := s.MACs[0].Spec.RoleReservations["Compute"].Reservations["compute-0"].Reservations
	clear(macs)
	for _, name := range names {
		macs[name], want[name] = name, name
	}
	if diff := cmp.Diff(want, readBack(t, filesOf(t, s.cloud(t))).OVNStaticBridgeMacMappings["compute-0"]); diff != "" {
		t.Error(diff)
	}
}

func BenchmarkRender(b *testing.B) {
	hosts := make([]string, 1000)
	for i := range hosts {
		hosts[i] = fmt.Sprint("compute-", i)
	}
	s := emptySite(api.Release171)
	s.add("BaremetalSet", "Compute", "ctlplane tenant internal_api external", hosts...)
	for b.Loop() {
		cloud, err := Survey(s.Sources, &s.spec)
		if err != nil {
			b.Fatal(err)
		}
		files, err := cloud.Files()
		if err != nil {
			b.Fatal(err)
		}
		b.ReportMetric(float64(len(files[EnvironmentFile]))/1024, "KiB")
	}
}
