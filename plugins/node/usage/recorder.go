package usage

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/host"
)

// forgetAfter keeps a pod's samples through the moment in which a restarted kubelet lists only its static pods.
const forgetAfter = time.Minute

// Subject is a pod or, if it has no UID, a host application.
type Subject struct {
	UID             types.UID
	Namespace, Name string
}

// Measured is one reading of a subject.
type Measured struct {
	Subject
	host.Reading
	Priority api.Priority
	QoS      api.QoS
	// Nested is true if another subject's reading includes this one.
	Nested bool
}

// Round is a reading of everything on a node, at much the same time.
type Round struct {
	Node     host.Reading
	NUMA     map[int]host.Reading
	Subjects []Measured
}

// Recorder keeps as many samples as the reports need. It may be used from several goroutines.
type Recorder struct {
	start time.Time

	mu   sync.Mutex
	node series
	// system is fed the node's readings of each Round, and keeps what is left of them.
	system   series
	numa     map[int]*series
	subjects map[Subject]*series
	// present were in the last Round.
	present []Measured
}

// NewRecorder returns one without samples.
func NewRecorder(now time.Time) *Recorder {
	return &Recorder{start: now, numa: map[int]*series{}, subjects: map[Subject]*series{}}
}

func longest(c api.Collection) time.Duration {
	return slices.Max(append([]time.Duration{c.AverageOver}, c.Windows...))
}

func seriesOf[K comparable](all map[K]*series, key K) *series {
	if all[key] == nil {
		all[key] = &series{}
	}
	return all[key]
}

// AddNode takes a reading of the whole machine. Its percentiles are as fine as these are frequent.
func (r *Recorder) AddNode(at time.Time, reading host.Reading, c api.Collection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.node.record(at.Sub(r.start), reading, longest(c))
}

// AddRound takes a reading of the machine's parts.
func (r *Recorder) AddRound(at time.Time, round Round, c api.Collection) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := at.Sub(r.start)
	rest, ok := r.system.read(now, round.Node)
	for _, m := range round.Subjects {
		s := seriesOf(r.subjects, m.Subject).record(now, m.Reading, c.AverageOver)
		if m.Nested {
			continue
		}
		rest.cores, rest.memory, rest.memoryWithCache = max(rest.cores-s.cores, 0), max(rest.memory-s.memory, 0), max(rest.memoryWithCache-s.memoryWithCache, 0)
	}
	if ok {
		r.system.add(rest, longest(c))
	}
	for id, reading := range round.NUMA {
		seriesOf(r.numa, id).record(now, reading, c.AverageOver)
	}
	r.present = round.Subjects
	maps.DeleteFunc(r.subjects, func(_ Subject, s *series) bool { return now-s.lastAt > forgetAfter })
	maps.DeleteFunc(r.numa, func(_ int, s *series) bool { return now-s.lastAt > forgetAfter })
}

// Status is the report as of now. What has no samples is left out.
func (r *Recorder) Status(at time.Time, c api.Collection) api.NodeMetricStatus {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := at.Sub(r.start)
	mean := func(s *series) api.Usage { return average(s.within(now, c.AverageOver), c.PageCache) }
	status := api.NodeMetricStatus{UpdateTime: &metav1.Time{Time: at}}
	if total := mean(&r.node); total.Resources != nil {
		status.Node = &api.NodeUsage{Total: total, System: mean(&r.system), AggregatedTotal: r.node.aggregate(now, c), AggregatedSystem: r.system.aggregate(now, c)}
		for _, id := range slices.Sorted(maps.Keys(r.numa)) {
			if used := mean(r.numa[id]); used.Resources != nil {
				status.Node.NUMA = append(status.Node.NUMA, api.NUMAUsage{ID: int32(id), Total: used})
			}
		}
	}
	for _, m := range slices.SortedFunc(slices.Values(r.present), func(a, b Measured) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	}) {
		switch used := mean(r.subjects[m.Subject]); {
		case used.Resources == nil:
		case m.UID == "":
			status.HostApplications = append(status.HostApplications, api.HostApplicationUsage{Name: m.Name, Usage: used, Priority: m.Priority, QoS: m.QoS})
		default:
			status.Pods = append(status.Pods, api.PodUsage{Namespace: m.Namespace, Name: m.Name, Usage: used, Priority: m.Priority, QoS: m.QoS})
		}
	}
	return status
}
