//go:build unix

package differential

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
)

// deviceRules are those of dynamic resource allocation.
func deviceRules() []rule {
	return []rule{
		{name: "device selectors", apply: (*scenario).deviceSelectors},
		{name: "all devices", apply: (*scenario).allDevices},
		{name: "matchAttribute", apply: (*scenario).matchAttribute},
		{name: "firstAvailable", apply: (*scenario).firstAvailable},
		{name: "shared devices", apply: (*scenario).sharedDevices},
		{name: "channels", apply: (*scenario).channels},
		{name: "devices of a rack", apply: (*scenario).rackDevices},
		{name: "partitions", apply: (*scenario).partitions, recent: true},
		{name: "device taints", apply: (*scenario).deviceTaints, recent: true},
		{name: "consumable capacity", apply: (*scenario).consumableCapacity, recent: true},
		{name: "extended resources", apply: (*scenario).extendedResources, recent: true},
	}
}

const (
	gpuDriver     = "gpu.nvidia.com"
	channelDriver = "compute-domain.nvidia.com"
	nicDriver     = "nic.example.com"
	fabricDriver  = "fabric.example.com"
)

type (
	attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute
	capacities = map[resourcev1.QualifiedName]resourcev1.DeviceCapacity
)

func text(value string) resourcev1.DeviceAttribute {
	return resourcev1.DeviceAttribute{StringValue: &value}
}

func number(value int) resourcev1.DeviceAttribute {
	return resourcev1.DeviceAttribute{IntValue: ptr.To(int64(value))}
}

func cel(format string, args ...any) []resourcev1.DeviceSelector {
	return []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf(format, args...)}}}
}

// deviceClass selects a driver's devices of one type, as NVIDIA's classes do. It reports whether the class is new.
func (s *scenario) deviceClass(driver, kind string) (*resourcev1.DeviceClass, bool) {
	class := &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: s.own(kind)}}
	class.Spec.Selectors = cel("device.driver == '%s' && device.attributes['%[1]s'].type == '%s'", driver, kind)
	return class, s.add(class)
}

// publish makes a pool of one slice.
func (s *scenario) publish(driver, pool string, node *corev1.Node, devices ...resourcev1.Device) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node.Name + "-" + pool}}
	slice.Spec = resourcev1.ResourceSliceSpec{
		Driver: driver, NodeName: &node.Name, Devices: devices, Pool: resourcev1.ResourcePool{Name: slice.Name, Generation: 1, ResourceSliceCount: 1},
	}
	s.add(slice)
	return slice
}

// gpus gives the nodes GPUs of two models, the first time, and returns their class.
func (s *scenario) gpus() string {
	class, isNew := s.deviceClass(gpuDriver, "gpu")
	if !isNew {
		return class.Name
	}
	for _, node := range s.nodes {
		var devices []resourcev1.Device
		memory, mixed := pick(s, 40, 80, 80), s.oneIn(3)
		for i := range pick(s, 0, 2, 3, 4, 4, 6) {
			if mixed {
				memory = pick(s, 40, 80)
			}
			devices = append(devices, resourcev1.Device{
				Name:       fmt.Sprint("gpu-", i),
				Attributes: attributes{"type": text("gpu"), "productName": text(map[int]string{40: "A100", 80: "H100"}[memory]), "numa": number(s.IntN(2))},
				Capacity:   capacities{"memory": {Value: gibibytes(memory)}},
			})
		}
		s.publish(gpuDriver, "gpus", node, devices...)
	}
	return class.Name
}

func (s *scenario) gpuSelectors() []resourcev1.DeviceSelector {
	return pick(s, nil,
		cel("device.attributes['%s'].productName == '%s'", gpuDriver, pick(s, "A100", "H100", "H100")),
		cel("device.attributes['%s'].productName.lowerAscii().matches('^h1.*$')", gpuDriver),
		cel("device.capacity['%s'].memory.compareTo(quantity('60Gi')) >= 0", gpuDriver),
	)
}

func exactly(name, class string, count int) resourcev1.DeviceRequest {
	return resourcev1.DeviceRequest{Name: name, Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: class, Count: int64(count)}}
}

func asking(requests ...resourcev1.DeviceRequest) resourcev1.DeviceClaim {
	return resourcev1.DeviceClaim{Requests: requests}
}

// claimEach gives every pod of the role a claim of its own.
func (s *scenario) claimEach(r *role, devices resourcev1.DeviceClaim) {
	name := fmt.Sprint(r.name, "-devices-", len(r.pod.Spec.ResourceClaims))
	s.add(&resourcev1.ResourceClaimTemplate{
		ObjectMeta: metav1.ObjectMeta{Namespace: r.pod.Namespace, Name: name},
		Spec:       resourcev1.ResourceClaimTemplateSpec{Spec: resourcev1.ResourceClaimSpec{Devices: devices}},
	})
	r.pod.Spec.ResourceClaims = append(r.pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: name, ResourceClaimTemplateName: &name})
}

