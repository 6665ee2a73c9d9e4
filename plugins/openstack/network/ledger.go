package network

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/openstack/alloc"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

// demand is all that a NetConfig's addresses depend on.
type demand struct {
	config *api.OpenStackNetConfig
	// nets has an object for each subnet, and macs is one, whether or not they exist yet.
	nets   map[string]*api.OpenStackNet
	macs   *api.OpenStackMACAddress
	ipSets []*api.OpenStackIPSet
	// otherNets are the namespace's other Nets: another NetConfig's, or dropped from this one.
	otherNets []*api.OpenStackNet
	holdings  []roster.Holding
}

// ledger is what a NetConfig's children are to say.
type ledger struct {
	nets map[string]api.NetSpec
	macs map[string]api.RoleMACs
	// vacated has each Net's api.AnnotationVacated.
	vacated map[string][]string
	// exhausted has a sentence for each subnet that has run out.
	exhausted []string
}

// plan fails, and then nothing may be written, if the spec would take an address from its holder.
func (d *demand) plan() (ledger, error) {
	l := ledger{nets: d.config.Spec.Subnets(), vacated: map[string][]string{}}
	var errs []error
	hosts, addresses := map[string]bool{}, 0
	for _, subnet := range slices.Sorted(maps.Keys(l.nets)) {
		spec := l.nets[subnet]
		request := d.ipRequest(spec)
		reservations, unserved, err := alloc.IPs(request)
		if err := cmp.Or(d.overlap(spec), err); err != nil {
			errs = append(errs, fmt.Errorf("subnet %s: %w", subnet, err))
		}
		if len(unserved) > 0 {
			l.exhausted = append(l.exhausted, fmt.Sprintf("subnet %s has no address left between %s and %s for %d hosts, such as %s",
				subnet, spec.AllocationStart, spec.AllocationEnd, len(unserved), unserved[0]))
		}
		spec.RoleReservations = alloc.WithoutMoves(reservations, d.nets[subnet].Status.Reservations)
		l.nets[subnet] = spec
		recorded := api.NetSpec{RoleReservations: request.Recorded}
		for addr, host := range alloc.Vacated(request.Vacated, recorded.Held(), spec.Held()) {
			l.vacated[subnet] = append(l.vacated[subnet], addr.String()+"="+host)
		}
		slices.Sort(l.vacated[subnet])
		for host, held := range spec.Held() {
			if !held.Deleted {
				hosts[host], addresses = true, addresses+1
			}
		}
	}
	if len(hosts) > api.MaxHosts || addresses > api.MaxAddresses {
		errs = append(errs, fmt.Errorf("%d hosts need %d addresses, but a NetConfig holds at most %d hosts and %d addresses", len(hosts), addresses, api.MaxHosts, api.MaxAddresses))
	}
	var err error
	l.macs, err = alloc.MACs(d.macRequest(), rand.Reader)
	return l, errors.Join(append(errs, err)...)
}

// overlap refuses a range in which another Net has given out addresses, since neither would know of the other's.
func (d *demand) overlap(spec api.NetSpec) error {
	ours, _ := netip.ParsePrefix(spec.CIDR)
	for _, net := range d.otherNets {
		if theirs, _ := netip.ParsePrefix(net.Spec.CIDR); !ours.Overlaps(theirs) {
			continue
		}
		held := net.Spec.Held()
		for _, host := range slices.Sorted(maps.Keys(held)) {
			if !held[host].Deleted {
				return fmt.Errorf("%s overlaps Net %s, in which %s is using %s; choose another range, or delete that Net once no machine uses it", spec.CIDR, net.Name, host, held[host].IP)
			}
		}
	}
	return nil
}

