package dra

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
)

type poolID struct{ driver, name string }

func poolOf(slice *resourcev1.ResourceSlice) poolID {
	return poolID{slice.Spec.Driver, slice.Spec.Pool.Name}
}

func comparePools(a, b *pool) int {
	return cmp.Or(cmp.Compare(a.driver, b.driver), cmp.Compare(a.name, b.name))
}

// A pool is the newest generation of a driver's slices of one name. It is replaced when they change.
type pool struct {
	poolID
	// slices are in the order in which the allocator tries them, and bear the taints of the rules. So do devices.
	slices  []*resourcev1.ResourceSlice
	devices []*resourcev1.Device
	// access has an entry for each device. Node is empty unless that is the same single node for all.
	access []access
	node   string

	// outline is a hash of all but the devices' attributes and the names of the node, the pool and
	// its slices. Attributes has one for each name of an attribute, without its domain.
	outline    uint64
	attributes map[string]uint64

	// members has the classes that select any device, and offered counts their untainted ones.
	members map[*class]selection
	offered map[*class]int64
	traits  []classTrait
}

type classTrait struct {
	class *class
	trait
}

// readPool returns nil if the pool has no slices.
func (inv *Inventory) readPool(id poolID) *pool {
	p := &pool{poolID: id, attributes: map[string]uint64{}, members: map[*class]selection{}, offered: map[*class]int64{}}
	for _, name := range sets.List(inv.published[id]) {
		p.slices = append(p.slices, inv.tainted(inv.slices[name]))
	}
	if len(p.slices) == 0 {
		return nil
	}
	generation := func(s *resourcev1.ResourceSlice) int64 { return s.Spec.Pool.Generation }
	newest := generation(slices.MaxFunc(p.slices, func(a, b *resourcev1.ResourceSlice) int { return cmp.Compare(generation(a), generation(b)) }))
	p.slices = slices.DeleteFunc(p.slices, func(s *resourcev1.ResourceSlice) bool { return generation(s) < newest })

	for _, slice := range p.slices {
		spec := &slice.Spec
		p.digest(*spec)
		a := newAccess(spec.NodeName, spec.AllNodes, spec.NodeSelector)
		for i := range spec.Devices {
			device := &spec.Devices[i]
			if ptr.Deref(spec.PerDeviceNodeSelection, false) {
				a = newAccess(device.NodeName, device.AllNodes, device.NodeSelector)
			}
			p.devices, p.access = append(p.devices, device), append(p.access, a)
		}
	}
	if len(p.access) == 0 {
		p.node = ptr.Deref(p.slices[0].Spec.NodeName, "")
	} else if !slices.ContainsFunc(p.access, func(a access) bool { return a != p.access[0] }) {
		p.node = p.access[0].node
	}
	for _, c := range inv.classes {
		p.classify(c, inv.selection(c.selector, p))
	}
	return p
}

func (p *pool) digest(spec resourcev1.ResourceSliceSpec) {
	spec.NodeName, spec.Pool.Name, spec.Pool.Generation, spec.Devices = nil, "", 0, slices.Clone(spec.Devices)
	for i := range spec.Devices {
		device := &spec.Devices[i]
		for name, attribute := range device.Attributes {
			value, _ := attribute.Marshal() // Protobuf cannot fail on these types, and sorts maps.
			p.attributes[withoutDomain(string(name))] += hash([3]string{device.Name, string(name), string(value)})
		}
		device.Attributes = nil
	}
	rest, _ := spec.Marshal()
	p.outline = hash([2]uint64{p.outline, hash(string(rest))})
}

func withoutDomain(attribute string) string { return attribute[strings.IndexByte(attribute, '/')+1:] }

// likeness is equal for pools that differ only in attributes that are not read, such as serial numbers.
func (p *pool) likeness(r reads) uint64 {
	sum := p.outline
	if r.all {
		for _, values := range p.attributes {
			sum += values
		}
	}
	for _, name := range r.names {
		sum += p.attributes[name]
	}
	return hash(sum)
}

func (p *pool) classify(c *class, selected selection) {
	for i, device := range p.devices {
		t := classTrait{c, trait{failure: selected[i].failure}}
		if selected[i].matches {
			t.trait = trait{
				nodeScope: p.access[i].nodeScope, networked: p.node == "",
				shareable: ptr.Deref(device.AllowMultipleAllocations, false), provisions: len(device.BindingConditions) > 0,
			}
			if ptr.Deref(device.BindsToNode, false) {
				t.nodeScope = nodeScope{}
			}
			if p.members[c] = selected; !tainted(device) {
				p.offered[c]++
			}
		}
		if selected[i] != (verdict{}) && !slices.Contains(p.traits, t) {
			p.traits = append(p.traits, t)
		}
	}
}

// account enters the pool's traits in its classes, or takes them out.
func (p *pool) account(sign int) {
	for _, t := range p.traits {
		if t.class.traits[t.trait] += sign; t.class.traits[t.trait] == 0 {
			delete(t.class.traits, t.trait)
		}
	}
}

// classesOf returns the classes whose offer includes a device.
func (p *pool) classesOf(device int) (classes []*class) {
	for c, selected := range p.members {
		if selected[device].matches && !tainted(p.devices[device]) {
			classes = append(classes, c)
		}
	}
	return classes
}

func tainted(device *resourcev1.Device) bool {
	return slices.ContainsFunc(device.Taints, func(taint resourcev1.DeviceTaint) bool {
		return taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
	})
}

// tainted returns the slice with the taints that the rules put on its devices.
func (inv *Inventory) tainted(original *resourcev1.ResourceSlice) *resourcev1.ResourceSlice {
	slice := original
	for _, name := range slices.Sorted(maps.Keys(inv.rules)) {
		rule := inv.rules[name]
		if !concerns(rule, poolOf(slice)) {
			continue
		}
		if slice == original {
			slice = new(*original)
			slice.Spec.Devices = slices.Clone(slice.Spec.Devices)
		}
		for i := range slice.Spec.Devices {
			if device := &slice.Spec.Devices[i]; ptr.Deref(rule.Spec.DeviceSelector.Device, device.Name) == device.Name {
				device.Taints = append(slices.Clip(device.Taints), rule.Spec.Taint)
			}
		}
	}
	return slice
}

func concerns(rule *resourcev1.DeviceTaintRule, id poolID) bool {
	s := rule.Spec.DeviceSelector
	return s != nil && ptr.Deref(s.Driver, id.driver) == id.driver && ptr.Deref(s.Pool, id.name) == id.name
}
