package numa

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/cpuset"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

// subtractHeld lowers what is available in each zone by what is pinned there. The other pods have no
// zone, so they count only in that no zone has more available than the whole node has unrequested.
func subtractHeld(zones []topology.Zone, in Inputs, heldCPUs cpuset.CPUSet) {
	requested, pinned := map[corev1.ResourceName]int64{}, map[string]map[corev1.ResourceName]int64{}
	for _, zone := range zones {
		pinned[zone.Name] = map[corev1.ResourceName]int64{}
	}
	for _, pod := range in.Pods {
		if kube.PodFinished(pod) {
			continue
		}
		homes := memoryZones(in, pod)
		for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}) {
			requested[name] += units(name, amount)
			for _, zone := range homes {
				pinned[zone][name] += units(name, amount) / int64(len(homes))
			}
		}
	}
	for _, n := range in.Machine.NUMANodes {
		zone := zones[slices.IndexFunc(zones, func(z topology.Zone) bool { return z.Name == topology.ZoneName(n.ID) })]
		for i := range zone.Resources {
			r := &zone.Resources[i]
			name := corev1.ResourceName(r.Name)
			left := units(name, r.Allocatable) - pinned[zone.Name][name]
			if name == corev1.ResourceCPU {
				left = min(units(name, r.Allocatable), int64(n.CPUs.Difference(heldCPUs).Size())*1000)
			}
			if whole, known := in.Node.Status.Allocatable[name]; known {
				left = min(left, units(name, whole)-requested[name])
			}
			r.Available = quantity(name, left)
		}
	}
}

// memoryZones are those to which the kubelet has confined a pod's memory, or else those of its own CPUs, from which Linux takes memory first.
func memoryZones(in Inputs, pod *corev1.Pod) (zones []string) {
	confined, cpus := in.Pinning.Memory[pod.UID], in.Pinning.CPUs[pod.UID]
	if confined.IsEmpty() && cpus.IsEmpty() {
		return nil
	}
	for _, n := range in.Machine.NUMANodes {
		if confined.Contains(n.ID) || (confined.IsEmpty() && !n.CPUs.Intersection(cpus).IsEmpty()) {
			zones = append(zones, topology.ZoneName(n.ID))
		}
	}
	return zones
}

// units are millicores or bytes.
func units(name corev1.ResourceName, amount resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return amount.MilliValue()
	}
	return amount.Value()
}

func quantity(name corev1.ResourceName, units int64) resource.Quantity {
	if name == corev1.ResourceCPU {
		return *resource.NewMilliQuantity(max(units, 0), resource.DecimalSI)
	}
	return *resource.NewQuantity(max(units, 0), resource.BinarySI)
}
