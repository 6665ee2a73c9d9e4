package api

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// WithDefaults lays the spec over the defaults, and shares nothing with it. A field that
// is given wins at any depth, even with 0 or false, and a list replaces a list whole.
func (s NodeSLOSpec) WithDefaults() NodeSLOSpec {
	// No extension has a default, and only those that do are kept.
	s.Extensions = nil
	merged := defaultSLO()
	// Decoding into a value that is filled in is just such a merge.
	given, _ := json.Marshal(s) //nolint:errchkjson // numbers, strings and quantities
	_ = json.Unmarshal(given, &merged)

	// What is turned off must not look as if it had an effect.
	for _, class := range []*ClassQoS{merged.QoS.LSR, merged.QoS.LS, merged.QoS.BE} {
		neutral := neutralClass()
		if !*class.CPU.Enable {
			class.CPU = neutral.CPU
		}
		if !*class.Memory.Enable {
			class.Memory = neutral.Memory
		}
		if !*class.Resctrl.Enable {
			class.Resctrl = neutral.Resctrl
		}
	}
	return merged
}

func number(n int64) *int64 { return &n }

func defaultSLO() NodeSLOSpec {
	return NodeSLOSpec{
		Thresholds: &Thresholds{
			Enable:            new(false),
			CPUSuppressPolicy: "cpuset", CPUSuppressThresholdPercent: number(65),
			CPUEvictPolicy: "evictByRealLimit", MemoryEvictThresholdPercent: number(70),
		},
		CPUBurst: &CPUBurst{
			Policy: "none", CPUBurstPercent: number(1000), SharePoolThresholdPercent: number(50),
			CFSQuotaBurstPercent: number(300), CFSQuotaBurstPeriodSeconds: number(-1),
		},
		System: &SystemStrategy{TotalNetworkBandwidth: new(resource.MustParse("0"))},
		QoS: &QoSStrategy{
			Policies: &QoSPolicies{CPU: "groupIdentity", Network: "tc"},
			LSR:      sensitiveClass(), LS: sensitiveClass(), BE: bestEffortClass(), System: neutralClass(),
			CgroupRoot: &ClassQoS{BlockIO: &BlockIOQoS{Enable: new(false)}},
		},
	}
}

func neutralClass() *ClassQoS {
	none := intstr.FromInt32(0)
	return &ClassQoS{
		CPU: &CPUQoS{Enable: new(false), GroupIdentity: number(0), SchedIdle: number(0), CoreExpeller: new(false)},
		Memory: &MemoryQoS{
			Enable: new(false), MinLimitPercent: number(0), LowLimitPercent: number(0), ThrottlingPercent: number(0),
			WmarkRatio: number(0), WmarkScalePermill: number(50), WmarkMinAdj: number(0),
			PriorityEnable: number(0), Priority: number(0), OOMKillGroup: number(0),
		},
		Resctrl: &ResctrlQoS{Enable: new(false), CATRangeStartPercent: number(0), CATRangeEndPercent: number(100), MBAPercent: number(100)},
		BlockIO: &BlockIOQoS{Enable: new(false)},
		Network: &NetworkQoS{Enable: new(false), IngressRequest: new(none), IngressLimit: new(none), EgressRequest: new(none), EgressLimit: new(none)},
	}
}

func sensitiveClass() *ClassQoS {
	class := neutralClass()
	class.CPU.GroupIdentity, class.CPU.CoreExpeller = number(2), new(true)
	class.Memory.WmarkRatio, class.Memory.WmarkScalePermill, class.Memory.WmarkMinAdj = number(95), number(20), number(-25)
	return class
}

func bestEffortClass() *ClassQoS {
	class := neutralClass()
	class.CPU.GroupIdentity, class.Resctrl.CATRangeEndPercent = number(-1), number(30)
	class.Memory.WmarkRatio, class.Memory.WmarkScalePermill, class.Memory.WmarkMinAdj = number(95), number(20), number(50)
	return class
}
