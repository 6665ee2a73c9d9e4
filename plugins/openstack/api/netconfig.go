package api

import (
	"cmp"
	"net/netip"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// OpenStackNetConfig describes all networks of a cloud, and alone gives out their addresses.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:shortName=osnetconfig;osnetsconfig;osnetcfg;osnetscfg
// +kubebuilder:printcolumn:name="AttachConfig Desired",type=integer,JSONPath=`.status.provisioningStatus.attachDesiredCount`
// +kubebuilder:printcolumn:name="AttachConfig Ready",type=integer,JSONPath=`.status.provisioningStatus.attachReadyCount`
// +kubebuilder:printcolumn:name="Networks Desired",type=integer,JSONPath=`.status.provisioningStatus.netDesiredCount`
// +kubebuilder:printcolumn:name="Networks Ready",type=integer,JSONPath=`.status.provisioningStatus.netReadyCount`
// +kubebuilder:printcolumn:name="PhysNetworks Desired",type=integer,JSONPath=`.status.provisioningStatus.physNetDesiredCount`
// +kubebuilder:printcolumn:name="PhysNetworks Ready",type=integer,JSONPath=`.status.provisioningStatus.physNetReadyCount`
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=`.status.provisioningStatus.state`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.provisioningStatus.reason`
type OpenStackNetConfig struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec   NetConfigSpec   `json:"spec"`
	Status NetConfigStatus `json:"status,omitzero"`
}

// OpenStackNetConfigList is a list of them.
//
// +kubebuilder:object:root=true
type OpenStackNetConfigList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []OpenStackNetConfig `json:"items"`
}

// Progress implements Object.
func (o *OpenStackNetConfig) Progress() *Progress { return &o.Status.Progress }

// ShowState implements Object.
func (o *OpenStackNetConfig) ShowState(state State, message string) any {
	o.Status.ProvisioningStatus.Standing = Standing{state, message}
	return o.Status
}

// NetConfigSpec is the networks, and how they reach the nodes.
//
// +kubebuilder:validation:XValidation:rule=`self.domainName.contains('.')`,message="must contain a dot, as in cloud.example",fieldPath=".domainName"
type NetConfigSpec struct {
	// Ways onto the nodes' interfaces, which subnets refer to by name.
	// +kubebuilder:validation:MaxProperties=32
	AttachConfigurations map[string]AttachConfiguration `json:"attachConfigurations"`
	// +kubebuilder:validation:MaxItems=64
	// +kubebuilder:validation:XValidation:rule=`self.exists(n, n.name == 'Control' && n.nameLower == 'ctlplane')`,message="needs a control-plane network, with name Control and nameLower ctlplane"
	Networks []Network `json:"networks"`
	// The hosts' domain.
	// +kubebuilder:default=localdomain
	// +kubebuilder:validation:MaxLength=189
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed"
	DomainName       string   `json:"domainName,omitempty"`
	DNSServers       []string `json:"dnsServers,omitempty"`
	DNSSearchDomains []string `json:"dnsSearchDomains,omitempty"`
	// The physical networks on which each TripleO host gets a MAC address.
	OVNBridgeMacMappings MACMappings `json:"ovnBridgeMacMappings,omitzero"`
	// Addresses chosen by hand, for each hostname.
	// ---
	// Inverting the map fails at a repeated address, and unlike comparing pairs it fits the budget of a rule.
	// +kubebuilder:validation:XValidation:rule=`size(self) > 200 || size(self.transformMapEntry(host, r, has(r.ipReservations), r.ipReservations.transformMapEntry(net, address, {address: host}))) >= 0`,message="an IP address is reserved twice"
	// +kubebuilder:validation:XValidation:rule=`size(self) > 200 || size(self.transformMapEntry(host, r, has(r.macReservations), r.macReservations.transformMapEntry(net, address, {address: host}))) >= 0`,message="a MAC address is reserved twice"
	// +kubebuilder:validation:MaxProperties=2000
	Reservations map[string]StaticAddresses `json:"reservations,omitempty"`
	// Whether a removed host's addresses are kept for its return.
	// +kubebuilder:default=true
	PreserveReservations *bool `json:"preserveReservations,omitempty"`
}

// Network is a TripleO network.
//
// +kubebuilder:validation:XValidation:rule=`!has(self.isControlPlane) || !self.isControlPlane || (self.name == 'Control' && self.nameLower == 'ctlplane')`,message="the control-plane network must have name Control and nameLower ctlplane"
type Network struct {
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`
	// +kubebuilder:validation:MaxLength=63
	NameLower string `json:"nameLower"`
	// +kubebuilder:default=1500
	MTU int `json:"mtu,omitempty"`
	// Whether the control plane gets a virtual IP here.
	// +kubebuilder:default=true
	VIP *bool `json:"vip,omitempty"`
	// Implied by the names Control and ctlplane.
	IsControlPlane bool `json:"isControlPlane,omitempty"`
	// +kubebuilder:validation:MaxItems=64
	Subnets []Subnet `json:"subnets"`
}