func (d *demand) ipRequest(spec api.NetSpec) alloc.IPRequest {
	subnet := spec.NameLower
	net := d.nets[subnet]
	request := alloc.IPRequest{
		Addressing: spec.Addressing, Preserve: d.config.Spec.Preserves(), Static: d.config.Spec.StaticIPs(subnet),
		InUse: map[string]bool{}, Listed: map[string]netip.Addr{}, Vacated: map[netip.Addr]string{},
		// This also undoes an edit by hand that the Net has refused.
		Recorded: alloc.WithoutMoves(net.Spec.RoleReservations, net.Status.Reservations),
	}
	for _, entry := range api.ListAnnotation(net, api.AnnotationVacated) {
		ip, host, _ := strings.Cut(entry, "=")
		if addr, ok := api.ParseIP(ip); ok {
			request.Vacated[addr] = host
		}
	}
	for _, set := range d.ipSets {
		if !slices.Contains(set.Spec.Networks, subnet) {
			continue
		}
		role := alloc.Role{
			Key: set.ReservationKey(), Predictable: ptr.Deref(set.Spec.AddToPredictableIPs, true),
			VIP: set.Spec.VIP, ServiceVIP: set.Spec.ServiceVIP, Hosts: map[string]netip.Addr{},
		}
		for _, host := range set.Hostnames() {
			told, _ := netip.ParsePrefix(set.Status.Hosts[host].IPAddresses[subnet])
			role.Hosts[host] = told.Addr()
		}
		request.Roles = append(request.Roles, role)
	}
	for _, holding := range d.holdings {
		for name, host := range holding.Hosts {
			if listed, err := netip.ParsePrefix(host.IPAddresses[subnet]); err == nil {
				request.Listed[name] = listed.Addr()
			}
			// A machine keeps its interface on a subnet that its set has left.
			request.InUse[name] = request.InUse[name] || request.Listed[name].IsValid() || holding.Machines()
		}
	}
	return request
}

func (d *demand) macRequest() alloc.MACRequest {
	request := alloc.MACRequest{
		PhysNetworks: d.config.Spec.PhysNetworks(), Static: d.config.Spec.Reservations, Preserve: d.config.Spec.Preserves(),
		Recorded: d.macs.Spec.RoleReservations, Published: d.config.Status.Hosts, Roles: map[string]map[string]bool{},
	}
	for _, holding := range d.holdings {
		var role string
		var metal bool
		switch set := holding.Owner.(type) {
		case *api.OpenStackVMSet:
			if set.Spec.IsTripleoRole {
				role = set.Spec.RoleName
			}
		case *api.OpenStackBaremetalSet:
			role, metal = set.Spec.RoleName, true
		}
		// The label outlasts an edit of the set's networks that is refused, and the record outlasts
		// the label, which kubectl replace takes off for a moment.
		label := holding.Owner.GetLabels()[api.LabelNetConfig]
		_, recorded := request.Recorded[role]
		if ours := label == d.config.Name || (label == "" && recorded); role == "" || !ours {
			continue
		}
		if request.Roles[role] == nil {
			request.Roles[role] = map[string]bool{}
		}
		for name, host := range holding.Hosts {
			request.Roles[role][name] = metal && host.AnnotatedForDeletion
		}
	}
	return request
}

// published lists the live hosts of what is on record.
func published(nets map[string]*api.OpenStackNet, macs *api.OpenStackMACAddress) map[string]api.HostAddresses {
	hosts := map[string]api.HostAddresses{}
	for subnet, net := range nets {
		for name, held := range net.Spec.Held() {
			if held.Deleted {
				continue
			}
			if _, ok := hosts[name]; !ok {
				hosts[name] = api.HostAddresses{IPAddresses: map[string]string{}, MACAddresses: map[string]string{}}
			}
			hosts[name].IPAddresses[subnet] = net.Spec.WithPrefix(held.IP)
		}
	}
	for _, role := range macs.Spec.RoleReservations {
		for name, held := range role.Reservations {
			if host, ok := hosts[name]; ok {
				maps.Copy(host.MACAddresses, held.Reservations)
			}
		}
	}
	return hosts
}
