package network

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

func syncNetConfig(ctx context.Context, p *director.Pass, config *api.OpenStackNetConfig) (director.Verdict, error) {
	d, err := readDemand(ctx, p, config)
	if err != nil {
		return director.Verdict{}, err
	}
	if api.Observed(config) && (slices.ContainsFunc(d.ipSets, due) || slices.ContainsFunc(slices.Collect(maps.Values(d.nets)), due)) {
		return director.Verdict{}, nil
	}
	attachments, err := readAttachments(ctx, p, config)
	if err != nil {
		return director.Verdict{}, err
	}
	l, err := d.plan()
	if err != nil {
		return director.Verdict{}, director.Refuse("ReservationConflict", "%v", err)
	}

	var children []api.Object
	for _, key := range slices.Sorted(maps.Keys(attachments)) {
		attachment, err := director.Put(ctx, p, attachments[key], func(a *api.OpenStackNetAttachment) {
			wanted := config.Spec.AttachConfigurations[key]
			a.Spec.AttachConfiguration = *wanted.DeepCopy()
			attachType := string(wanted.Type())
			director.Label(a, map[string]string{api.LabelAttachReference: key, api.LabelAttachType: attachType, attachType: key})
		})
		if err != nil {
			return director.Verdict{}, err
		}
		children = append(children, attachment)
	}
	nets, err := writeNets(ctx, p, d, l)
	if err != nil {
		return director.Verdict{}, err
	}
	macs, err := director.Put(ctx, p, d.macs, func(m *api.OpenStackMACAddress) {
		m.Spec = api.MACAddressSpec{PhysNetworks: config.Spec.PhysNetworks(), RoleReservations: l.macs}
	})
	if err != nil {
		return director.Verdict{}, err
	}

	config.Status.Hosts = published(nets, macs)
	for _, subnet := range slices.Sorted(maps.Keys(nets)) {
		children = append(children, nets[subnet])
	}
	verdict := sumUp(config, append(children, macs))
	if len(l.exhausted) > 0 {
		verdict = director.In(api.Error, reasonExhausted, "%s", strings.Join(l.exhausted, "; "))
	}
	return verdict, nil
}

const reasonExhausted = "IPReservationError"

func readDemand(ctx context.Context, p *director.Pass, config *api.OpenStackNetConfig) (d *demand, err error) {
	d = &demand{config: config, nets: map[string]*api.OpenStackNet{}, macs: &api.OpenStackMACAddress{ObjectMeta: p.Meta(config.Name)}}
	children, declared := []api.Object{d.macs}, map[string]bool{}
	for _, subnet := range slices.Sorted(maps.Keys(config.Spec.Subnets())) {
		d.nets[subnet] = &api.OpenStackNet{ObjectMeta: p.Meta(api.NetName(subnet))}
		children, declared[api.NetName(subnet)] = append(children, d.nets[subnet]), true
	}
	for _, child := range children {
		if err := p.Read(ctx, child); err != nil {
			return nil, err
		}
		if director.Exists(child) && !api.Owns(config, child) {
			return nil, director.NotOurs(child)
		}
	}
	nets, err := director.List(ctx, p.Client, &api.OpenStackNet{}, config.Namespace)
	if err != nil {
		return nil, err
	}
	d.otherNets = slices.DeleteFunc(nets, func(net *api.OpenStackNet) bool { return declared[net.Name] })
	if d.ipSets, err = director.List(ctx, p.Client, &api.OpenStackIPSet{}, config.Namespace); err != nil {
		return nil, err
	}
	d.holdings, err = roster.Owned(ctx, p)
	return d, err
}

// readAttachments returns an object for each attach configuration. It refuses one that would leave its bridge or its type behind.
func readAttachments(ctx context.Context, p *director.Pass, config *api.OpenStackNetConfig) (map[string]*api.OpenStackNetAttachment, error) {
	all, err := director.List(ctx, p.Client, &api.OpenStackNetAttachment{}, config.Namespace)
	if err != nil {
		return nil, err
	}
	attachments := map[string]*api.OpenStackNetAttachment{}
	for _, key := range slices.Sorted(maps.Keys(config.Spec.AttachConfigurations)) {
		wanted := config.Spec.AttachConfigurations[key]
		attachments[key] = &api.OpenStackNetAttachment{ObjectMeta: p.Meta(key + "-" + string(wanted.Type()))}
		for _, have := range all {
			if have.Labels[api.LabelAttachReference] == key && have.Spec.AttachConfiguration.BridgeName() != wanted.BridgeName() {
				return nil, director.Refuse("BridgeRenamed", "attach configuration %s cannot change its bridge or its type while NetAttachment %s exists; add a new attach configuration instead", key, have.Name)
			}
			if have.Name == attachments[key].Name {
				attachments[key] = have
			}
		}
	}
	return attachments, nil
}

