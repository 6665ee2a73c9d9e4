package render

// networkData is an item of network_data.yaml.
type networkData struct {
	Name  string `yaml:"name"`
	Lower string `yaml:"name_lower"`
	VIP   bool   `yaml:"vip"`
	MTU   int    `yaml:"mtu"`
	IPv6  bool   `yaml:"ipv6"`
	// Primary is filled in on 16.2 only.
	Primary subnetData            `yaml:",inline"`
	Subnets map[string]subnetData `yaml:"subnets,omitempty"`
}

type subnetData struct {
	VLAN     int     `yaml:"vlan,omitempty"`
	CIDR     string  `yaml:"ip_subnet,omitempty"`
	Pools    []pool  `yaml:"allocation_pools,omitempty"`
	Gateway  string  `yaml:"gateway_ip,omitempty"`
	Routes   []route `yaml:"routes,omitempty"`
	CIDR6    string  `yaml:"ipv6_subnet,omitempty"`
	Pools6   []pool  `yaml:"ipv6_allocation_pools,omitempty"`
	Gateway6 string  `yaml:"gateway_ipv6,omitempty"`
	Routes6  []route `yaml:"routes_ipv6,omitempty"`
}

type pool struct {
	Start string `yaml:"start"`
	End   string `yaml:"end"`
}

func (c *Cloud) networkData() (all []networkData) {
	for _, network := range c.isolated() {
		data := networkData{Name: network.Name, Lower: network.Lower, VIP: network.VIP, MTU: network.MTU, IPv6: network.ipVersion() == 6, Subnets: map[string]subnetData{}}
		for _, subnet := range network.Subnets {
			switch {
			case !c.train():
				data.Subnets[subnet.neutronName()] = subnet.data()
			case subnet == network.primary():
				data.Primary = subnet.data()
			default:
				data.Subnets[subnet.Name] = subnet.data()
			}
		}
		all = append(all, data)
	}
	return all
}

func (s *Subnet) data() subnetData {
	pools := []pool{{s.AllocationStart, s.AllocationEnd}}
	if s.ipVersion() == 6 {
		return subnetData{VLAN: s.VLAN, CIDR6: s.CIDR, Pools6: pools, Gateway6: s.Gateway, Routes6: routes(s.Routes)}
	}
	return subnetData{VLAN: s.VLAN, CIDR: s.CIDR, Pools: pools, Gateway: s.Gateway, Routes: routes(s.Routes)}
}
