package render

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// DeployIdentifier stands in the playbooks until a Deploy replaces it.
const DeployIdentifier = "OSP_DIRECTOR_OPERATOR_DEPLOY_IDENTIFIER"

const (
	none         = "OS::Heat::None"
	deployedPort = "deployed-server/deployed-neutron-port.yaml"
	controlVIP   = "control_virtual_ip"
)

// environment is a Heat environment. Its parameters are of many types, and named after roles and networks.
type environment struct {
	Registry   map[string]string `yaml:"resource_registry,omitempty"`
	Parameters map[string]any    `yaml:"parameter_defaults"`
	Merge      map[string]string `yaml:"parameter_merge_strategies,omitempty"`
}

// neutronPort, and the types below it, are what TripleO would get from Neutron if it had made the hosts itself.
type neutronPort struct {
	Name     string          `yaml:"name,omitempty"`
	FixedIPs []fixedIP       `yaml:"fixed_ips"`
	Subnets  []neutronSubnet `yaml:"subnets,omitempty"`
	Network  neutronNetwork  `yaml:"network,omitempty"`
}

type fixedIP struct {
	Address    string `yaml:"ip_address"`
	UseNeutron *bool  `yaml:"use_neutron,omitempty"`
}

type neutronSubnet struct {
	Name      string   `yaml:"name"`
	CIDR      string   `yaml:"cidr"`
	IPVersion int      `yaml:"ip_version"`
	Gateway   *string  `yaml:"gateway_ip"`
	Routes    []route  `yaml:"host_routes"`
	DNS       []string `yaml:"dns_nameservers"`
	Tags      []string `yaml:"tags"`
}

type route struct {
	Destination string `yaml:"destination"`
	Nexthop     string `yaml:"nexthop"`
}

type neutronNetwork struct {
	Name   string   `yaml:"name,omitempty"`
	Domain string   `yaml:"dns_domain,omitempty"`
	MTU    int      `yaml:"mtu,omitempty"`
	Tags   []string `yaml:"tags,omitempty"`
}

type networkAttributes struct {
	Network neutronNetwork           `yaml:"network"`
	Subnets map[string]neutronSubnet `yaml:"subnets"`
}

type deployedNetworks struct {
	Attributes map[string]networkAttributes `yaml:"net_attributes_map"`
	CIDRs      map[string][]string          `yaml:"net_cidr_map"`
	IPVersions map[string]int               `yaml:"net_ip_version_map"`
}

type portAddress struct {
	Address string `yaml:"ip_address"`
	URI     string `yaml:"ip_address_uri"`
	Subnet  string `yaml:"ip_subnet"`
}

func (c *Cloud) environment() environment {
	env := environment{
		Registry: map[string]string{"OS::TripleO::DeployedServer::ControlPlanePort": deployedPort},
		Parameters: map[string]any{
			"StackAction": "CREATE", "RootStackName": "overcloud", "SoftwareConfigTransport": "POLL_SERVER_HEAT",
			"ManageNetworks": false, "NeutronPublicInterface": "nic3", "DeployIdentifier": DeployIdentifier,
		},
	}
	// Heat numbers a role's servers from zero without gaps, and this map gives each its real name.
	hostnames := map[string]string{}
	for _, role := range c.Roles {
		env.Parameters[role.Name+"Count"], env.Parameters[role.Name+"HostnameFormat"] = len(role.Hosts), role.lower()+"-%index%"
		for i, host := range role.Hosts {
			hostnames[fmt.Sprintf("%s-%d", role.lower(), i)] = host.Name
		}
	}
	env.Parameters["HostnameMap"] = hostnames
	if c.train() {
		c.addTrain(env)
	} else {
		c.addWallaby(env)
	}
	return env
}

