// Package usage turns readings of a machine and its cgroups into a NodeMetric's status. It reads nothing itself.
package usage

import (
	"math"
	"slices"
	"sort"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/host"
)

// moment is the time since the Recorder was made, which no setting of the clock disturbs.
type moment = time.Duration

// sample is the use between two readings. Memory is as it was at the second.
type sample struct {
	from, to                moment
	cores                   float64
	memory, memoryWithCache int64
}

func (s sample) bytes(pageCache bool) int64 {
	if pageCache {
		return s.memoryWithCache
	}
	return s.memory
}

// series is the recent samples of one thing, oldest first.
type series struct {
	samples []sample
	last    host.Reading
	lastAt  moment
	started bool
}

// read makes a sample of the time since the last reading, and reports whether it could.
// The first reading gives none, nor does that of a cgroup which has been made anew, or of a NUMA node whose CPUs have changed.
func (s *series) read(now moment, r host.Reading) (sample, bool) {
	used := r.CPU - s.last.CPU
	next := sample{from: s.lastAt, to: now, memory: r.Memory, memoryWithCache: r.MemoryWithCache}
	ok := s.started && used >= 0 && r.SumOf == s.last.SumOf && now > s.lastAt
	s.last, s.lastAt, s.started = r, now, true
	if ok {
		next.cores = float64(used) / float64(next.to-next.from)
	}
	return next, ok
}

// record is read, and keeps the sample for a time.
func (s *series) record(now moment, r host.Reading, keep time.Duration) sample {
	next, ok := s.read(now, r)
	if ok {
		s.add(next, keep)
	}
	return next
}

func (s *series) add(next sample, keep time.Duration) {
	s.samples = s.within(next.to, keep)
	s.samples = append(s.samples, next)
}

func (s *series) within(now moment, window time.Duration) []sample {
	return s.samples[sort.Search(len(s.samples), func(i int) bool { return s.samples[i].to > now-window }):]
}

// average weighs each sample by its length, so that a late reading skews nothing. It is empty for no samples.
func average(samples []sample, pageCache bool) api.Usage {
	if len(samples) == 0 {
		return api.Usage{}
	}
	var cores, bytes, total float64
	for _, s := range samples {
		weight := (s.to - s.from).Seconds()
		cores, bytes, total = cores+s.cores*weight, bytes+float64(s.bytes(pageCache))*weight, total+weight
	}
	return amount(cores/total, int64(math.Round(bytes/total)))
}

func amount(cores float64, bytes int64) api.Usage {
	return api.Usage{Resources: corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(int64(math.Round(cores*1000)), resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(bytes, resource.BinarySI),
	}}
}

func (s *series) aggregate(now moment, c api.Collection) []api.AggregatedUsage {
	var all []api.AggregatedUsage
	for _, window := range c.Windows {
		entry := api.AggregatedUsage{Duration: metav1.Duration{Duration: window}}
		if samples := s.within(now, window); len(samples) > 0 && samples[len(samples)-1].to-samples[0].from >= window/2 {
			entry.Usage = statistics(samples, c.PageCache)
		}
		all = append(all, entry)
	}
	return all
}

func statistics(samples []sample, pageCache bool) map[api.Statistic]api.Usage {
	cores, bytes := make([]float64, len(samples)), make([]int64, len(samples))
	for i, s := range samples {
		cores[i], bytes[i] = s.cores, s.bytes(pageCache)
	}
	slices.Sort(cores)
	slices.Sort(bytes)
	usage := map[api.Statistic]api.Usage{api.Average: average(samples, pageCache)}
	for name, percent := range map[api.Statistic]int{api.P50: 50, api.P90: 90, api.P95: 95, api.P99: 99} {
		rank := max(len(samples)*percent/100-1, 0)
		usage[name] = amount(cores[rank], bytes[rank])
	}
	return usage
}
