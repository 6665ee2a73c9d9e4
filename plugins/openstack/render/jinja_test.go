package render

import (
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// expand fills a template in as TripleO or Ansible would. An unknown variable is an error.
func expand(t *testing.T, template, variables string) string {
	t.Helper()
	const python, script = "/usr/bin/python3", `import sys, jinja2, yaml
values = yaml.safe_load(sys.argv[1])
print(jinja2.Template(sys.stdin.read(), undefined=jinja2.StrictUndefined).render(lookup=lambda _, name: values[name], **values))`
	if exec.CommandContext(t.Context(), python, "-c", "import jinja2, yaml").Run() != nil {
		t.Skip("Debian's python3-jinja2 and python3-yaml are absent, so the interface templates are not expanded")
	}
	cmd := exec.CommandContext(t.Context(), python, "-c", script, variables)
	cmd.Stdin = strings.NewReader(template)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return string(output)
}

func TestAnsibleCanExpandTheInterfaces(t *testing.T) {
	s := emptySite(api.Release171)
	s.add("VMSet", "DB", "ctlplane external", "db-0", "db-1")
	s.Wiring["db-1"] = []string{"external", "ctlplane"}
	text := expand(t, filesOf(t, s.cloud(t))["db-nic-template.j2"], `{inventory_hostname: db-1, neutron_physical_bridge_name: br-ex,
  ctlplane_ip: 10.1.0.11, ctlplane_subnet_cidr: 16, ctlplane_mtu: 1500, ctlplane_host_routes: [{default: true, next_hop: 10.1.0.1}], ctlplane_dns_nameservers: [192.0.2.53],
  dns_search_domains: [], external_ip: 10.9.0.11, external_cidr: 16, external_mtu: 9000, external_host_routes: []}`)
	var got, want any
	if err := yaml.UnmarshalStrict([]byte(text), &got); err != nil {
		t.Fatal(err)
	}
	if err := yaml.Unmarshal([]byte(`network_config:
- {type: interface, name: nic1, use_dhcp: false, addresses: [{ip_netmask: 10.0.2.2/24}], routes: [{ip_netmask: 172.30.0.1/32, next_hop: 10.0.2.1}]}
- {type: ovs_bridge, name: br-ex, mtu: 9000, use_dhcp: false, addresses: [{ip_netmask: 10.9.0.11/16}], routes: [], dns_servers: [192.0.2.53],
   members: [{type: interface, name: nic2, mtu: 9000, use_dhcp: false, primary: true}]}
- {type: interface, name: nic3, mtu: 1500, use_dhcp: false, addresses: [{ip_netmask: 10.1.0.11/16}], routes: [{default: true, next_hop: 10.1.0.1}],
   dns_servers: [192.0.2.53], domain: []}`), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestTripleOCanExpandTheInterfaces(t *testing.T) {
	template := filesOf(t, fullSite(api.Release162).cloud(t))[trainNICFile]
	if !strings.Contains(template, "{{role.name}}") {
		t.Fatal("TripleO would pass the role as a string, and no interface would match")
	}
	for role, want := range map[string]string{
		"{name: Controller}": "5 interfaces, default via [ControlPlaneDefaultRoute]",
		"{name: Controller, default_route_networks: [External]}": "5 interfaces, default via [ExternalInterfaceDefaultRoute]",
		"{name: Compute}": "1 interfaces, default via []",
	} {
		text := expand(t, template, "role: "+role)
		var parsed struct{ Parameters map[string]any }
		if err := yaml.Unmarshal([]byte(text), &parsed); err != nil {
			t.Fatal(err)
		}
		var gateways []string
		for _, use := range regexp.MustCompile(`(next_hop: )?\{get_param: (\w+)\}`).FindAllStringSubmatch(text, -1) {
			if parsed.Parameters[use[2]] == nil {
				t.Errorf("parameter %s is not declared", use[2])
			}
			if use[1] != "" {
				gateways = append(gateways, use[2])
			}
		}
		if got := fmt.Sprint(strings.Count(text, "name: nic"), " interfaces, default via ", gateways); got != want {
			t.Errorf("%s: got %s, want %s", role, got, want)
		}
	}
}