// addTrain gives the addresses as a list for each role and network, in which a server finds its own by its number.
func (c *Cloud) addTrain(env environment) {
	const noop = "network/ports/noop.yaml"
	maps.Copy(env.Registry, map[string]string{
		"OS::TripleO::Services::Docker": none, "OS::TripleO::Services::Podman": "deployment/podman/podman-baremetal-ansible.yaml",
		"OS::TripleO::OVNMacAddressNetwork": none, "OS::TripleO::OVNMacAddressPort": none,
		"OS::TripleO::Network::Ports::NetVipMap": "network/ports/net_vip_map_external.yaml",
		vipPort("ControlPlane"):                  deployedPort, vipPort("Redis"): noop, vipPort("OVNDBs"): noop,
	})
	maps.Copy(env.Parameters, map[string]any{"ContainerCli": "podman", "MistralDockerGroup": false})
	for _, network := range c.isolated() {
		if network.VIP {
			env.Registry[vipPort(network.Name)] = noop
		}
	}
	ports := map[string]neutronPort{}
	for _, port := range c.vips() {
		if port.Network.controlPlane() {
			ports[controlVIP], env.Parameters["ControlPlaneIP"] = c.describedPort(port), port.IP.String()
		} else {
			env.Parameters[port.Network.Name+"NetworkVip"] = port.IP.String()
		}
	}
	for _, role := range c.staffed() {
		pools := map[string][]string{}
		for _, host := range role.Hosts {
			for _, port := range host.Ports {
				if network := port.Network; network.controlPlane() {
					ports[host.Name+"-"+network.Lower] = c.describedPort(port)
				} else {
					pools[network.Lower] = append(pools[network.Lower], port.IP.String())
					env.Registry[rolePort(role, network)] = "network/ports/" + network.Lower + "_from_pool.yaml"
				}
			}
		}
		if env.Parameters[role.Name+"IPs"] = pools; role.Virtual {
			env.Registry["OS::TripleO::"+role.Name+"::Net::SoftwareConfig"] = role.lower() + "-nic-template.yaml"
		}
	}
	env.Parameters["DeployedServerPortMap"] = ports
}

// addWallaby gives the addresses by hostname, and describes the networks as already made.
func (c *Cloud) addWallaby(env environment) {
	maps.Copy(env.Registry, map[string]string{
		"OS::TripleO::Server": "deployed-server/deployed-server.yaml", "OS::TripleO::Network": "network/deployed_networks.yaml",
	})
	vips, controlSubnet := map[string]portAddress{}, c.controlNetwork().primary()
	for _, port := range c.vips() {
		name := port.Network.Name
		if port.Network.controlPlane() {
			data := c.describedPort(port)
			data.Name = controlVIP
			name, controlSubnet, env.Parameters["ControlPlaneVipData"] = "ControlPlane", port.Subnet, data
		} else {
			vips[port.Network.Lower] = port.address()
		}
		env.Registry[vipPort(name)] = "network/ports/deployed_vip_" + port.Network.Lower + ".yaml"
	}
	for service, ports := range c.ServiceVIPs {
		env.Parameters[service+"VirtualFixedIPs"] = []fixedIP{{Address: ports[0].IP.String(), UseNeutron: new(bool)}}
	}

	servers, nodes, macs := map[string]neutronPort{}, map[string]map[string]portAddress{}, map[string]map[string]string{}
	for _, role := range c.staffed() {
		if env.Parameters[role.Name+"ControlPlaneSubnet"] = role.controlSubnet().neutronName(); role.Virtual {
			env.Parameters[role.Name+"NetworkConfigTemplate"] = role.nicFile()
		}
		for _, host := range role.Hosts {
			if nodes[host.Name] = map[string]portAddress{}; len(host.MACs) > 0 {
				macs[host.Name] = host.MACs
			}
			for _, port := range host.Ports {
				network := port.Network
				if nodes[host.Name][network.Lower] = port.address(); network.controlPlane() {
					servers[host.Name+"-"+network.Lower] = neutronPort{FixedIPs: []fixedIP{{Address: port.IP.String()}}}
				} else {
					env.Registry[rolePort(role, network)] = "network/ports/deployed_" + network.Lower + ".yaml"
				}
			}
		}
	}

	deployed := deployedNetworks{map[string]networkAttributes{}, map[string][]string{}, map[string]int{}}
	for i, network := range c.isolated() {
		deployed.Attributes[network.Lower] = c.attributes(network,
			"tripleo_network_name="+network.Name, fmt.Sprint("tripleo_net_idx=", i), fmt.Sprint("tripleo_vip=", network.VIP))
		deployed.CIDRs[network.Lower], deployed.IPVersions[network.Lower] = network.cidrs(), network.ipVersion()
	}
	maps.Copy(env.Parameters, map[string]any{
		"DeployedServerPortMap": servers, "NodePortMap": nodes, "VipPortMap": vips, "OVNStaticBridgeMacMappings": macs,
		"ControlPlaneSubnet": controlSubnet.neutronName(), "DeployedNetworkEnvironment": deployed,
		"CtlplaneNetworkAttributes": c.attributes(c.controlNetwork(), c.controlNetwork().cidrs()...),
	})
}