// writeNets writes side by side, since a large record takes the API server a while.
func writeNets(ctx context.Context, p *director.Pass, d *demand, l ledger) (map[string]*api.OpenStackNet, error) {
	networks := map[string]api.Network{}
	for _, network := range d.config.Spec.Networks {
		networks[network.Name] = network
	}
	var mu sync.Mutex
	written := map[string]*api.OpenStackNet{}
	err := kube.All(slices.Sorted(maps.Keys(l.nets)), func(subnet string) error {
		net, err := director.Put(ctx, p, d.nets[subnet], func(net *api.OpenStackNet) {
			spec := l.nets[subnet]
			net.Spec = *spec.DeepCopy()
			director.AnnotateList(net, api.AnnotationVacated, l.vacated[subnet])
			director.Label(net, map[string]string{
				api.LabelNetName: spec.Name, api.LabelNetNameLower: networks[spec.Name].NameLower,
				api.LabelSubnet: subnet, api.LabelControlPlaneNet: strconv.FormatBool(spec.ControlPlane()),
			})
		})
		mu.Lock()
		defer mu.Unlock()
		written[subnet] = net
		return err
	})
	return written, director.Gather(kube.Flatten(err)...)
}

// sumUp counts the children, and passes on the first failure or else the first delay.
func sumUp(config *api.OpenStackNetConfig, children []api.Object) director.Verdict {
	var counts api.NetConfigStanding
	var failed, waiting api.Object
	for _, child := range children {
		// A child stays ready while it catches up with a new reservation, or every new host would show as a flicker here.
		state, ready := child.Progress().Current().Type, 0
		if _, attachment := child.(*api.OpenStackNetAttachment); attachment || !state.Ready() {
			state = director.StateOf(child)
		}
		switch {
		case state.Ready():
			ready = 1
		case state.Failed() && failed == nil:
			failed = child
		case waiting == nil:
			waiting = child
		}
		switch child := child.(type) {
		case *api.OpenStackNetAttachment:
			counts.AttachDesiredCount, counts.AttachReadyCount = counts.AttachDesiredCount+1, counts.AttachReadyCount+ready
		case *api.OpenStackNet:
			counts.NetDesiredCount, counts.NetReadyCount = counts.NetDesiredCount+1, counts.NetReadyCount+ready
		case *api.OpenStackMACAddress:
			counts.PhysNetDesiredCount, counts.PhysNetReadyCount = len(child.Spec.PhysNetworks), ready*len(child.Spec.PhysNetworks)
		}
	}
	config.Status.ProvisioningStatus = counts
	switch {
	case failed != nil:
		return director.Quote(api.Error, failed)
	case waiting != nil:
		return director.Quote(api.Configuring, waiting)
	}
	return director.In(api.Configured, "Configured", "all attachments and subnets are configured")
}

// finalizeNetConfig removes the Nets before the bridges that they are on.
func finalizeNetConfig(ctx context.Context, p *director.Pass, config *api.OpenStackNetConfig) (director.Verdict, error) {
	for _, kind := range []api.Object{&api.OpenStackNet{}, &api.OpenStackNetAttachment{}, &api.OpenStackMACAddress{}} {
		children, err := director.List(ctx, p.Client, kind, config.Namespace)
		if err != nil {
			return director.Verdict{}, err
		}
		children = slices.DeleteFunc(children, func(child api.Object) bool { return !director.Takes(config, child) })
		if len(children) > 0 {
			err := kube.All(children, func(child api.Object) error { return p.Delete(ctx, child) })
			return director.In(api.Waiting, "Deleting", "waiting for %s %s to be deleted", director.ShortKind(kind), children[0].GetName()), err
		}
	}
	return director.Verdict{}, nil
}