// claimShared has the role's pods share a claim with all in their namespace that name it.
func (s *scenario) claimShared(r *role, name string, devices resourcev1.DeviceClaim) {
	s.add(&resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: r.pod.Namespace, Name: name}, Spec: resourcev1.ResourceClaimSpec{Devices: devices}})
	r.pod.Spec.ResourceClaims = append(r.pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: name, ResourceClaimName: &name})
}

func (s *scenario) deviceSelectors() {
	for _, r := range s.subjects() {
		request := exactly("gpu", s.gpus(), s.between(1, 2))
		request.Exactly.Selectors = s.gpuSelectors()
		s.claimEach(r, asking(request))
	}
}

func (s *scenario) allDevices() {
	for _, r := range s.subjects() {
		request := exactly("gpu", s.gpus(), 1)
		if !s.oneIn(4) {
			request.Exactly.AllocationMode, request.Exactly.Count, request.Exactly.Selectors = resourcev1.DeviceAllocationModeAll, 0, s.gpuSelectors()
		}
		s.claimEach(r, asking(request))
	}
}

func (s *scenario) matchAttribute() {
	for _, r := range s.subjects() {
		claim := pick(s, asking(exactly("pair", s.gpus(), 2)), asking(exactly("one", s.gpus(), 1), exactly("another", s.gpus(), 1)))
		claim.Constraints = []resourcev1.DeviceConstraint{{MatchAttribute: ptr.To[resourcev1.FullyQualifiedName](gpuDriver + "/numa")}}
		s.claimEach(r, claim)
	}
}

func (s *scenario) firstAvailable() {
	for _, r := range s.subjects() {
		s.claimEach(r, asking(resourcev1.DeviceRequest{Name: "gpu", FirstAvailable: []resourcev1.DeviceSubRequest{
			{Name: "best", DeviceClassName: s.gpus(), Count: int64(s.between(1, 3)), Selectors: s.gpuSelectors()},
			{Name: "other", DeviceClassName: s.gpus(), Count: int64(s.between(1, 2))},
		}}))
	}
}

func (s *scenario) sharedDevices() {
	for _, r := range s.subjects() {
		s.claimShared(r, pick(s, "gpus", r.name+"-gpus"), asking(exactly("gpu", s.gpus(), s.between(1, 2))))
	}
}

// channels are those of a ComputeDomain: a node has one to give, and a job keeps to one NVLink clique by affinity.
func (s *scenario) channels() {
	class, _ := s.deviceClass(channelDriver, "channel")
	class.Spec.Selectors[0].CEL.Expression += fmt.Sprintf(" && device.attributes['%s'].id == 0", channelDriver)
	for _, node := range s.nodes {
		if !s.oneIn(8) {
			s.publish(channelDriver, "channels", node,
				resourcev1.Device{Name: "daemon-0", Attributes: attributes{"type": text("daemon"), "id": number(0)}},
				resourcev1.Device{Name: "channel-0", Attributes: attributes{"type": text("channel"), "id": number(0)}})
		}
	}
	for _, r := range s.subjects() {
		claim := asking(exactly("channel", class.Name, 1))
		claim.Config = []resourcev1.DeviceClaimConfiguration{{Requests: []string{"channel"}, DeviceConfiguration: resourcev1.DeviceConfiguration{
			Opaque: &resourcev1.OpaqueDeviceConfiguration{Driver: channelDriver, Parameters: runtime.RawExtension{Raw: []byte(`{"kind":"ComputeDomainChannelConfig"}`)}},
		}}}
		s.claimEach(r, claim)
		if s.oneIn(3) {
			affinityOf(r).PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
				TopologyKey: s.rackKey(), LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{labelApp: r.pod.Labels[labelApp]}},
			}}}
		}
	}
}

// rackDevices can be reached from every node of a rack.
func (s *scenario) rackDevices() {
	class, _ := s.deviceClass(fabricDriver, "link")
	served := map[string]bool{"": true}
	for _, node := range s.nodes {
		if rack := node.Labels[s.rackKey()]; !served[rack] {
			served[rack] = true
			slice := s.publish(fabricDriver, "links", node)
			slice.Spec.NodeName, slice.Spec.NodeSelector = nil, nodesWith(s.rackKey(), rack)
			for i := range s.between(1, 3) {
				slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint("link-", i), Attributes: attributes{"type": text("link")}})
			}
		}
	}
	for _, r := range s.subjects() {
		if claim := asking(exactly("link", class.Name, 1)); s.oneIn(2) {
			s.claimShared(r, "link", claim)
		} else {
			s.claimEach(r, claim)
		}
	}
}

