// Package render writes what TripleO is told of a cloud: its hosts, addresses, networks and fencing devices.
//
// It is pure. Survey turns API objects into a Cloud, and Files turns that into text.
package render

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// Cloud is all that the files are made from.
type Cloud struct {
	Release    api.Release
	DNSServers []string
	// Networks are in the order of their lower-case names, from which TripleO numbers them.
	Networks []*Network
	// Roles are in the order of their names.
	Roles []*Role
	// VIP has the control plane's virtual IPs, and ServiceVIPs those of single services.
	VIP         []Port
	ServiceVIPs map[string][]Port
	// APIServer is where a virtual machine reaches Kubernetes, through its first interface.
	APIServer netip.Addr
	Fences    []Fence
}

// Network is a TripleO network.
type Network struct {
	Name, Lower, Domain string
	MTU                 int
	VIP                 bool
	Subnets             []*Subnet
}

// Subnet is one range of a network.
type Subnet struct {
	api.Addressing
	Network *Network
	Name    string
	VLAN    int
}

// Role is hosts that TripleO deploys alike.
type Role struct {
	Name string
	// Subnets has one subnet of each of the role's networks.
	Subnets []*Subnet
	// Hosts are in the order of their numbers.
	Hosts []Host
	// Virtual roles get a template for their interfaces. For bare metal the user brings one.
	Virtual bool
}

// Host is one machine.
type Host struct {
	Name string
	// Origin is the role of the host's set, which an override leaves as it is.
	Origin string
	// Ports has one for each of the role's subnets, in their order.
	Ports []Port
	// MACs has the address on each of OVN's physical networks.
	MACs map[string]string
	// Wiring names the Net behind each of a virtual machine's interfaces after the first.
	Wiring []string
}

// Port is an address on a subnet.
type Port struct {
	*Subnet
	IP netip.Addr
}

// Fence is a virtual machine that its peers may power off.
type Fence struct{ Namespace, Machine, MAC string }

func (n *Network) controlPlane() bool { return n.Name == api.ControlPlaneNetwork }

func (n *Network) ipVersion() int {
	if slices.ContainsFunc(n.Subnets, func(s *Subnet) bool { return s.ipVersion() == 6 }) {
		return 6
	}
	return 4
}

func (s *Subnet) ipVersion() int {
	if strings.Contains(s.CIDR, ":") {
		return 6
	}
	return 4
}

// primary is the subnet that TripleO takes where none is named: the one called like the network, or else the first.
func (n *Network) primary() *Subnet {
	return n.Subnets[max(0, slices.IndexFunc(n.Subnets, func(s *Subnet) bool { return s.Name == n.Lower }))]
}

// isolated returns the networks other than the control plane's.
func (c *Cloud) isolated() []*Network {
	return slices.DeleteFunc(slices.Clone(c.Networks), (*Network).controlPlane)
}

func (c *Cloud) controlNetwork() *Network {
	return c.Networks[slices.IndexFunc(c.Networks, (*Network).controlPlane)]
}

func (r *Role) lower() string { return strings.ToLower(r.Name) }

func (r *Role) controlSubnet() *Subnet {
	return r.Subnets[slices.IndexFunc(r.Subnets, func(s *Subnet) bool { return s.Network.controlPlane() })]
}

func byNetwork(a, b *Subnet) int {
	return cmp.Or(cmp.Compare(a.Network.Lower, b.Network.Lower), cmp.Compare(a.Name, b.Name))
}
