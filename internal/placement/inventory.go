package placement

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// An inventory counts the devices that are offered through dynamic resource
// allocation as if they were extended resources. A class's devices go by its
// extendedResourceName, or else by the implicit name that Kubernetes gives it.
type inventory struct {
	// classes has the resource of each class that can be counted.
	classes map[string]corev1.ResourceName
	// backed has the class behind each extended resource.
	backed  map[corev1.ResourceName]string
	devices map[deviceID]device
	offered map[string]amounts
}

// amounts counts devices by resource.
type amounts map[corev1.ResourceName]int64

type deviceID struct{ driver, pool, name string }

type device struct {
	node     string
	resource corev1.ResourceName
}

// newInventory leaves out the classes that it cannot count: those with other
// selectors than equality, or with devices that are shared, partitioned, not
// tied to a node, or in another class that is not just the same.
func newInventory(classes []resourcev1.DeviceClass, resourceSlices []resourcev1.ResourceSlice) *inventory {
	inv := &inventory{
		classes: map[string]corev1.ResourceName{}, backed: map[corev1.ResourceName]string{},
		devices: map[deviceID]device{}, offered: map[string]amounts{},
	}
	// Of two classes of the same devices the first names them, and of two for one resource the newer serves it.
	classes = slices.SortedFunc(slices.Values(classes), func(a, b resourcev1.DeviceClass) int {
		return cmp.Or(cmp.Compare(ptr.Deref(b.Spec.ExtendedResourceName, ""), ptr.Deref(a.Spec.ExtendedResourceName, "")),
			b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	current := currentSlices(resourceSlices)
	sizes := map[corev1.ResourceName]int{}
	for i := range classes {
		class := &classes[i]
		name := corev1.ResourceName(resourcev1.ResourceDeviceClassPrefix + class.Name)
		inv.backed[name] = class.Name
		if explicit := corev1.ResourceName(ptr.Deref(class.Spec.ExtendedResourceName, "")); explicit != "" && inv.backed[explicit] == "" {
			name, inv.backed[explicit] = explicit, class.Name
		}
		if members, ok := membersOf(class, current); ok {
			inv.enter(class.Name, name, members, sizes)
		}
	}
	return inv
}

// enter adds a class with the node of each of its devices. Sizes counts the devices of each resource.
func (inv *inventory) enter(class string, name corev1.ResourceName, members map[deviceID]string, sizes map[corev1.ResourceName]int) {
	shared := map[corev1.ResourceName]int{}
	for id := range members {
		if known, found := inv.devices[id]; found {
			shared[known.resource]++
		}
	}
	for other, count := range shared {
		if count == len(members) && count == sizes[other] {
			inv.classes[class] = other
		}
	}
	if len(shared) > 0 {
		return
	}
	inv.classes[class], sizes[name] = name, len(members)
	for id, node := range members {
		inv.devices[id] = device{node, name}
		add(inv.offered, node, name)
	}
}

func add[K comparable](totals map[K]amounts, key K, name corev1.ResourceName) {
	if totals[key] == nil {
		totals[key] = amounts{}
	}
	totals[key][name]++
}

// currentSlices drops those that a newer generation of their pool has replaced.
func currentSlices(all []resourcev1.ResourceSlice) []resourcev1.ResourceSlice {
	newest := map[deviceID]int64{}
	poolOf := func(s *resourcev1.ResourceSlice) deviceID {
		return deviceID{driver: s.Spec.Driver, pool: s.Spec.Pool.Name}
	}
	for i := range all {
		newest[poolOf(&all[i])] = max(newest[poolOf(&all[i])], all[i].Spec.Pool.Generation)
	}
	return slices.DeleteFunc(slices.Clone(all), func(s resourcev1.ResourceSlice) bool { return s.Spec.Pool.Generation < newest[poolOf(&s)] })
}

func membersOf(class *resourcev1.DeviceClass, current []resourcev1.ResourceSlice) (nodes map[deviceID]string, ok bool) {
	filters, understood := filtersOf(class)
	if !understood {
		return nil, false
	}
	nodes = map[deviceID]string{}
	for i := range current {
		spec := &current[i].Spec
		for j := range spec.Devices {
			switch d := &spec.Devices[j]; {
			case slices.ContainsFunc(filters, func(matches deviceFilter) bool { return !matches(spec.Driver, d) }):
			case !countable(&current[i], d):
				return nil, false
			case !slices.ContainsFunc(d.Taints, offLimits):
				nodes[deviceID{spec.Driver, spec.Pool.Name, d.Name}] = *spec.NodeName
			}
		}
	}
	return nodes, true
}

// held lists the counted devices that are allocated to a claim.
func (inv *inventory) held(claim *resourcev1.ResourceClaim) []device {
	if claim.Status.Allocation == nil {
		return nil
	}
	var devices []device
	for _, result := range claim.Status.Allocation.Devices.Results {
		if d, counted := inv.devices[deviceID{result.Driver, result.Pool, result.Device}]; counted && !ptr.Deref(result.AdminAccess, false) {
			devices = append(devices, d)
		}
	}
	return devices
}