// partitions offer a GPU whole, in halves and in quarters, as MIG does.
func (s *scenario) partitions() {
	const quarters = 4
	class, _ := s.deviceClass(gpuDriver, "mig")
	span := func(first, size int) map[string]resourcev1.Counter {
		counters := map[string]resourcev1.Counter{}
		for i := range size {
			counters[fmt.Sprint("quarter-", first+i)] = resourcev1.Counter{Value: quantity(1)}
		}
		return counters
	}
	for _, node := range s.nodes {
		slice := s.publish(gpuDriver, "mig", node)
		slice.Spec.Pool.ResourceSliceCount = 2
		counters := slice.DeepCopy()
		counters.Name += "-counters"
		counters.Spec.SharedCounters = []resourcev1.CounterSet{{Name: "gpu", Counters: span(0, quarters)}}
		s.add(counters)
		for size := 1; size <= quarters; size *= 2 {
			for first := 0; first < quarters; first += size {
				slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
					Name: fmt.Sprintf("mig-%d-%d", size, first), Attributes: attributes{"type": text("mig"), "size": number(size)},
					ConsumesCounters: []resourcev1.DeviceCounterConsumption{{CounterSet: "gpu", Counters: span(first, size)}},
				})
			}
		}
	}
	for _, r := range s.subjects() {
		request := exactly("mig", class.Name, 1)
		request.Exactly.Selectors = cel("device.attributes['%s'].size == %d", gpuDriver, pick(s, 1, 2, 2, 4, 4))
		s.claimEach(r, asking(request))
	}
}

// deviceTaints come from the driver, or from an administrator's rule.
func (s *scenario) deviceTaints() {
	class, taint := s.gpus(), resourcev1.DeviceTaint{Key: "unhealthy", Effect: resourcev1.DeviceTaintEffectNoSchedule}
	for _, obj := range s.objects {
		slice, ok := obj.(*resourcev1.ResourceSlice)
		switch {
		case !ok || slice.Spec.Driver != gpuDriver:
		case s.oneIn(4):
			s.add(&resourcev1.DeviceTaintRule{
				ObjectMeta: metav1.ObjectMeta{Name: slice.Name},
				Spec:       resourcev1.DeviceTaintRuleSpec{DeviceSelector: &resourcev1.DeviceTaintSelector{Pool: &slice.Spec.Pool.Name}, Taint: taint},
			})
		default:
			for i := range slice.Spec.Devices {
				if s.oneIn(3) {
					slice.Spec.Devices[i].Taints = []resourcev1.DeviceTaint{taint}
				}
			}
		}
	}
	for _, r := range s.subjects() {
		request := exactly("gpu", class, s.between(1, 2))
		if s.oneIn(3) {
			request.Exactly.Tolerations = []resourcev1.DeviceToleration{{Key: taint.Key, Operator: resourcev1.DeviceTolerationOpExists}}
		}
		s.claimEach(r, asking(request))
	}
}

func (s *scenario) consumableCapacity() {
	class, _ := s.deviceClass(nicDriver, "nic")
	for _, node := range s.nodes {
		s.publish(nicDriver, "nics", node, resourcev1.Device{
			Name: "nic-0", AllowMultipleAllocations: ptr.To(true),
			Attributes: attributes{"type": text("nic")}, Capacity: capacities{"bandwidth": {Value: quantity(s.between(2, 5))}},
		})
	}
	for _, r := range s.subjects() {
		request := exactly("nic", class.Name, 1)
		request.Exactly.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"bandwidth": quantity(s.between(1, 3))}}
		s.claimEach(r, asking(request))
	}
}

// extendedResources are served by DRA, but for a node that still has a device plugin.
func (s *scenario) extendedResources() {
	s.gpus()
	class, _ := s.deviceClass(gpuDriver, "gpu")
	name := s.own("gpus.example.com/gpu")
	class.Name, class.Spec.ExtendedResourceName = s.own("extended"), &name
	s.add(class)
	// On such a node, kube-scheduler 1.37.2 fails to bind a pod that has a claim as well, for want of "request mappings".
	if s.oneIn(2) && !slices.ContainsFunc(append(s.members(), s.residents...), func(r *role) bool { return len(r.pod.Spec.ResourceClaims) > 0 }) {
		pick(s, s.nodes...).Status.Allocatable[corev1.ResourceName(name)] = quantity(2)
	}
	for _, r := range s.subjects() {
		r.pod.Spec.Containers[0].Resources.Limits[corev1.ResourceName(name)] = quantity(s.between(1, 3))
	}
}
