package api

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// NodeMetric is what the node of the same name, and everything on it, has lately used.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=CPU,type=string,JSONPath=`.status.nodeMetric.nodeUsage.resources.cpu`
// +kubebuilder:printcolumn:name=Memory,type=string,JSONPath=`.status.nodeMetric.nodeUsage.resources.memory`
// +kubebuilder:printcolumn:name=Reported,type=date,JSONPath=`.status.updateTime`
type NodeMetric struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec says how often to report, and over what time.
	// +optional
	Spec NodeMetricSpec `json:"spec,omitzero"`
	// Status is the last report.
	// +optional
	Status NodeMetricStatus `json:"status,omitzero"`
}

// NodeMetricList is a list of NodeMetrics.
//
// +kubebuilder:object:root=true
type NodeMetricList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeMetric `json:"items"`
}

// NodeMetricSpec says how to report.
type NodeMetricSpec struct {
	// CollectPolicy overrides the defaults, field by field.
	CollectPolicy *CollectPolicy `json:"metricCollectPolicy,omitempty"`
}

// CollectPolicy holds the times of a report, and its meaning of memory.
type CollectPolicy struct {
	// ReportIntervalSeconds is the time between reports: 60 by default, and taken to be from 30 to 86400.
	ReportIntervalSeconds *int64 `json:"reportIntervalSeconds,omitempty"`
	// AggregateDurationSeconds is the time that an average covers: 300 by default, and taken to be from 60 to 3600.
	AggregateDurationSeconds *int64 `json:"aggregateDurationSeconds,omitempty"`
	// NodeAggregatePolicy lists the windows of the percentiles.
	NodeAggregatePolicy *AggregatePolicy `json:"nodeAggregatePolicy,omitempty"`
	// NodeMemoryCollectPolicy says whether cached files count as memory in use. By default they do not.
	NodeMemoryCollectPolicy MemoryPolicy `json:"nodeMemoryCollectPolicy,omitempty"`
}

// AggregatePolicy lists windows of time.
type AggregatePolicy struct {
	// Durations are 5m, 10m and 30m by default. One above 24h is taken to be 24h.
	// +optional
	// +kubebuilder:validation:MaxItems=16
	// +kubebuilder:validation:items:Type=string
	// +kubebuilder:validation:items:Pattern=`^([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$`
	Durations []metav1.Duration `json:"durations,omitzero"`
}

// MemoryPolicy is a meaning of "memory in use".
// +kubebuilder:validation:Enum=usageWithHotPageCache;usageWithoutPageCache;usageWithPageCache
type MemoryPolicy string

// The policies. Hot pages are not told from cold ones, so usageWithHotPageCache acts as WithoutPageCache.
const (
	WithoutPageCache MemoryPolicy = "usageWithoutPageCache"
	WithPageCache    MemoryPolicy = "usageWithPageCache"
)

// NodeMetricStatus is one report. What has no samples yet is left out.
type NodeMetricStatus struct {
	// UpdateTime is when the report was made.
	UpdateTime *metav1.Time `json:"updateTime,omitempty"`
	// Node is the machine as a whole.
	Node *NodeUsage `json:"nodeMetric,omitempty"`
	// Pods are in order of namespace and name.
	Pods []PodUsage `json:"podsMetric,omitempty"`
	// HostApplications are those of the NodeSLO, in order of name.
	HostApplications []HostApplicationUsage `json:"hostApplicationMetric,omitempty"`
	// ProdReclaimable is a forecast, which Grove does not make.
	ProdReclaimable *Forecast `json:"prodReclaimableMetric,omitempty"`
	// ProdPeak is a forecast, which Grove does not make.
	ProdPeak *Forecast `json:"prodPeakMetric,omitempty"`
}

// Usage is an amount of CPU and memory.
type Usage struct {
	// Resources holds cpu, in cores, and memory, in bytes.
	Resources corev1.ResourceList `json:"resources,omitempty"`
	// Devices are for GPUs and the like, which Grove does not measure.
	Devices []runtime.RawExtension `json:"devices,omitempty"`
}

// NodeUsage is what a machine uses.
type NodeUsage struct {
	// Total is the average of everything on the machine.
	// +optional
	Total Usage `json:"nodeUsage,omitzero"`
	// System is the part of that which is neither a pod's nor a host application's.
	// +optional
	System Usage `json:"systemUsage,omitzero"`
	// AggregatedTotal has the percentiles of the whole, for each window.
	AggregatedTotal []AggregatedUsage `json:"aggregatedNodeUsages,omitempty"`
	// AggregatedSystem has the percentiles of the system's part, for each window.
	AggregatedSystem []AggregatedUsage `json:"aggregatedSystemUsages,omitempty"`
	// NUMA divides the whole among the NUMA nodes.
	NUMA []NUMAUsage `json:"numaUsages,omitempty"`
}

