// Package nodetest stands in for a node in tests: a tree of its files, and a kubelet.
package nodetest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/cpuset"
)

// Where things are below the root.
const (
	CgroupDir  = "sys/fs/cgroup"
	KubeletDir = "var/lib/kubelet"
	CPUDir     = "sys/devices/system/cpu"
	NUMADir    = "sys/devices/system/node"
)

// Files is a node's root, in a temporary folder.
type Files struct {
	t    testing.TB
	Root string
	// V1 chooses the hierarchy that Cgroup writes to.
	V1 bool
}

// NewFiles returns a root with the kubelet's folder and an empty hierarchy of a cgroup version.
func NewFiles(t testing.TB, cgroupVersion int) *Files {
	f := &Files{t: t, Root: t.TempDir(), V1: cgroupVersion == 1}
	f.Write(KubeletDir+"/config.yaml", "")
	if !f.V1 {
		f.Write(CgroupDir+"/cgroup.controllers", "cpuset cpu io memory pids\n")
		return f
	}
	for _, controller := range []string{"cpu,cpuacct", "cpuset", "memory"} {
		f.Write(CgroupDir+"/"+controller+"/tasks", "1\n")
	}
	f.Link(CgroupDir+"/cpu", "cpu,cpuacct")
	f.Link(CgroupDir+"/cpuacct", "cpu,cpuacct")
	return f
}

func (f *Files) must(err error) {
	if f.t.Helper(); err != nil {
		f.t.Error(err)
	}
}

// Path is where a file of the node really is.
func (f *Files) Path(name string) string { return filepath.Join(f.Root, name) }

// Write replaces a file at one stroke, so that no reader sees half of it.
func (f *Files) Write(name, text string) {
	path := f.Path(name)
	f.must(os.MkdirAll(filepath.Dir(path), 0o755))
	f.must(os.WriteFile(path+".new", []byte(text), 0o644))
	f.must(os.Rename(path+".new", path))
}

// Link makes a symbolic link.
func (f *Files) Link(name, target string) { f.must(os.Symlink(target, f.Path(name))) }

// Remove deletes a file or a folder.
func (f *Files) Remove(name string) { f.must(os.RemoveAll(f.Path(name))) }

// Hardware is an even machine. As on x86, the first threads of all cores are numbered before the second.
type Hardware struct {
	Sockets, NUMAPerSocket, CoresPerNUMA, Threads int
}

// NUMAMemory is the size of each NUMA node of Hardware. Half is free, and a quarter is cached files.
const NUMAMemory = 16 << 30

// Hardware writes /sys and /proc, with no CPU time used.
func (f *Files) Hardware(h Hardware) {
	nodes := h.Sockets * h.NUMAPerSocket
	cores := nodes * h.CoresPerNUMA
	f.Write(CPUDir+"/online", fmt.Sprintf("0-%d\n", cores*h.Threads-1))
	f.Write(CPUDir+"/smt/active", fmt.Sprintln(min(h.Threads-1, 1)))
	f.Write(NUMADir+"/online", fmt.Sprintf("0-%d\n", nodes-1))
	f.Write("proc/cpuinfo", "processor\t: 0\nvendor_id\t: ExampleChips\nmodel\t\t: 7\nmodel name\t: Example 9000\n\nprocessor\t: 1\n")
	for node := range nodes {
		all := cpuset.New()
		for core := node * h.CoresPerNUMA; core < (node+1)*h.CoresPerNUMA; core++ {
			threads := cpuset.New()
			for thread := range h.Threads {
				threads = threads.Union(cpuset.New(core + thread*cores))
			}
			for _, id := range threads.List() {
				f.Write(fmt.Sprintf("%s/cpu%d/topology/thread_siblings_list", CPUDir, id), threads.String()+"\n")
				f.Write(fmt.Sprintf("%s/cpu%d/topology/physical_package_id", CPUDir, id), fmt.Sprintln(node/h.NUMAPerSocket))
			}
			all = all.Union(threads)
		}
		f.NUMANode(node, all.String())
	}
	kib := nodes * NUMAMemory >> 10
	f.Write("proc/meminfo", fmt.Sprintf("MemTotal:       %d kB\nMemFree:        %d kB\nMemAvailable:   %d kB\nHugePages_Total:       0\n", kib, kib/2, kib*3/4))
	f.Busy(make([]time.Duration, cores*h.Threads)...)
}

