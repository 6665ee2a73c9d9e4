package placement

import (
	"regexp"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/utils/ptr"
)

// The two comparisons of which nearly all device classes are made, once stripped of spaces and with one kind of quote.
var (
	driverIs    = regexp.MustCompile(`^device\.driver=="([\w.-]+)"$`)
	attributeIs = regexp.MustCompile(`^device\.attributes\["([\w.-]+)"\]\.(\w+)=="([\w.-]+)"$`)
	spaces      = regexp.MustCompile(`\s*(==|&&)\s*`)
)

// A deviceFilter is one comparison of a class's selectors.
type deviceFilter func(driver string, device *resourcev1.Device) bool

// filtersOf returns false for a class that only a CEL interpreter could judge.
func filtersOf(class *resourcev1.DeviceClass) (filters []deviceFilter, understood bool) {
	for _, selector := range class.Spec.Selectors {
		if selector.CEL == nil {
			return nil, false
		}
		expression := spaces.ReplaceAllString(strings.TrimSpace(selector.CEL.Expression), "$1")
		for comparison := range strings.SplitSeq(strings.ReplaceAll(expression, "'", `"`), "&&") {
			if m := driverIs.FindStringSubmatch(comparison); m != nil {
				filters = append(filters, func(driver string, _ *resourcev1.Device) bool { return driver == m[1] })
			} else if m := attributeIs.FindStringSubmatch(comparison); m != nil {
				filters = append(filters, hasAttribute(m[1], m[2], m[3]))
			} else {
				return nil, false
			}
		}
	}
	return filters, true
}

func hasAttribute(domain, name, value string) deviceFilter {
	return func(driver string, device *resourcev1.Device) bool {
		attribute, found := device.Attributes[resourcev1.QualifiedName(domain+"/"+name)]
		if !found && domain == driver {
			attribute = device.Attributes[resourcev1.QualifiedName(name)]
		}
		return ptr.Deref(attribute.StringValue, "") == value
	}
}

// countable reports whether a device is one node's, and is either free or taken.
func countable(slice *resourcev1.ResourceSlice, device *resourcev1.Device) bool {
	return ptr.Deref(slice.Spec.NodeName, "") != "" && len(device.ConsumesCounters) == 0 && !ptr.Deref(device.AllowMultipleAllocations, false)
}

func offLimits(taint resourcev1.DeviceTaint) bool {
	return taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
}

// plain reports whether a request is for a number of any devices of its class.
func plain(request *resourcev1.ExactDeviceRequest) bool {
	return request != nil && request.AllocationMode != resourcev1.DeviceAllocationModeAll && len(request.Selectors) == 0 &&
		len(request.Tolerations) == 0 && request.Capacity == nil && !ptr.Deref(request.AdminAccess, false)
}