// Statistic names a summary of samples.
type Statistic string

// The statistics.
const (
	Average Statistic = "avg"
	P50     Statistic = "p50"
	P90     Statistic = "p90"
	P95     Statistic = "p95"
	P99     Statistic = "p99"
)

// AggregatedUsage sums up one window.
type AggregatedUsage struct {
	// Duration is the length of the window.
	// +optional
	Duration metav1.Duration `json:"duration"`
	// Usage holds avg, p50, p90, p95 and p99, once samples span half the window.
	Usage map[Statistic]Usage `json:"usage,omitempty"`
}

// NUMAUsage is what is used of one NUMA node.
type NUMAUsage struct {
	// ID is the kernel's number for it.
	ID int32 `json:"numaNodeID"`
	// Total is the average use of its CPUs and memory.
	// +optional
	Total Usage `json:"nodeUsage,omitzero"`
	// System is not reported by Grove, since cgroup v2 does not say on which CPUs a pod ran.
	// +optional
	System Usage `json:"systemUsage,omitzero"`
}

// PodUsage is what one pod uses.
type PodUsage struct {
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name,omitempty"`
	// Usage is the average over all its containers together.
	// +optional
	Usage    Usage    `json:"podUsage,omitzero"`
	Priority Priority `json:"priority,omitempty"`
	QoS      QoS      `json:"qos,omitempty"`
	// Extensions are for other reporters.
	Extensions *runtime.RawExtension `json:"extensions,omitempty"`
}

// HostApplicationUsage is what one host application uses.
type HostApplicationUsage struct {
	Name string `json:"name,omitempty"`
	// Usage is the average of its cgroup.
	// +optional
	Usage    Usage    `json:"usage,omitzero"`
	Priority Priority `json:"priority,omitempty"`
	QoS      QoS      `json:"qos,omitempty"`
}

// Forecast is an amount that is expected rather than measured.
type Forecast struct {
	// +optional
	Resource Usage `json:"resource,omitzero"`
}

// Collection is a CollectPolicy as it is acted on: complete, and within the limits.
// +kubebuilder:object:generate=false
type Collection struct {
	ReportEvery, AverageOver time.Duration
	Windows                  []time.Duration
	PageCache                bool
}

// WithDefaults returns a copy that has every field.
func (s NodeMetricSpec) WithDefaults() NodeMetricSpec {
	policy := s.CollectPolicy.DeepCopy()
	if policy == nil {
		policy = &CollectPolicy{}
	}
	if policy.ReportIntervalSeconds == nil {
		policy.ReportIntervalSeconds = number(60)
	}
	if policy.AggregateDurationSeconds == nil {
		policy.AggregateDurationSeconds = number(300)
	}
	if policy.NodeAggregatePolicy == nil || policy.NodeAggregatePolicy.Durations == nil {
		policy.NodeAggregatePolicy = &AggregatePolicy{Durations: []metav1.Duration{{Duration: 5 * time.Minute}, {Duration: 10 * time.Minute}, {Duration: 30 * time.Minute}}}
	}
	if policy.NodeMemoryCollectPolicy == "" {
		policy.NodeMemoryCollectPolicy = WithoutPageCache
	}
	return NodeMetricSpec{CollectPolicy: policy}
}

// Collection applies the defaults and the limits. The upper ones bound the samples that an agent must keep.
func (s NodeMetricSpec) Collection() Collection {
	policy := s.WithDefaults().CollectPolicy
	c := Collection{
		ReportEvery: time.Duration(min(max(*policy.ReportIntervalSeconds, 30), 86400)) * time.Second,
		AverageOver: time.Duration(min(max(*policy.AggregateDurationSeconds, 60), 3600)) * time.Second,
		PageCache:   policy.NodeMemoryCollectPolicy == WithPageCache,
	}
	for _, window := range policy.NodeAggregatePolicy.Durations {
		if window.Duration > 0 {
			c.Windows = append(c.Windows, min(window.Duration, 24*time.Hour))
		}
	}
	return c
}

// Stale reports whether three reports in a row have failed to come.
func (m *NodeMetric) Stale(now time.Time) bool {
	return m.Status.UpdateTime != nil && now.Sub(m.Status.UpdateTime.Time) > 3*m.Spec.Collection().ReportEvery
}