// Subnet is one range of a network, of one address family.
//
// +kubebuilder:validation:XValidation:rule=`(has(self.ipv4) && size(self.ipv4.cidr) > 0) != (has(self.ipv6) && size(self.ipv6.cidr) > 0)`,message="needs exactly one of ipv4 and ipv6"
type Subnet struct {
	// What the lists of networks in other objects call it.
	// +kubebuilder:validation:MaxLength=56
	Name string `json:"name"`
	// A key of attachConfigurations.
	AttachConfiguration string `json:"attachConfiguration"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=4094
	VLAN int `json:"vlan,omitempty"`
	// +kubebuilder:validation:XValidation:rule=`!self.cidr.contains(':')`,message="must be an IPv4 range",fieldPath=".cidr"
	IPv4 Addressing `json:"ipv4,omitzero"`
	// +kubebuilder:validation:XValidation:rule=`size(self.cidr) == 0 || self.cidr.contains(':')`,message="must be an IPv6 range",fieldPath=".cidr"
	IPv6 Addressing `json:"ipv6,omitzero"`
}

// Addressing is a range of addresses, and the ways out of it.
//
// +kubebuilder:validation:XValidation:rule=`size(self.cidr) == 0 || isCIDR(self.cidr)`,message="must be a range such as 192.0.2.0/24",fieldPath=".cidr"
// +kubebuilder:validation:XValidation:rule=`!isCIDR(self.cidr) || (isIP(self.allocationStart) && cidr(self.cidr).containsIP(self.allocationStart))`,message="must be an address within cidr",fieldPath=".allocationStart"
// +kubebuilder:validation:XValidation:rule=`!isCIDR(self.cidr) || (isIP(self.allocationEnd) && cidr(self.cidr).containsIP(self.allocationEnd))`,message="must be an address within cidr",fieldPath=".allocationEnd"
// +kubebuilder:validation:XValidation:rule=`!isCIDR(self.cidr) || !has(self.gateway) || size(self.gateway) == 0 || (isIP(self.gateway) && cidr(self.cidr).containsIP(self.gateway))`,message="must be an address within cidr",fieldPath=".gateway"
type Addressing struct {
	// +kubebuilder:validation:MaxLength=49
	CIDR string `json:"cidr"`
	// The first address to give out.
	// +kubebuilder:validation:MaxLength=45
	AllocationStart string `json:"allocationStart"`
	// The last address to give out.
	// +kubebuilder:validation:MaxLength=45
	AllocationEnd string `json:"allocationEnd"`
	// +kubebuilder:validation:MaxLength=45
	Gateway string  `json:"gateway,omitempty"`
	Routes  []Route `json:"routes,omitempty"`
}

// Route sends a range to a router.
type Route struct {
	Destination string `json:"destination"`
	Nexthop     string `json:"nexthop"`
}

// MACMappings lists physical networks.
type MACMappings struct {
	// +kubebuilder:validation:MinItems=1
	PhysNetworks []PhysNetwork `json:"physNetworks"`
	// Ignored: spec.preserveReservations decides.
	PreserveReservations *bool `json:"preserveReservations,omitempty"`
}

// PhysNetwork is a physical network of OVN.
type PhysNetwork struct {
	// +kubebuilder:default=datacentre
	Name string `json:"name"`
	// The first three bytes of its MAC addresses.
	// +kubebuilder:default="fa:16:3a"
	// +kubebuilder:validation:Pattern=`^([0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){2})?$`
	MACPrefix string `json:"macPrefix,omitempty"`
}

// StaticAddresses are one host's.
type StaticAddresses struct {
	// An address for each subnet. It may lie outside the allocation range.
	// +kubebuilder:validation:MaxProperties=32
	IPReservations map[string]StaticIP `json:"ipReservations,omitempty"`
	// A MAC address for each physical network.
	// +kubebuilder:validation:MaxProperties=32
	MACReservations map[string]StaticMAC `json:"macReservations,omitempty"`
}

// StaticIP is an address without a prefix length.
//
// +kubebuilder:validation:MaxLength=45
// +kubebuilder:validation:XValidation:rule="isIP(self)",message="must be an IP address"
type StaticIP string

// StaticMAC is six bytes, separated by colons.
//
// +kubebuilder:validation:MaxLength=17
// +kubebuilder:validation:Pattern=`^[0-9a-fA-F]{2}(:[0-9a-fA-F]{2}){5}$`
// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="a static MAC address cannot be changed"
type StaticMAC string

// NetConfigStatus is how far the networks have come, and who holds which address.
type NetConfigStatus struct {
	Progress `json:",inline"`
	// The live hosts.
	// +optional
	// +mapType=atomic
	Hosts              map[string]HostAddresses `json:"hosts,omitzero"`
	ProvisioningStatus NetConfigStanding        `json:"provisioningStatus,omitzero"`
}

// HostAddresses is all that one host holds.
type HostAddresses struct {
	// For each subnet, an address with its prefix length.
	IPAddresses map[string]string `json:"ipaddresses"`
	// For each physical network, a MAC address. The API spells it so.
	MACAddresses map[string]string `json:"ovnBridgeMacAdresses"`
}

// NetConfigStanding counts a NetConfig's children.
type NetConfigStanding struct {
	Standing            `json:",inline"`
	AttachDesiredCount  int `json:"attachDesiredCount,omitempty"`
	AttachReadyCount    int `json:"attachReadyCount,omitempty"`
	NetDesiredCount     int `json:"netDesiredCount,omitempty"`
	NetReadyCount       int `json:"netReadyCount,omitempty"`
	PhysNetDesiredCount int `json:"physNetDesiredCount,omitempty"`
	PhysNetReadyCount   int `json:"physNetReadyCount,omitempty"`
}

// Preserves reports whether removed hosts keep their addresses.
func (s *NetConfigSpec) Preserves() bool { return ptr.Deref(s.PreserveReservations, true) }

// PhysNetworks returns the physical networks, with their defaults.
func (s *NetConfigSpec) PhysNetworks() []PhysNetwork {
	networks := append([]PhysNetwork(nil), s.OVNBridgeMacMappings.PhysNetworks...)
	if len(networks) == 0 {
		networks = []PhysNetwork{{}}
	}
	for i, n := range networks {
		networks[i] = PhysNetwork{Name: cmp.Or(n.Name, "datacentre"), MACPrefix: cmp.Or(n.MACPrefix, "fa:16:3a")}
	}
	return networks
}

// ControlPlane reports whether this is the network over which hosts are deployed.
func (n *Network) ControlPlane() bool {
	return n.Name == ControlPlaneNetwork && n.NameLower == ControlPlaneNetworkLower
}

// Addressing returns the family that is in use.
func (s *Subnet) Addressing() Addressing {
	if s.IPv4.CIDR != "" {
		return s.IPv4
	}
	return s.IPv6
}

// NetSpec returns what a subnet's Net is to say, less the reservations.
func (s *NetConfigSpec) NetSpec(network Network, subnet Subnet) NetSpec {
	spec := NetSpec{
		Name: network.Name, NameLower: subnet.Name, Addressing: subnet.Addressing(), AttachConfiguration: subnet.AttachConfiguration,
		DomainName: strings.ToLower(network.Name) + "." + s.DomainName,
		MTU:        cmp.Or(network.MTU, DefaultMTU), VIP: ptr.To(ptr.Deref(network.VIP, true)), VLAN: subnet.VLAN,
	}
	if network.ControlPlane() {
		spec.DomainName, spec.VLAN = ControlPlaneNetworkLower+"."+s.DomainName, 0
	}
	return spec
}

// StaticIPs returns the addresses that are reserved on a subnet, by hostname.
func (s *NetConfigSpec) StaticIPs(subnet string) map[string]netip.Addr {
	static := map[string]netip.Addr{}
	for host, reserved := range s.Reservations {
		if addr, ok := ParseIP(string(reserved.IPReservations[subnet])); ok {
			static[host] = addr
		}
	}
	return static
}