func vipPort(name string) string { return "OS::TripleO::Network::Ports::" + name + "VipPort" }

func rolePort(role *Role, network *Network) string {
	return "OS::TripleO::" + role.Name + "::Ports::" + network.Name + "Port"
}

// staffed returns the roles that have hosts.
func (c *Cloud) staffed() []*Role {
	return slices.DeleteFunc(slices.Clone(c.Roles), func(r *Role) bool { return len(r.Hosts) == 0 })
}

// vips has one virtual IP for each network: that on the primary subnet, where there are several.
func (c *Cloud) vips() []Port {
	chosen := map[string]Port{}
	for _, port := range c.VIP {
		if _, taken := chosen[port.Network.Name]; !taken || port.Subnet == port.Network.primary() {
			chosen[port.Network.Name] = port
		}
	}
	return slices.SortedFunc(maps.Values(chosen), func(a, b Port) int { return byNetwork(a.Subnet, b.Subnet) })
}

func (c *Cloud) describedPort(port Port) neutronPort {
	return neutronPort{
		FixedIPs: []fixedIP{{Address: port.IP.String()}}, Subnets: []neutronSubnet{c.neutronSubnet(port.Subnet)},
		Network: neutronNetwork{MTU: port.Network.MTU, Tags: port.Network.cidrs()},
	}
}

func (c *Cloud) attributes(network *Network, tags ...string) networkAttributes {
	attributes := networkAttributes{neutronNetwork{network.Lower, network.Domain + ".", network.MTU, tags}, map[string]neutronSubnet{}}
	for _, subnet := range network.Subnets {
		attributes.Subnets[subnet.neutronName()] = c.neutronSubnet(subnet)
	}
	return attributes
}

func (c *Cloud) neutronSubnet(s *Subnet) neutronSubnet {
	described := neutronSubnet{Name: s.neutronName(), CIDR: s.CIDR, IPVersion: s.ipVersion(), Routes: routes(s.Routes)}
	if s.Gateway != "" {
		described.Gateway = &s.Gateway
	}
	if s.Network.controlPlane() {
		described.DNS = c.DNSServers
	}
	if s.VLAN != 0 {
		described.Tags = []string{fmt.Sprint("tripleo_vlan_id=", s.VLAN)}
	}
	return described
}

// neutronName follows TripleO, which spells the control plane's subnets with a hyphen and all others with an underscore.
func (s *Subnet) neutronName() string {
	if s.Network.controlPlane() {
		return s.Name + "-subnet"
	}
	return s.Name + "_subnet"
}

func (n *Network) cidrs() (cidrs []string) {
	for _, subnet := range n.Subnets {
		cidrs = append(cidrs, subnet.CIDR)
	}
	return cidrs
}

func (p Port) address() portAddress {
	return portAddress{p.IP.String(), inURI(p.IP), p.WithPrefix(p.IP.String())}
}

func inURI(ip netip.Addr) string {
	if ip.Is6() {
		return "[" + ip.String() + "]"
	}
	return ip.String()
}

func routes(given []api.Route) (converted []route) {
	for _, r := range given {
		converted = append(converted, route(r))
	}
	return converted
}
