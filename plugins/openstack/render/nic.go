package render

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// trainNICFile is expanded by TripleO into ROLE-nic-template.yaml for each role.
const trainNICFile = "nic-template.role.j2.yaml"

// nic is one interface of a virtual machine, under os-net-config's name for it.
type nic struct {
	*Network
	Device string
}

// bridged reports whether Neutron expects an Open vSwitch bridge over the interface.
func (n nic) bridged() bool { return n.Name == "External" || n.Name == "Tenant" }

// layout is the interfaces of some hosts of one role.
type layout struct {
	Hosts []string
	NICs  []nic
}

func (r *Role) nicFile() string { return r.lower() + "-nic-template.j2" }

// layouts groups a role's hosts by the order of their interfaces. They differ where a
// subnet was added later: it comes last on the machines that existed, and in order on new ones.
func (r *Role) layouts() (layouts []layout) {
	for _, host := range r.Hosts {
		wiring := slices.Clone(host.Wiring)
		for _, subnet := range slices.SortedFunc(slices.Values(r.Subnets), func(a, b *Subnet) int { return strings.Compare(a.Name, b.Name) }) {
			if net := api.NetName(subnet.Name); !slices.Contains(wiring, net) {
				wiring = append(wiring, net)
			}
		}
		var nics []nic
		for position, net := range wiring {
			if i := slices.IndexFunc(r.Subnets, func(s *Subnet) bool { return api.NetName(s.Name) == net }); i >= 0 {
				nics = append(nics, nic{r.Subnets[i].Network, fmt.Sprint("nic", position+2)})
			}
		}
		if i := slices.IndexFunc(layouts, func(l layout) bool { return slices.Equal(l.NICs, nics) }); i >= 0 {
			layouts[i].Hosts = append(layouts[i].Hosts, host.Name)
		} else {
			layouts = append(layouts, layout{[]string{host.Name}, nics})
		}
	}
	return layouts
}

// Miswired lists the hosts whose interfaces are not in the order that their role's template assumes. Only 16.2 can have any.
func (c *Cloud) Miswired() (hosts []string) {
	for _, role := range c.virtual() {
		if c.train() {
			for _, other := range role.layouts()[1:] {
				hosts = append(hosts, other.Hosts...)
			}
		}
	}
	return hosts
}

func (c *Cloud) virtual() []*Role {
	return slices.DeleteFunc(c.staffed(), func(r *Role) bool { return !r.Virtual })
}

// nicTemplates are Jinja, which no YAML encoder can write. All that enters them is
// numbers, addresses, and names that api.Validate has limited to letters, digits and -_.
func (c *Cloud) nicTemplates() map[string]string {
	files := map[string]string{}
	if roles := c.virtual(); c.train() && len(roles) > 0 {
		files[trainNICFile] = c.trainNICs(roles)
	} else {
		for _, role := range roles {
			files[role.nicFile()] = c.wallabyNICs(role)
		}
	}
	return files
}

// podInterface is the first of every machine. KubeVirt gives each the same address there,
// and the one route leads to the API server, through which Pacemaker fences.
func (c *Cloud) podInterface() string {
	text := "- type: interface\n  name: nic1\n  use_dhcp: false\n  addresses:\n  - ip_netmask: 10.0.2.2/24\n"
	if c.APIServer.Is4() {
		text += fmt.Sprintf("  routes:\n  - ip_netmask: %s/32\n    next_hop: 10.0.2.1\n", c.APIServer)
	}
	return text
}

// nicValues are the expressions by which a release's templates name an interface's settings.
type nicValues struct{ bridge, mtu, address, routes, dns, domain string }

func (n nic) config(v nicValues) string {
	text := fmt.Sprintf("- type: interface\n  name: %s\n", n.Device)
	if n.bridged() {
		text = fmt.Sprintf("- type: ovs_bridge\n  name: %s\n  members:\n  - type: interface\n    name: %s\n    mtu: %s\n    use_dhcp: false\n    primary: true\n",
			v.bridge, n.Device, v.mtu)
	}
	text += fmt.Sprintf("  mtu: %s\n  use_dhcp: false\n  addresses:\n  - ip_netmask: %s\n  routes: %s\n", v.mtu, v.address, v.routes)
	if n.controlPlane() || n.bridged() {
		text += "  dns_servers: " + v.dns + "\n"
	}
	if n.controlPlane() {
		text += "  domain: " + v.domain + "\n"
	}
	return text
}

