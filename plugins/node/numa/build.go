// Package numa works out a node's NodeResourceTopology. It reads nothing itself.
package numa

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
	"github.com/kubectl-grove/grove/plugins/node/cgroup"
	"github.com/kubectl-grove/grove/plugins/node/host"
	"github.com/kubectl-grove/grove/plugins/node/kubelet"
)

// managedBy is Koordinator's value, on which users' selectors depend.
const managedBy = "Koordinator"

// Inputs is all that a topology depends on.
type Inputs struct {
	Node    *corev1.Node
	Machine host.Machine
	Kubelet kubelet.Config
	Pinning cgroup.Pinning
	Pods    []*corev1.Pod
}

// Build returns the same object for the same inputs, whatever the order of the pods.
func Build(in Inputs) (*topology.NodeResourceTopology, error) {
	manager, err := cpuManager(in.Kubelet, in.Machine.CPUs)
	if err != nil {
		return nil, err
	}
	annotations := map[string]string{
		topology.AnnotationCPUs:       encode(topology.CPUs{Detail: in.Machine.CPUs}),
		topology.AnnotationProcessor:  encode(in.Machine.Processor),
		topology.AnnotationCPUManager: encode(manager),
	}
	reserved, err := reservation(in.Node, in.Machine.CPUs, annotations)
	if err != nil {
		return nil, err
	}
	system, err := systemCPUs(in.Node, annotations)
	if err != nil {
		return nil, err
	}
	c := claimsOf(in.Pods, in.Pinning.CPUs)
	forKubelet, _ := topology.ParseCPUs(manager.ReservedCPUs) // cpuManager has written it
	taken := reserved.Union(system, c.byKubelet, unstarted(in, forKubelet))
	annotations[topology.AnnotationPinned] = encode(c.pinned)
	annotations[topology.AnnotationPools] = encode(pools(in.Machine.CPUs, taken.Union(c.annotated)))
	annotations[topology.AnnotationBEPools] = encode(pools(in.Machine.CPUs, taken.Union(c.exclusive)))
	all := zones(in.Node, in.Machine.NUMANodes)
	subtractHeld(all, in, taken.Union(c.annotated, forKubelet))

	return &topology.NodeResourceTopology{
		TypeMeta:         metav1.TypeMeta{APIVersion: topology.GroupVersion().String(), Kind: topology.Kind},
		ObjectMeta:       metav1.ObjectMeta{Name: in.Node.Name, Labels: map[string]string{kube.LabelManagedBy: managedBy}, Annotations: annotations},
		TopologyPolicies: []string{policy(in.Kubelet)},
		Zones:            all,
	}, nil
}

// unstarted returns the CPUs that the kubelet has taken from the shared pool for containers that do not run yet.
func unstarted(in Inputs, forKubelet cpuset.CPUSet) cpuset.CPUSet {
	if in.Pinning.Shared.IsEmpty() {
		return cpuset.New()
	}
	var ids []int
	known := in.Pinning.Shared.Union(forKubelet).Union(slices.Collect(maps.Values(in.Pinning.CPUs))...)
	for _, cpu := range in.Machine.CPUs {
		if !known.Contains(cpu.ID) {
			ids = append(ids, cpu.ID)
		}
	}
	return cpuset.New(ids...)
}

func encode[T any](value T) string {
	text, _ := json.Marshal(value) //nolint:errchkjson // numbers, strings and quantities
	return string(text)
}

func policy(config kubelet.Config) string {
	name, aligns := map[string]string{"single-numa-node": "SingleNUMANode", "restricted": "Restricted", "best-effort": "BestEffort"}[config.TopologyManagerPolicy]
	switch {
	case !aligns:
		return "None"
	case config.TopologyManagerScope == "pod":
		return name + "PodLevel"
	default:
		return name + "ContainerLevel"
	}
}

// claims are the CPUs that pods hold.
type claims struct {
	// pinned and byKubelet are those from the CPU manager.
	pinned    []topology.PinnedPod
	byKubelet cpuset.CPUSet
	// annotated are those from Koordinator's scheduler, and exclusive the part that not even best-effort pods may use.
	annotated, exclusive cpuset.CPUSet
}