// NUMANode writes one NUMA node.
func (f *Files) NUMANode(id int, cpus string) {
	const kib = NUMAMemory >> 10
	f.Write(fmt.Sprintf("%s/node%d/cpulist", NUMADir, id), cpus+"\n")
	f.Write(fmt.Sprintf("%s/node%d/meminfo", NUMADir, id), fmt.Sprintf(
		"\nNode %d MemTotal:  %d kB\nNode %[1]d MemFree:  %[3]d kB\nNode %[1]d Active(file):  %[4]d kB\nNode %[1]d Inactive(file):  %[4]d kB\nNode %[1]d HugePages_Total:  0\n", id, kib, kib/2, kib/8))
}

// Busy writes the time that each CPU has worked, beside much time in which it has not.
func (f *Files) Busy(cpus ...time.Duration) {
	line := func(name string, busy time.Duration) string {
		ticks := int64(busy / (10 * time.Millisecond))
		fifth := ticks / 5
		return fmt.Sprintf("%s %d %d %[3]d %[4]d %[4]d %[3]d %[3]d %[4]d 0 0\n", name, ticks-4*fifth, fifth, 1000+3*ticks)
	}
	var total time.Duration
	var each strings.Builder
	for id, busy := range cpus {
		total += busy
		each.WriteString(line(fmt.Sprintf("cpu%d", id), busy))
	}
	f.Write("proc/stat", line("cpu ", total)+each.String()+"intr 5 0 0\nctxt 9\n")
}

// Cgroup writes a cgroup's counters. It has as much in cached files again as it has memory, which must divide by 4.
func (f *Files) Cgroup(dir string, cpu time.Duration, memory int64) {
	var stat strings.Builder
	prefix := ""
	if f.V1 {
		// These count the cgroup without its children, and are not the ones to read.
		prefix = "total_"
		stat.WriteString("inactive_anon 1\nactive_anon 1\ninactive_file 1\nactive_file 1\nunevictable 1\n")
	}
	fmt.Fprintf(&stat, "anon 7\n%sinactive_anon %d\n%[1]sactive_anon %[3]d\n%[1]sinactive_file %[2]d\n%[1]sactive_file %[2]d\n%[1]sunevictable %[3]d\n", prefix, memory/2, memory/4)
	// A real file has some fifty lines.
	for i := range 45 {
		fmt.Fprintf(&stat, "workingset_counter_%d 1234567\n", i)
	}
	if f.V1 {
		f.Write(CgroupDir+"/cpu,cpuacct/"+dir+"/cpuacct.usage", fmt.Sprintln(cpu.Nanoseconds()))
		f.Write(CgroupDir+"/memory/"+dir+"/memory.stat", stat.String())
		return
	}
	f.Write(CgroupDir+"/"+dir+"/cpu.stat", fmt.Sprintf("usage_usec %d\nuser_usec 3\nsystem_usec 4\n", cpu.Microseconds()))
	f.Write(CgroupDir+"/"+dir+"/memory.stat", stat.String())
}

// CPUSet writes the CPUs to which a cgroup is confined.
func (f *Files) CPUSet(dir, cpus string) {
	if f.V1 {
		dir = "cpuset/" + dir
	}
	f.Write(CgroupDir+"/"+dir+"/cpuset.cpus", cpus+"\n")
}

// Threads writes the ids of a cgroup's threads, which are separated by spaces.
func (f *Files) Threads(dir, ids string) {
	lines := strings.ReplaceAll(ids, " ", "\n") + "\n"
	if f.V1 {
		f.Write(CgroupDir+"/cpu,cpuacct/"+dir+"/tasks", lines)
		f.Write(CgroupDir+"/cpuset/"+dir+"/cpuset.cpus", "\n")
		return
	}
	f.Write(CgroupDir+"/"+dir+"/cgroup.threads", lines)
}