// wallabyNICs is a template that Ansible fills in for each host.
func (c *Cloud) wallabyNICs(role *Role) string {
	var text strings.Builder
	text.WriteString("network_config:\n" + c.podInterface())
	layouts := role.layouts()
	for _, layout := range layouts {
		if len(layouts) > 1 {
			fmt.Fprintf(&text, "{%% if inventory_hostname in ['%s'] %%}\n", strings.Join(layout.Hosts, "', '"))
		}
		for _, n := range layout.NICs {
			variable := func(suffix string) string { return "{{ lookup('vars', '" + n.Lower + "_" + suffix + "') }}" }
			values := nicValues{
				bridge: "br-tenant", mtu: variable("mtu"), address: variable("ip") + "/" + variable("cidr"), routes: variable("host_routes"),
				dns: "{{ ctlplane_dns_nameservers }}", domain: "{{ dns_search_domains }}",
			}
			if n.controlPlane() {
				values.address = variable("ip") + "/" + variable("subnet_cidr")
			} else if n.Name == "External" {
				values.bridge = "{{ neutron_physical_bridge_name }}"
			}
			text.WriteString(n.config(values))
		}
		if len(layouts) > 1 {
			text.WriteString("{% endif %}\n")
		}
	}
	return text.String()
}

// trainNICs is a Heat template for each role. It declares the parameters of all
// networks, since TripleO passes those that the role has in roles_data.yaml.
func (c *Cloud) trainNICs(roles []*Role) string {
	var text strings.Builder
	// Only a template that holds {{role.name}}, spelt just so, is given more of the role than its name.
	text.WriteString("heat_template_version: rocky\ndescription: Interfaces of {{role.name}}\nparameters:\n")
	declare := func(prefix, kind, value string, names ...string) {
		for _, name := range names {
			fmt.Fprintf(&text, "  %s%s: {type: %s, default: %s}\n", prefix, name, kind, value)
		}
	}
	declare("Dns", "comma_delimited_list", "[]", "Servers", "SearchDomains")
	declare("ControlPlane", "string", "''", "Ip", "SubnetCidr", "DefaultRoute")
	declare("ControlPlane", "json", "[]", "StaticRoutes")
	declare("ControlPlane", "number", strconv.Itoa(c.controlNetwork().MTU), "Mtu")
	for _, network := range c.isolated() {
		declare(network.Name, "string", "''", "IpSubnet", "InterfaceDefaultRoute")
		declare(network.Name, "json", "[]", "Routes", "InterfaceRoutes")
		declare(network.Name, "number", strconv.Itoa(network.MTU), "Mtu")
		declare(network.Name, "number", strconv.Itoa(network.primary().VLAN), "NetworkVlanID")
	}
	text.WriteString(`outputs:
  OS::stack_id:
    value: {get_resource: OsNetConfigImpl}
resources:
  OsNetConfigImpl:
    type: OS::Heat::SoftwareConfig
    properties:
      group: script
      config:
        str_replace:
          template: {get_file: network/scripts/run-os-net-config.sh}
          params:
            $network_config:
              network_config:
`)
	indented := func(config string) {
		for line := range strings.Lines(config) {
			text.WriteString("              " + line)
		}
	}
	indented(c.podInterface())
	for _, role := range roles {
		fmt.Fprintf(&text, "{%% if role.name == '%s' %%}\n", role.Name)
		for _, n := range role.layouts()[0].NICs {
			indented(n.config(n.trainValues()))
		}
		text.WriteString("{% endif %}\n")
	}
	return text.String()
}

func (n nic) trainValues() nicValues {
	name := n.Name
	if n.controlPlane() {
		name = "ControlPlane"
	}
	param := func(suffix string) string { return "{get_param: " + name + suffix + "}" }
	values := nicValues{bridge: "br-tenant", mtu: param("Mtu"), address: param("IpSubnet"), dns: "{get_param: DnsServers}", domain: "{get_param: DnsSearchDomains}"}
	static, gateway := param("Routes")+", "+param("InterfaceRoutes"), param("InterfaceDefaultRoute")
	if n.controlPlane() {
		values.address = "{list_join: [/, [" + param("Ip") + ", " + param("SubnetCidr") + "]]}"
		static, gateway = param("StaticRoutes"), param("DefaultRoute")
	} else if name == "External" {
		values.bridge = "bridge_name" // TripleO's script puts NeutronPhysicalBridge in its place
	}
	values.routes = fmt.Sprintf("{list_concat_unique: [%s{%% if '%s' in role.default_route_networks|default(['ControlPlane']) %%}, [{default: true, next_hop: %s}]{%% endif %%}]}",
		static, name, gateway)
	return values
}
