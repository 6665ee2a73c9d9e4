package kube

import (
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// InBytes reports whether a resource is counted in bytes.
func InBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// MaxValue (8Pi) is beyond any node or quota. Larger quantities are cut to it, so that an absurd request cannot wrap around into one that fits.
const MaxValue = 1 << 53

// ValueOf counts CPU in thousandths of a core and all else in whole units, rounded up as kube-scheduler does.
func ValueOf(name corev1.ResourceName, q resource.Quantity) int64 {
	switch {
	case q.Cmp(QuantityOf(name, MaxValue)) > 0:
		return MaxValue
	case name == corev1.ResourceCPU:
		return q.MilliValue()
	default:
		return q.Value()
	}
}

// QuantityOf is the inverse of ValueOf.
func QuantityOf(name corev1.ResourceName, value int64) resource.Quantity {
	const kibi = 1024
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(value, resource.DecimalSI)
	case value%kibi == 0 && InBytes(name):
		return *resource.NewQuantity(value, resource.BinarySI)
	default:
		return *resource.NewQuantity(value, resource.DecimalSI)
	}
}

// Number writes a quantity for a sentence, with CPU in cores.
func Number(name corev1.ResourceName, q resource.Quantity) string {
	if name == corev1.ResourceCPU {
		return strconv.FormatFloat(float64(ValueOf(name, q))/1000, 'f', -1, 64)
	}
	return q.String()
}

// Amount writes a quantity and its resource for a sentence, as in 32Gi of memory, 1.5 CPU cores and 8 nvidia.com/gpu.
func Amount(name corev1.ResourceName, q resource.Quantity) string {
	return WithUnit(name, Number(name, q))
}

// WithUnit is Amount for a number that is already written. The name may be a key of a ResourceQuota.
func WithUnit(name corev1.ResourceName, number string) string {
	plain := corev1.ResourceName(strings.TrimPrefix(strings.TrimPrefix(string(name), "requests."), "limits."))
	switch {
	case InBytes(plain):
		return number + " of " + string(name)
	case name == corev1.ResourceCPU && number == "1":
		return "1 CPU core"
	case name == corev1.ResourceCPU:
		return number + " CPU cores"
	case name == corev1.ResourcePods && number == "1":
		return "1 pod"
	default:
		return number + " " + string(name)
	}
}
