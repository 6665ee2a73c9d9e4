package host

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

// Machine is the hardware.
type Machine struct {
	Processor topology.Processor
	// CPUs are those that are online, by id.
	CPUs []topology.CPU
	// NUMANodes are by id. The ids may have gaps, and a node may have no CPU or no memory.
	NUMANodes []NUMANode
}

// NUMANode is a part of the machine's memory, with the CPUs that are nearest to it.
type NUMANode struct {
	ID   int
	CPUs cpuset.CPUSet
	// Memory includes the huge pages. All three are in bytes.
	Memory, HugePages2Mi, HugePages1Gi int64
}

// Machine reads the hardware as it is now.
func (h Host) Machine() (Machine, error) {
	online, err := h.cpuList(cpuDir + "/online")
	if err != nil {
		return Machine{}, err
	}
	if online.IsEmpty() {
		return Machine{}, errors.New(cpuDir + "/online names no CPU")
	}
	m := Machine{Processor: h.processor()}
	if m.NUMANodes, err = h.numaNodes(online); err != nil {
		return Machine{}, err
	}
	m.CPUs, err = h.cpus(online, m.NUMANodes)
	return m, err
}

func (h Host) cpuList(name string) (cpuset.CPUSet, error) {
	text, err := h.text(name)
	if err != nil {
		return cpuset.New(), err
	}
	cpus, err := topology.ParseCPUs(text)
	if err != nil {
		return cpus, fmt.Errorf("%s: %w", name, err)
	}
	return cpus, nil
}

func (h Host) cpus(online cpuset.CPUSet, nodes []NUMANode) ([]topology.CPU, error) {
	var cpus []topology.CPU
	// The kernel's core_id repeats from socket to socket and from die to die, so a core is known by its threads.
	cores := map[string]int{}
	for _, id := range online.List() {
		dir := fmt.Sprintf("%s/cpu%d/topology/", cpuDir, id)
		threads, err := h.text(dir + "thread_siblings_list")
		if err != nil {
			return nil, err
		}
		if _, known := cores[threads]; !known {
			cores[threads] = len(cores)
		}
		socket, err := strconv.Atoi(h.optional(dir + "physical_package_id"))
		if err != nil || socket < 0 {
			// The firmware does not say.
			socket = 0
		}
		home := slices.IndexFunc(nodes, func(n NUMANode) bool { return n.CPUs.Contains(id) })
		if home < 0 {
			return nil, fmt.Errorf("CPU %d is online, and in no cpulist under %s", id, numaDir)
		}
		cpus = append(cpus, topology.CPU{ID: id, Core: cores[threads], Socket: socket, NUMANode: nodes[home].ID})
	}
	return cpus, nil
}

func (h Host) numaNodes(online cpuset.CPUSet) ([]NUMANode, error) {
	entries, err := fs.ReadDir(h, numaDir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var nodes []NUMANode
	for _, entry := range entries {
		if id, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "node")); err == nil {
			node, err := h.numaNode(id, online)
			if err != nil {
				return nil, err
			}
			nodes = append(nodes, node)
		}
	}
	if len(nodes) == 0 {
		// The kernel was built without NUMA.
		sizes, err := h.meminfo("proc/meminfo")
		return []NUMANode{{CPUs: online, Memory: sizes["MemTotal"]}}, err
	}
	slices.SortFunc(nodes, func(a, b NUMANode) int { return cmp.Compare(a.ID, b.ID) })
	return nodes, nil
}

func (h Host) numaNode(id int, online cpuset.CPUSet) (NUMANode, error) {
	cpus, err := h.cpuList(numaFile(id, "cpulist"))
	if err != nil {
		return NUMANode{}, err
	}
	sizes, err := h.meminfo(numaFile(id, "meminfo"))
	hugePages := func(kib int64) int64 {
		count, _ := strconv.ParseInt(h.optional(numaFile(id, fmt.Sprintf("hugepages/hugepages-%dkB/nr_hugepages", kib))), 10, 64)
		return count * kib << 10
	}
	return NUMANode{ID: id, CPUs: cpus.Intersection(online), Memory: sizes["MemTotal"], HugePages2Mi: hugePages(2 << 10), HugePages1Gi: hugePages(1 << 20)}, err
}

func (h Host) processor() topology.Processor {
	p := topology.Processor{
		SMT:         h.optional(cpuDir+"/smt/active") == "1",
		Turbo:       h.optional(cpuDir+"/intel_pstate/no_turbo") == "0" || h.optional(cpuDir+"/cpufreq/boost") == "1",
		L3CacheMask: h.optional("sys/fs/resctrl/info/L3/cbm_mask"),
	}
	file, err := h.Open("proc/cpuinfo")
	if err != nil {
		return p
	}
	defer file.Close() //nolint:errcheck // it was only read
	// The first CPU will do, and the kernel is slow to describe the others.
	for lines := bufio.NewScanner(file); lines.Scan() && lines.Text() != ""; {
		switch key, value, _ := strings.Cut(lines.Text(), ":"); strings.TrimSpace(key) {
		case "model name":
			p.Model = strings.TrimSpace(value)
		case "vendor_id":
			p.Vendor = strings.TrimSpace(value)
		}
	}
	return p
}
