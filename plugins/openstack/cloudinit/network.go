package cloudinit

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"

	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// Link is a machine's interface on the control-plane network.
type Link struct {
	Interface string
	// Address has its prefix length.
	Address string
	api.Addressing
	DNSServers, DNSSearch []string
}

type (
	ethernet struct {
		Addresses   []string    `json:"addresses"`
		Gateway4    string      `json:"gateway4,omitempty"`
		Gateway6    string      `json:"gateway6,omitempty"`
		Nameservers nameservers `json:"nameservers,omitzero"`
		Routes      []route     `json:"routes,omitempty"`
	}
	nameservers struct {
		Addresses []string `json:"addresses,omitempty"`
		Search    []string `json:"search,omitempty"`
	}
	route struct {
		To  string `json:"to"`
		Via string `json:"via"`
	}
)

// VMNetworkData is in cloud-init's network format, version 2.
func VMNetworkData(link Link) ([]byte, error) {
	address, err := netip.ParsePrefix(link.Address)
	if err != nil {
		return nil, fmt.Errorf("read the control-plane address: %w", err)
	}
	eth := ethernet{Addresses: []string{link.Address}, Gateway4: link.Gateway}
	if address.Addr().Is6() {
		eth.Gateway4, eth.Gateway6 = "", link.Gateway
	}
	if len(link.DNSServers)+len(link.DNSSearch) > 0 {
		eth.Nameservers = nameservers{link.DNSServers, link.DNSSearch}
	}
	for _, r := range link.Routes {
		eth.Routes = append(eth.Routes, route{r.Destination, r.Nexthop})
	}
	return yaml.Marshal(struct {
		Version   int                 `json:"version"`
		Ethernets map[string]ethernet `json:"ethernets"`
	}{2, map[string]ethernet{link.Interface: eth}})
}

type (
	metalNetworkData struct {
		Links    []metalLink    `json:"links"`
		Networks []metalNetwork `json:"networks"`
		Services []metalService `json:"services"`
	}
	metalLink struct {
		Name string `json:"name"`
		ID   string `json:"id"`
		Type string `json:"type"`
	}
	metalNetwork struct {
		ID        string       `json:"id"`
		Link      string       `json:"link"`
		Type      string       `json:"type"`
		IPAddress string       `json:"ip_address"`
		Netmask   string       `json:"netmask"`
		Gateway   string       `json:"gateway,omitempty"`
		Routes    []metalRoute `json:"routes,omitempty"`
	}
	metalRoute struct {
		Network string `json:"network"`
		Netmask string `json:"netmask"`
		Gateway string `json:"gateway"`
	}
	metalService struct {
		Type    string   `json:"type"`
		Address []string `json:"address"`
		Search  []string `json:"search,omitempty"`
	}
)

// MetalNetworkData is in the format of OpenStack's network_data.json.
func MetalNetworkData(link Link) ([]byte, error) {
	address, err := netip.ParsePrefix(link.Address)
	if err != nil {
		return nil, fmt.Errorf("read the control-plane address: %w", err)
	}
	network := metalNetwork{
		ID: link.Interface, Link: link.Interface, Type: "ipv4",
		IPAddress: address.Addr().String(), Netmask: netmask(address), Gateway: link.Gateway,
	}
	if address.Addr().Is6() {
		network.Type = "ipv6"
	}
	for _, r := range link.Routes {
		to, err := netip.ParsePrefix(r.Destination)
		if err != nil {
			return nil, fmt.Errorf("read a route: %w", err)
		}
		network.Routes = append(network.Routes, metalRoute{to.Masked().Addr().String(), netmask(to), r.Nexthop})
	}
	data := metalNetworkData{[]metalLink{{link.Interface, link.Interface, "vif"}}, []metalNetwork{network}, []metalService{}}
	if len(link.DNSServers) > 0 {
		data.Services = append(data.Services, metalService{"dns-nameserver", link.DNSServers, link.DNSSearch})
	}
	return json.MarshalIndent(data, "", "  ")
}

func netmask(prefix netip.Prefix) string {
	mask, _ := netip.AddrFromSlice(net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen()))
	return mask.String()
}
