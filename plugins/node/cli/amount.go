package cli

import (
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/kubectl-grove/grove/plugins/node/api"
)

// none stands in a cell whose value is not known, or does not exist.
const none = "-"

// Amount is some CPU and memory.
type Amount struct {
	MilliCPU    int64 `json:"milliCPU"`
	MemoryBytes int64 `json:"memoryBytes"`
}

func amountOf(list corev1.ResourceList) *Amount {
	if len(list) == 0 {
		return nil
	}
	return &Amount{list.Cpu().MilliValue(), list.Memory().Value()}
}

// used is nil for what has not been measured.
func used(u api.Usage) *Amount { return amountOf(u.Resources) }

func requested(pod *corev1.Pod) *Amount {
	return amountOf(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{UseStatusResources: true}))
}

func (a *Amount) plus(b *Amount) *Amount {
	switch {
	case a == nil:
		return b
	case b == nil:
		return a
	}
	return &Amount{a.MilliCPU + b.MilliCPU, a.MemoryBytes + b.MemoryBytes}
}

func (a *Amount) cpu() string {
	switch {
	case a == nil:
		return none
	case a.MilliCPU%1000 == 0:
		return strconv.FormatInt(a.MilliCPU/1000, 10)
	}
	return fmt.Sprintf("%dm", a.MilliCPU)
}

func (a *Amount) memory() string {
	if a == nil {
		return none
	}
	return size(a.MemoryBytes)
}

func size(bytes int64) string {
	const mebi, gibi = 1 << 20, 1 << 30
	switch {
	case bytes == 0:
		return "0"
	case bytes < mebi:
		return fmt.Sprintf("%dKi", bytes>>10)
	case bytes < gibi:
		return fmt.Sprintf("%.0fMi", float64(bytes)/mebi)
	}
	return strings.TrimSuffix(fmt.Sprintf("%.1f", float64(bytes)/gibi), ".0") + "Gi"
}

// shares gives a's CPU and memory as percentages of whole's.
func (a *Amount) shares(whole *Amount) (cpu, memory string) {
	if a == nil || whole == nil {
		return none, none
	}
	percent := func(part, whole int64) string {
		if whole <= 0 {
			return none
		}
		return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(whole))
	}
	return percent(a.MilliCPU, whole.MilliCPU), percent(a.MemoryBytes, whole.MemoryBytes)
}
