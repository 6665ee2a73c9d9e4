package host

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/cpuset"
)

// tick is the unit of /proc/stat, on every architecture that Kubernetes runs on.
const tick = 10 * time.Millisecond

// Reading is the state of a machine, a NUMA node or a cgroup at one moment.
type Reading struct {
	// CPU is the time used so far.
	CPU time.Duration
	// SumOf lists the CPUs whose times a NUMA node's is made of. Readings that differ in it give no rate.
	SumOf string
	// Memory is the bytes in use, and MemoryWithCache counts cached files too.
	Memory, MemoryWithCache int64
}

// Load reads the whole machine.
func (h Host) Load() (Reading, error) {
	total, _, err := h.busy(false)
	if err != nil {
		return Reading{}, err
	}
	sizes, err := h.meminfo("proc/meminfo")
	return Reading{CPU: total, Memory: sizes["MemTotal"] - sizes["MemAvailable"], MemoryWithCache: sizes["MemTotal"] - sizes["MemFree"]}, err
}

// NUMALoad reads NUMA nodes, by id. It returns none where the kernel knows of none.
func (h Host) NUMALoad(nodes []NUMANode) (map[int]Reading, error) {
	_, perCPU, err := h.busy(true)
	if err != nil {
		return nil, err
	}
	readings := map[int]Reading{}
	for _, node := range nodes {
		sizes, err := h.meminfo(numaFile(node.ID, "meminfo"))
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		r := Reading{MemoryWithCache: sizes["MemTotal"] - sizes["MemFree"]}
		// A NUMA node has no MemAvailable.
		r.Memory = max(r.MemoryWithCache-sizes["Active(file)"]-sizes["Inactive(file)"]-sizes["SReclaimable"], 0)
		var online []int
		for _, id := range node.CPUs.UnsortedList() {
			if busy, ok := perCPU[id]; ok {
				r.CPU, online = r.CPU+busy, append(online, id)
			}
		}
		r.SumOf = cpuset.New(online...).String()
		readings[node.ID] = r
	}
	return readings, nil
}

// busy reads the time that all CPUs have worked and, if asked, that of each.
func (h Host) busy(each bool) (total time.Duration, perCPU map[int]time.Duration, err error) {
	file, err := h.Open("proc/stat")
	if err != nil {
		return 0, nil, err
	}
	defer file.Close() //nolint:errcheck // it was only read
	lines := bufio.NewReader(file)
	line, err := lines.ReadString('\n')
	if !strings.HasPrefix(line, "cpu ") {
		return 0, nil, fmt.Errorf("proc/stat: %w", cmp.Or(err, errors.New("the first line is not that of all CPUs")))
	}
	if total, err = busyTime(line); err != nil || !each {
		return total, nil, err
	}
	perCPU = map[int]time.Duration{}
	for {
		line, _ = lines.ReadString('\n')
		name, _, _ := strings.Cut(line, " ")
		id, notACPU := strconv.Atoi(strings.TrimPrefix(name, "cpu"))
		if notACPU != nil {
			return total, perCPU, nil // the CPUs' lines have ended
		}
		if perCPU[id], err = busyTime(line); err != nil {
			return 0, nil, err
		}
	}
}

// busyTime may wrap around, after 292 CPU years, which leaves the difference of two readings right.
func busyTime(line string) (busy time.Duration, err error) {
	const user, nice, system, irq, softIRQ = 1, 2, 3, 6, 7
	fields := strings.Fields(line)
	if len(fields) <= softIRQ {
		return 0, fmt.Errorf("proc/stat: the line %q is too short", line)
	}
	for _, column := range []int{user, nice, system, irq, softIRQ} {
		ticks, err := strconv.ParseInt(fields[column], 10, 64)
		if err != nil {
			return 0, fmt.Errorf("proc/stat: %w", err)
		}
		busy += time.Duration(ticks) * tick
	}
	return busy, nil
}
