package dra

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

type class struct {
	name string
	// resource counts its devices: the extended resource that it backs, or else the implicit one.
	resource corev1.ResourceName
	selector *selector
	// traits counts the pools in which it has each.
	traits map[trait]int
	summary
}

// A trait is something that is true of one of a class's devices.
type trait struct {
	// failure is what the class's selectors fail with. The other fields are then empty.
	failure string
	nodeScope
	networked, shareable, provisions bool
}

// nodeScope says which nodes can use a device together: all, those with one value of a label, or else only one.
type nodeScope struct {
	everywhere  bool
	topologyKey string
}

// A summary is what follows for a class's claims from the traits of all its devices.
type summary struct {
	// problem is set if the selectors fail on some device, and select none.
	problem string
	// uncounted says that the number of its devices on a node does not limit the claims there.
	uncounted bool
	nodeScope
	networked, provisions bool
}

// summarise reports whether the summary has changed.
func (c *class) summarise() bool {
	var s summary
	var failures []string
	var scopes []nodeScope
	for t := range c.traits {
		if t.failure != "" {
			failures = append(failures, t.failure)
			continue
		}
		scopes = append(scopes, t.nodeScope)
		s.uncounted, s.networked, s.provisions = s.uncounted || t.networked || t.shareable, s.networked || t.networked, s.provisions || t.provisions
	}
	if scopes = slices.Compact(scopes); len(scopes) == 1 {
		s.nodeScope = scopes[0]
	} else if len(scopes) == 0 && len(failures) > 0 {
		s.problem = slices.Min(failures)
	}
	changed := s != c.summary
	c.summary = s
	return changed
}

// readClasses gives an extended resource to the newest class that names it, as kube-scheduler does.
func (inv *Inventory) readClasses() {
	inv.classes, inv.backing = map[string]*class{}, map[corev1.ResourceName]*class{}
	newestFirst := func(a, b *resourcev1.DeviceClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}
	for _, object := range slices.SortedFunc(maps.Values(inv.classObjects), newestFirst) {
		c := &class{
			name: object.Name, resource: corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + object.Name),
			selector: newSelector(object.Spec.Selectors), traits: map[trait]int{},
		}
		inv.classes[c.name], inv.backing[c.resource] = c, c
		if explicit := corev1.ResourceName(ptr.Deref(object.Spec.ExtendedResourceName, "")); explicit != "" && inv.backing[explicit] == nil {
			c.resource, inv.backing[explicit] = explicit, c
		}
	}
}

// classLister is how the allocator reads classes.
type classLister map[string]*resourcev1.DeviceClass

func (l classLister) List() ([]*resourcev1.DeviceClass, error) {
	return slices.Collect(maps.Values(l)), nil
}

func (l classLister) Get(name string) (*resourcev1.DeviceClass, error) {
	if l[name] == nil {
		return nil, fmt.Errorf("there is no DeviceClass %s", name)
	}
	return l[name], nil
}