func claimsOf(pods []*corev1.Pod, exclusive map[types.UID]cpuset.CPUSet) claims {
	var c claims
	byUID := make(map[types.UID]*corev1.Pod, len(pods))
	for _, pod := range pods {
		byUID[pod.UID] = pod
		if pod.Annotations[topology.AnnotationResourceStatus] == "" || kube.PodFinished(pod) {
			continue
		}
		cpus := topology.AnnotatedCPUs(pod)
		c.annotated = c.annotated.Union(cpus)
		if api.QoS(pod.Labels[api.LabelQoS]) == api.LSE {
			c.exclusive = c.exclusive.Union(cpus)
		}
	}
	var held []cpuset.CPUSet
	for _, uid := range slices.Sorted(maps.Keys(exclusive)) {
		entry := topology.PinnedPod{UID: uid, CPUSet: exclusive[uid].String(), ManagedByKubelet: true}
		if pod := byUID[uid]; pod != nil {
			// Koordinator moves such pods off the CPUs that the kubelet gave them.
			if class := api.QoS(pod.Labels[api.LabelQoS]); class == api.LS || class == api.BE || !topology.AnnotatedCPUs(pod).IsEmpty() {
				continue
			}
			entry.Namespace, entry.Name = pod.Namespace, pod.Name
		}
		if entry.CPUSet != "" {
			c.pinned, held = append(c.pinned, entry), append(held, exclusive[uid])
		}
	}
	c.byKubelet = cpuset.New().Union(held...)
	return c
}

func pools(cpus []topology.CPU, taken cpuset.CPUSet) []topology.Pool {
	free := map[topology.Pool][]int{}
	for _, cpu := range cpus {
		if where := (topology.Pool{Socket: cpu.Socket, NUMANode: cpu.NUMANode}); !taken.Contains(cpu.ID) {
			free[where] = append(free[where], cpu.ID)
		}
	}
	var all []topology.Pool
	for pool, ids := range free {
		pool.CPUSet = cpuset.New(ids...).String()
		all = append(all, pool)
	}
	slices.SortFunc(all, func(a, b topology.Pool) int {
		return cmp.Or(cmp.Compare(a.Socket, b.Socket), cmp.Compare(a.NUMANode, b.NUMANode))
	})
	return all
}

func zones(node *corev1.Node, numaNodes []host.NUMANode) []topology.Zone {
	var keptMilliCPU, keptMemory int64
	if node.Labels[topology.LabelNUMAReservation] == "true" {
		capacity, allocatable := node.Status.Capacity, node.Status.Allocatable
		milliCPU, memory := capacity.Cpu().MilliValue()-allocatable.Cpu().MilliValue(), capacity.Memory().Value()-allocatable.Memory().Value()
		var withCPUs, withMemory int64
		for _, n := range numaNodes {
			// The kubelet has taken these off allocatable, and they come off each zone below.
			memory -= n.HugePages1Gi + n.HugePages2Mi
			if !n.CPUs.IsEmpty() {
				withCPUs++
			}
			if n.Memory > n.HugePages1Gi+n.HugePages2Mi {
				withMemory++
			}
		}
		keptMilliCPU, keptMemory = max(milliCPU, 0)/max(withCPUs, 1), max(memory, 0)/max(withMemory, 1)
	}
	entry := func(name string, amount *resource.Quantity) topology.ZoneResource {
		return topology.ZoneResource{Name: name, Capacity: *amount, Allocatable: *amount, Available: *amount}
	}
	size := func(bytes int64) *resource.Quantity { return resource.NewQuantity(max(bytes, 0), resource.BinarySI) }
	var all []topology.Zone
	for _, n := range numaNodes {
		all = append(all, topology.Zone{Name: topology.ZoneName(n.ID), Type: topology.ZoneTypeNode, Resources: []topology.ZoneResource{
			entry("cpu", resource.NewMilliQuantity(max(int64(n.CPUs.Size())*1000-keptMilliCPU, 0), resource.DecimalSI)),
			entry("hugepages-1Gi", size(n.HugePages1Gi)),
			entry("hugepages-2Mi", size(n.HugePages2Mi)),
			entry("memory", size(n.Memory-n.HugePages1Gi-n.HugePages2Mi-keptMemory)),
		}})
	}
	slices.SortFunc(all, func(a, b topology.Zone) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
