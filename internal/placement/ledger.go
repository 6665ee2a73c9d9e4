package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

const unjudgedClaim = "a resource claim"

// Devices is the state of dynamic resource allocation.
type Devices struct {
	Classes   []resourcev1.DeviceClass
	Slices    []resourcev1.ResourceSlice
	Claims    []resourcev1.ResourceClaim
	Templates []resourcev1.ResourceClaimTemplate
}

// Usage returns, by node, how many devices are offered and how many of those are allocated.
func (d Devices) Usage() (offered, allocated map[string]map[corev1.ResourceName]int64) {
	inv := newInventory(d.Classes, d.Slices)
	offered, allocated = map[string]map[corev1.ResourceName]int64{}, map[string]map[corev1.ResourceName]int64{}
	for node, counts := range inv.offered {
		offered[node], allocated[node] = counts, amounts{}
	}
	for i := range d.Claims {
		for _, held := range inv.held(&d.Claims[i]) {
			allocated[held.node][held.resource]++
		}
	}
	return offered, allocated
}

// Ledger turns devices into allocatable resources and requests, so that the
// search needs to know nothing of claims. A device counts against the pod that
// owns its claim; that of any other claim is taken out of its node's allocatable.
type Ledger struct {
	*inventory
	claims    map[types.NamespacedName]*resourcev1.ResourceClaim
	templates map[types.NamespacedName]*resourcev1.ResourceClaimSpec
	// users counts the pods that name each claim.
	users map[types.NamespacedName]int
	// owned has the devices of each pod's own claims, and unowned the other allocated devices of each node.
	owned   map[types.UID]amounts
	unowned map[string]amounts
	// plugged are the resources that a device plugin offers on some node.
	plugged map[corev1.ResourceName]bool
}

// NewLedger returns a ledger that is right until the devices or the nodes change, or a
// pod that has claims comes, ends or goes. Pods without claims may be left out of the list.
func NewLedger(d Devices, nodes []*corev1.Node, pods []*Pod) *Ledger {
	l := &Ledger{
		inventory: newInventory(d.Classes, d.Slices),
		claims:    map[types.NamespacedName]*resourcev1.ResourceClaim{}, templates: map[types.NamespacedName]*resourcev1.ResourceClaimSpec{},
		users: map[types.NamespacedName]int{}, owned: map[types.UID]amounts{}, unowned: map[string]amounts{}, plugged: map[corev1.ResourceName]bool{},
	}
	for _, n := range nodes {
		for name, q := range n.Status.Allocatable {
			l.plugged[name] = l.plugged[name] || q.Sign() > 0
		}
	}
	running := map[types.UID]bool{}
	for _, pod := range pods {
		object := pod.Object
		if object.Status.Phase == corev1.PodSucceeded || object.Status.Phase == corev1.PodFailed {
			continue
		}
		running[object.UID] = true
		for _, ref := range object.Spec.ResourceClaims {
			l.users[types.NamespacedName{Namespace: object.Namespace, Name: ptr.Deref(ref.ResourceClaimName, "")}]++
		}
	}
	for i := range d.Templates {
		t := &d.Templates[i]
		l.templates[types.NamespacedName{Namespace: t.Namespace, Name: t.Name}] = &t.Spec.Spec
	}
	for i := range d.Claims {
		claim := &d.Claims[i]
		l.claims[types.NamespacedName{Namespace: claim.Namespace, Name: claim.Name}] = claim
		owner := metav1.GetControllerOfNoCopy(claim)
		for _, held := range l.held(claim) {
			switch {
			case owner == nil || owner.Kind != "Pod":
				add(l.unowned, held.node, held.resource)
			case running[owner.UID]:
				// Otherwise Kubernetes is about to free the device.
				add(l.owned, owner.UID, held.resource)
			}
		}
	}
	return l
}

// Node returns a copy with the node's devices as allocatable resources, or the node itself if it has none to add.
func (l *Ledger) Node(n *corev1.Node) *corev1.Node {
	added := corev1.ResourceList{}
	for name, count := range l.offered[n.Name] {
		// Where a device plugin offers the same resource, the scheduler goes by that.
		if q := n.Status.Allocatable[name]; q.Sign() <= 0 {
			added[name] = toQuantity(name, count-l.unowned[n.Name][name])
		}
	}
	if len(added) == 0 {
		return n
	}
	counted := *n
	counted.Status.Allocatable = corev1.ResourceList{}
	maps.Copy(counted.Status.Allocatable, n.Status.Allocatable)
	maps.Copy(counted.Status.Allocatable, added)
	return &counted
}

// Pod takes a digest from [NewPod], and returns a copy with its devices as requests, or the digest itself if it has none.
func (l *Ledger) Pod(original *Pod) *Pod {
	object := original.Object
	var extended requests
	for _, r := range original.requests {
		if class := l.backed[r.name]; class != "" && !l.plugged[r.name] && l.classes[class] != r.name {
			extended = append(extended, r)
		}
	}
	if len(extended)+len(object.Spec.ResourceClaims)+len(l.owned[object.UID]) == 0 {
		return original
	}

	p := *original
	p.requests = slices.DeleteFunc(slices.Clone(p.requests), func(r request) bool { return slices.Contains(extended, r) })
	p.unjudged = slices.DeleteFunc(slices.Clone(p.unjudged), func(rule string) bool { return rule == unjudgedClaim })
	for _, r := range extended {
		if alias, counted := l.classes[l.backed[r.name]]; counted {
			p.requests.set(alias, p.requests.of(alias)+r.amount)
		} else {
			p.unjudged = append(p.unjudged, "the device class "+l.backed[r.name])
		}
	}
	for _, ref := range object.Spec.ResourceClaims {
		if !l.addClaim(&p, ref) {
			p.unjudged = append(p.unjudged, unjudgedClaim)
		}
	}
	for name, count := range l.owned[object.UID] {
		p.requests.set(name, max(p.requests.of(name), count))
	}
	return p.finish()
}

// addClaim adds what one claim asks for, and reports whether that is all of it.
func (l *Ledger) addClaim(p *Pod, ref corev1.PodResourceClaim) bool {
	if ref.ResourceClaimName == nil {
		spec := l.templates[types.NamespacedName{Namespace: p.Object.Namespace, Name: ptr.Deref(ref.ResourceClaimTemplateName, "")}]
		return spec != nil && l.addRequests(p, spec)
	}
	key := types.NamespacedName{Namespace: p.Object.Namespace, Name: *ref.ResourceClaimName}
	switch claim := l.claims[key]; {
	case claim == nil:
		return false
	case claim.Status.Allocation == nil:
		// Several pods would have to agree on a node.
		return l.users[key] == 1 && l.addRequests(p, &claim.Spec)
	case claim.Status.Allocation.NodeSelector != nil:
		p.addDemand(Demand{Reason: DeviceClaim, Selectors: []*corev1.NodeSelector{claim.Status.Allocation.NodeSelector}})
	}
	return true
}

func (l *Ledger) addRequests(p *Pod, spec *resourcev1.ResourceClaimSpec) bool {
	judged := len(spec.Devices.Constraints) == 0
	for _, request := range spec.Devices.Requests {
		if !plain(request.Exactly) {
			judged = false
		} else if name, counted := l.classes[request.Exactly.DeviceClassName]; counted && !l.plugged[name] {
			p.requests.set(name, p.requests.of(name)+min(max(request.Exactly.Count, 1), maxAmount))
		} else {
			// A device plugin's share of the resource would pass for devices that a claim can have.
			judged = false
		}
	}
	return judged
}
