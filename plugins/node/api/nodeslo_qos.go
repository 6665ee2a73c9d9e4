package api

import "k8s.io/apimachinery/pkg/util/intstr"

// QoSStrategy has the settings of each class of service, and of the root cgroup.
type QoSStrategy struct {
	Policies   *QoSPolicies `json:"policies,omitempty"`
	LSR        *ClassQoS    `json:"lsrClass,omitempty"`
	LS         *ClassQoS    `json:"lsClass,omitempty"`
	BE         *ClassQoS    `json:"beClass,omitempty"`
	System     *ClassQoS    `json:"systemClass,omitempty"`
	CgroupRoot *ClassQoS    `json:"cgroupRoot,omitempty"`
}

// QoSPolicies choose among mechanisms.
type QoSPolicies struct {
	// CPU is groupIdentity or coreSched.
	CPU string `json:"cpuPolicy,omitempty"`
	// Network is tc or terway-qos.
	Network string `json:"netQOSPolicy,omitempty"`
}

// ClassQoS is one class's settings, by resource.
type ClassQoS struct {
	CPU     *CPUQoS     `json:"cpuQOS,omitempty"`
	Memory  *MemoryQoS  `json:"memoryQOS,omitempty"`
	Resctrl *ResctrlQoS `json:"resctrlQOS,omitempty"`
	BlockIO *BlockIOQoS `json:"blkioQOS,omitempty"`
	Network *NetworkQoS `json:"networkQOS,omitempty"`
}

// CPUQoS ranks a class in the kernel's scheduler.
type CPUQoS struct {
	Enable        *bool  `json:"enable,omitempty"`
	GroupIdentity *int64 `json:"groupIdentity,omitempty"`
	SchedIdle     *int64 `json:"schedIdle,omitempty"`
	CoreExpeller  *bool  `json:"coreExpeller,omitempty"`
}

// MemoryQoS says how a class's memory is protected and reclaimed.
type MemoryQoS struct {
	Enable *bool `json:"enable,omitempty"`
	// +kubebuilder:validation:Minimum=0
	MinLimitPercent *int64 `json:"minLimitPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	LowLimitPercent *int64 `json:"lowLimitPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	ThrottlingPercent *int64 `json:"throttlingPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	WmarkRatio *int64 `json:"wmarkRatio,omitempty"`
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=1000
	WmarkScalePermill *int64 `json:"wmarkScalePermill,omitempty"`
	// +kubebuilder:validation:Minimum=-25
	// +kubebuilder:validation:Maximum=50
	WmarkMinAdj     *int64 `json:"wmarkMinAdj,omitempty"`
	PriorityEnable  *int64 `json:"priorityEnable,omitempty"`
	Priority        *int64 `json:"priority,omitempty"`
	OOMKillGroup    *int64 `json:"oomKillGroup,omitempty"`
	PageCacheEnable *bool  `json:"pageCacheEnable,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	PageCacheLimitPercent *int64 `json:"pageCacheLimitPercent,omitempty"`
	PageCacheLimitSize    *int64 `json:"pageCacheLimitSize,omitempty"`
	PageCacheReclaimSync  *bool  `json:"pageCacheReclaimSync,omitempty"`
}

// ResctrlQoS is a class's share of the last-level cache and of memory bandwidth.
type ResctrlQoS struct {
	Enable *bool `json:"enable,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CATRangeStartPercent *int64 `json:"catRangeStartPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	CATRangeEndPercent *int64 `json:"catRangeEndPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	MBAPercent *int64 `json:"mbaPercent,omitempty"`
}

// NetworkQoS is a class's bandwidth: a number is a percentage of the node's, and a string is bits per second.
type NetworkQoS struct {
	Enable *bool `json:"enable,omitempty"`
	// +kubebuilder:default=0
	IngressRequest *intstr.IntOrString `json:"ingressRequest,omitempty"`
	// +kubebuilder:default=100
	IngressLimit *intstr.IntOrString `json:"ingressLimit,omitempty"`
	// +kubebuilder:default=0
	EgressRequest *intstr.IntOrString `json:"egressRequest,omitempty"`
	// +kubebuilder:default=100
	EgressLimit *intstr.IntOrString `json:"egressLimit,omitempty"`
}

// BlockIOQoS limits a class's use of disks.
type BlockIOQoS struct {
	Enable *bool   `json:"enable,omitempty"`
	Blocks []Block `json:"blocks,omitempty"`
}

// Block is one device, volume group or pod volume.
type Block struct {
	Name string   `json:"name,omitempty"`
	Type string   `json:"type,omitempty"`
	IO   *BlockIO `json:"ioCfg,omitempty"`
}

// BlockIO holds a disk's limits, latency targets and cost model.
type BlockIO struct {
	// +kubebuilder:validation:Minimum=0
	ReadIOPS *int64 `json:"readIOPS,omitempty"`
	// +kubebuilder:validation:Minimum=0
	WriteIOPS *int64 `json:"writeIOPS,omitempty"`
	// +kubebuilder:validation:Minimum=0
	ReadBPS *int64 `json:"readBPS,omitempty"`
	// +kubebuilder:validation:Minimum=0
	WriteBPS *int64 `json:"writeBPS,omitempty"`
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=100
	IOWeightPercent *int64 `json:"ioWeightPercent,omitempty"`
	ReadLatency     *int64 `json:"readLatency,omitempty"`
	WriteLatency    *int64 `json:"writeLatency,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	ReadLatencyPercent *int64 `json:"readLatencyPercent,omitempty"`
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=100
	WriteLatencyPercent *int64 `json:"writeLatencyPercent,omitempty"`
	EnableUserModel     *bool  `json:"enableUserModel,omitempty"`
	// +kubebuilder:validation:Minimum=1
	ModelReadBPS *int64 `json:"modelReadBPS,omitempty"`
	// +kubebuilder:validation:Minimum=1
	ModelWriteBPS *int64 `json:"modelWriteBPS,omitempty"`
	// +kubebuilder:validation:Minimum=1
	ModelReadSeqIOPS *int64 `json:"modelReadSeqIOPS,omitempty"`
	// +kubebuilder:validation:Minimum=1
	ModelWriteSeqIOPS *int64 `json:"modelWriteSeqIOPS,omitempty"`
	// +kubebuilder:validation:Minimum=1
	ModelReadRandIOPS *int64 `json:"modelReadRandIOPS,omitempty"`
	// +kubebuilder:validation:Minimum=1
	ModelWriteRandIOPS *int64 `json:"modelWriteRandIOPS,omitempty"`
}
