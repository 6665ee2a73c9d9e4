package api

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// NodeSLO holds the service levels of the node of the same name. Grove enforces
// none of them: it measures the host applications, and passes the rest on.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
// +kubebuilder:subresource:status
type NodeSLO struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec overrides the defaults, field by field.
	// +optional
	Spec NodeSLOSpec `json:"spec,omitzero"`
	// Status has no fields.
	// +optional
	Status NodeSLOStatus `json:"status,omitzero"`
}

// NodeSLOList is a list of NodeSLOs.
//
// +kubebuilder:object:root=true
type NodeSLOList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NodeSLO `json:"items"`
}

// NodeSLOStatus is empty.
type NodeSLOStatus struct{}

// NodeSLOSpec is a node's service levels.
type NodeSLOSpec struct {
	// Thresholds say when best-effort pods would have to give way. Not enforced.
	Thresholds *Thresholds `json:"resourceUsedThresholdWithBE,omitempty"`
	// QoS holds kernel settings for each class of service. Not enforced.
	QoS *QoSStrategy `json:"resourceQOSStrategy,omitempty"`
	// CPUBurst says how far containers could exceed their CPU limits. Not enforced.
	CPUBurst *CPUBurst `json:"cpuBurstStrategy,omitempty"`
	// System holds kernel settings for the whole node. Not enforced.
	System *SystemStrategy `json:"systemStrategy,omitempty"`
	// Extensions are for other readers. Grove knows none.
	Extensions *runtime.RawExtension `json:"extensions,omitempty"`
	// HostApplications are processes outside pods, whose use the NodeMetric reports. The first 256 are measured.
	HostApplications []HostApplication `json:"hostApplications,omitempty"`
}

// HostApplication is a cgroup that belongs to no pod.
type HostApplication struct {
	// Name identifies it in the NodeMetric.
	Name     string   `json:"name,omitempty"`
	Priority Priority `json:"priority,omitempty"`
	QoS      QoS      `json:"qos,omitempty"`
	// CgroupPath says where it is. Without one it is looked for by its name and class of service.
	CgroupPath *CgroupPath `json:"cgroupPath,omitempty"`
	// Strategy has no fields.
	Strategy *HostApplicationStrategy `json:"strategy,omitempty"`
}

// HostApplicationStrategy is empty.
type HostApplicationStrategy struct{}

// CgroupPath is a directory in three parts, of which none may hold "..".
type CgroupPath struct {
	Base         CgroupBase `json:"base,omitempty"`
	ParentDir    string     `json:"parentDir,omitempty"`
	RelativePath string     `json:"relativePath,omitempty"`
}

// CgroupBase is where a path starts: CgroupRoot, which is the default, Kubepods, KubepodsBurstable or KubepodsBesteffort.
type CgroupBase string

// The bases.
const (
	BaseRoot       CgroupBase = "CgroupRoot"
	BaseKubepods   CgroupBase = "Kubepods"
	BaseBurstable  CgroupBase = "KubepodsBurstable"
	BaseBestEffort CgroupBase = "KubepodsBesteffort"
)

// Thresholds are the levels of use at which best-effort pods are throttled or evicted.
type Thresholds struct {
	Enable *bool `json:"enable,omitempty"`
	// CPUSuppressPolicy is cpuset or cfsQuota.
	CPUSuppressPolicy string `json:"cpuSuppressPolicy,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CPUSuppressThresholdPercent *int64 `json:"cpuSuppressThresholdPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CPUSuppressMinPercent *int64 `json:"cpuSuppressMinPercent,omitempty"`
	// CPUEvictPolicy is evictByRealLimit or evictByAllocatable.
	CPUEvictPolicy string `json:"cpuEvictPolicy,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CPUEvictThresholdPercent *int64 `json:"cpuEvictThresholdPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CPUEvictLowerPercent               *int64 `json:"cpuEvictLowerPercent,omitempty"`
	CPUEvictBESatisfactionLowerPercent *int64 `json:"cpuEvictBESatisfactionLowerPercent,omitempty"`
	CPUEvictBESatisfactionUpperPercent *int64 `json:"cpuEvictBESatisfactionUpperPercent,omitempty"`
	CPUEvictBEUsageThresholdPercent    *int64 `json:"cpuEvictBEUsageThresholdPercent,omitempty"`
	CPUEvictTimeWindowSeconds          *int64 `json:"cpuEvictTimeWindowSeconds,omitempty"`
	// +kubebuilder:validation:Minimum=0
	CPUAllocatableEvictThresholdPercent *int64 `json:"cpuAllocatableEvictThresholdPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	CPUAllocatableEvictLowerPercent *int64 `json:"cpuAllocatableEvictLowerPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MemoryEvictThresholdPercent *int64 `json:"memoryEvictThresholdPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MemoryEvictLowerPercent *int64 `json:"memoryEvictLowerPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MemoryAllocatableEvictThresholdPercent *int64 `json:"memoryAllocatableEvictThresholdPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MemoryAllocatableEvictLowerPercent *int64 `json:"memoryAllocatableEvictLowerPercent,omitempty"`
	EvictEnabledPriorityThreshold      *int32 `json:"evictEnabledPriorityThreshold,omitempty"`
	AllocatableEvictPriorityThreshold  *int32 `json:"allocatableEvictPriorityThreshold,omitempty"`
}

// CPUBurst is the leeway above CPU limits.
type CPUBurst struct {
	// Policy is none, cpuBurstOnly, cfsQuotaBurstOnly or auto.
	Policy string `json:"policy,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=10000
	CPUBurstPercent            *int64 `json:"cpuBurstPercent,omitempty"`
	CFSQuotaBurstPercent       *int64 `json:"cfsQuotaBurstPercent,omitempty"`
	CFSQuotaBurstPeriodSeconds *int64 `json:"cfsQuotaBurstPeriodSeconds,omitempty"`
	SharePoolThresholdPercent  *int64 `json:"sharePoolThresholdPercent,omitempty"`
}

// SystemStrategy tunes the kernel's memory reclaim and scheduler.
type SystemStrategy struct {
	MinFreeKbytesFactor       *int64             `json:"minFreeKbytesFactor,omitempty"`
	WatermarkScaleFactor      *int64             `json:"watermarkScaleFactor,omitempty"`
	MemcgReapBackGround       *int64             `json:"memcgReapBackGround,omitempty"`
	PageCacheLimitEnabled     *int64             `json:"pageCacheLimitEnabled,omitempty"`
	SchedFeatures             map[string]bool    `json:"schedFeatures,omitempty"`
	SchedGroupIdentityEnabled *int64             `json:"schedGroupIdentityEnabled,omitempty"`
	SchedIdleSaverWmark       *int64             `json:"schedIdleSaverWmark,omitempty"`
	TotalNetworkBandwidth     *resource.Quantity `json:"totalNetworkBandwidth,omitempty"`
}
