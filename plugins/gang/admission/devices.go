package admission

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/placement"
)

// devices is the state of dynamic resource allocation.
type devices struct {
	classes   map[key]*resourcev1.DeviceClass
	slices    map[key]*resourcev1.ResourceSlice
	claims    map[key]*resourcev1.ResourceClaim
	templates map[key]*resourcev1.ResourceClaimTemplate
	// ledger is nil without classes, as in most clusters.
	ledger  *placement.Ledger
	changed bool
}

func newDevices() devices {
	return devices{
		classes: map[key]*resourcev1.DeviceClass{}, slices: map[key]*resourcev1.ResourceSlice{},
		claims: map[key]*resourcev1.ResourceClaim{}, templates: map[key]*resourcev1.ResourceClaimTemplate{},
	}
}

func (d *devices) observe(obj client.Object, deleted bool) {
	switch obj := obj.(type) {
	case *resourcev1.DeviceClass:
		store(d.classes, obj, deleted)
	case *resourcev1.ResourceSlice:
		store(d.slices, obj, deleted)
	case *resourcev1.ResourceClaim:
		store(d.claims, obj, deleted)
	case *resourcev1.ResourceClaimTemplate:
		store(d.templates, obj, deleted)
	default:
		return
	}
	d.changed = true
}

// count returns the pod with its devices among its requests.
func (d *devices) count(p *placement.Pod) *placement.Pod {
	if d.ledger == nil {
		return p
	}
	return d.ledger.Pod(p)
}

// offer returns the node with its devices among its allocatable resources.
func (d *devices) offer(node *corev1.Node) *corev1.Node {
	if d.ledger == nil {
		return node
	}
	return d.ledger.Node(node)
}

// refreshDevices counts them all again, since one claim or slice can change what any class stands for.
func (m *Model) refreshDevices() {
	d := &m.devices
	changed := d.changed && (d.ledger != nil || len(d.classes) > 0)
	if d.changed = false; !changed {
		return
	}
	d.ledger = nil
	if len(d.classes) > 0 {
		uncounted := make([]*placement.Pod, 0, len(m.pods))
		for _, p := range m.pods {
			uncounted = append(uncounted, p.uncounted)
		}
		all := placement.Devices{Classes: values(d.classes), Slices: values(d.slices), Claims: values(d.claims), Templates: values(d.templates)}
		d.ledger = placement.NewLedger(all, slices.Collect(maps.Values(m.capacity.nodes)), uncounted)
	}
	clear(m.capacity.views)
	for name, p := range m.pods {
		if counted := d.count(p.uncounted); counted != p.Pod {
			p.Pod = counted
			m.recharge(p)
			if p.Object.Spec.NodeName == "" {
				m.dirty.Insert(m.namedBy[name]...)
			}
		}
	}
	m.dirtyTemplates(func(*corev1.PodSpec) bool { return true })
}

func values[T any](objects map[key]*T) []T {
	items := make([]T, 0, len(objects))
	for _, obj := range objects {
		items = append(items, *obj)
	}
	return items
}
