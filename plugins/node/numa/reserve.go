package numa

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/node/api/topology"
	"github.com/kubectl-grove/grove/plugins/node/kubelet"
)

func cpuManager(config kubelet.Config, cpus []topology.CPU) (topology.CPUManager, error) {
	manager := topology.CPUManager{Policy: cmp.Or(config.CPUManagerPolicy, "none"), Options: config.CPUManagerPolicyOptions}
	if !config.Static() {
		return manager, nil
	}
	reserved, err := topology.ParseCPUs(config.ReservedSystemCPUs)
	if err != nil {
		return manager, fmt.Errorf("the kubelet's reservedSystemCPUs: %w", err)
	}
	if reserved.IsEmpty() {
		var total resource.Quantity
		for _, text := range []string{config.KubeReserved["cpu"], config.SystemReserved["cpu"]} {
			amount, err := resource.ParseQuantity(cmp.Or(text, "0"))
			if err != nil {
				return manager, fmt.Errorf("the kubelet's reserved CPU %q: %w", text, err)
			}
			total.Add(amount)
		}
		reserved = pick(cpus, total.Value())
	}
	manager.ReservedCPUs = reserved.String()
	return manager, nil
}

// reservation copies the Node's annotation, with a bare amount turned into CPUs, and returns those.
func reservation(node *corev1.Node, cpus []topology.CPU, annotations map[string]string) (cpuset.CPUSet, error) {
	r, err := topology.Annotation[*topology.Reservation](node, topology.AnnotationReservation)
	if r == nil {
		return cpuset.New(), err
	}
	reserved, err := topology.ParseCPUs(r.ReservedCPUs)
	if err != nil {
		return reserved, fmt.Errorf("annotation %s of %s: %w", topology.AnnotationReservation, node.Name, err)
	}
	if reserved.IsEmpty() {
		reserved = pick(cpus, r.Resources.Cpu().Value())
	}
	r.ReservedCPUs = reserved.String()
	annotations[topology.AnnotationReservation] = encode(r)
	return reserved, nil
}

// systemCPUs copies the Node's annotation, and returns the CPUs that it keeps from other pods.
func systemCPUs(node *corev1.Node, annotations map[string]string) (cpuset.CPUSet, error) {
	system, err := topology.Annotation[*topology.SystemCPUs](node, topology.AnnotationSystemCPUs)
	if system == nil {
		return cpuset.New(), err
	}
	cpus, err := topology.ParseCPUs(system.CPUSet)
	if err != nil {
		return cpus, fmt.Errorf("annotation %s of %s: %w", topology.AnnotationSystemCPUs, node.Name, err)
	}
	annotations[topology.AnnotationSystemCPUs] = encode(system)
	if !ptr.Deref(system.Exclusive, true) {
		return cpuset.New(), nil
	}
	return cpus, nil
}

// level tells which socket, NUMA node, core or thread a CPU is part of.
type level func(topology.CPU) int

// pick chooses CPUs as the kubelet does by default: whole sockets and NUMA nodes
// while they fit, then whole cores, then threads, each from where the fewest are left.
func pick(cpus []topology.CPU, count int64) cpuset.CPUSet {
	levels := []level{
		func(c topology.CPU) int { return c.NUMANode },
		func(c topology.CPU) int { return c.Socket },
		func(c topology.CPU) int { return c.Core },
		func(c topology.CPU) int { return c.ID },
	}
	if len(sizes(cpus, levels[1])) < len(sizes(cpus, levels[0])) {
		// Sockets hold NUMA nodes, rather than the reverse.
		levels[0], levels[1] = levels[1], levels[0]
	}
	var picked []int
	free := slices.Clone(cpus)
	for _, unit := range levels {
		whole, left := sizes(cpus, unit), sizes(free, unit)
		if !slices.ContainsFunc(free, func(cpu topology.CPU) bool { return whole[unit(cpu)] <= count }) {
			continue
		}
		sortScarcestFirst(free, levels)
		chosen := map[int]bool{}
		free = slices.DeleteFunc(free, func(cpu topology.CPU) bool {
			id := unit(cpu)
			if !chosen[id] && left[id] == whole[id] && whole[id] <= count {
				chosen[id], count = true, count-whole[id]
			}
			if chosen[id] {
				picked = append(picked, cpu.ID)
			}
			return chosen[id]
		})
	}
	return cpuset.New(picked...)
}

func sizes(cpus []topology.CPU, unit level) map[int]int64 {
	counts := map[int]int64{}
	for _, cpu := range cpus {
		counts[unit(cpu)]++
	}
	return counts
}

func sortScarcestFirst(free []topology.CPU, levels []level) {
	for _, unit := range slices.Backward(levels) {
		left := sizes(free, unit)
		slices.SortStableFunc(free, func(a, b topology.CPU) int {
			return cmp.Or(cmp.Compare(left[unit(a)], left[unit(b)]), cmp.Compare(unit(a), unit(b)))
		})
	}
}
