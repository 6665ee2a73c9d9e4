package placement

import (
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// maxAmount (8Pi) is beyond any node. Larger quantities are cut to it, so that
// an absurd request cannot wrap around into one that fits.
const maxAmount = 1 << 53

// amounts holds CPU in thousandths of a core and all else in whole units,
// rounded up as kube-scheduler does. It has no zero entries.
type amounts map[corev1.ResourceName]int64

func toAmounts(list corev1.ResourceList) amounts {
	result := make(amounts, len(list)+1)
	for name, q := range list {
		if q.Sign() > 0 {
			result[name] = toAmount(name, q)
		}
	}
	return result
}

func toAmount(name corev1.ResourceName, q resource.Quantity) int64 {
	if q.Cmp(toQuantity(name, maxAmount)) > 0 {
		return maxAmount
	}
	if name == corev1.ResourceCPU {
		return q.MilliValue()
	}
	return q.Value()
}

func toQuantity(name corev1.ResourceName, amount int64) resource.Quantity {
	switch {
	case name == corev1.ResourceCPU:
		return *resource.NewMilliQuantity(amount, resource.DecimalSI)
	case isBytes(name):
		return *resource.NewQuantity(amount, resource.BinarySI)
	default:
		return *resource.NewQuantity(amount, resource.DecimalSI)
	}
}

func isBytes(name corev1.ResourceName) bool {
	return name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage ||
		strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
}

// isDevice reports whether name is an extended resource, such as a GPU.
func isDevice(name corev1.ResourceName) bool {
	return strings.HasPrefix(string(name), resourcev1.ResourceDeviceClassPrefix) ||
		strings.Contains(string(name), "/") && !strings.Contains(string(name), corev1.ResourceDefaultNamespacePrefix)
}

// addCapped adds two amounts that are not negative, without overflow.
func addCapped(a, b int64) int64 {
	return a + min(b, math.MaxInt64-a)
}
