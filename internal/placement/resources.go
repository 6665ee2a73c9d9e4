package placement

import (
	"cmp"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// A request has CPU in thousandths of a core and all else in whole units,
// rounded up as kube-scheduler does. It is never zero.
type request struct {
	name   corev1.ResourceName
	amount int64
}

// requests are sorted by name.
type requests []request

func (rs requests) of(name corev1.ResourceName) int64 {
	if i, found := rs.find(name); found {
		return rs[i].amount
	}
	return 0
}

func (rs requests) find(name corev1.ResourceName) (int, bool) {
	return slices.BinarySearchFunc(rs, name, func(r request, name corev1.ResourceName) int { return cmp.Compare(r.name, name) })
}

func (rs *requests) set(name corev1.ResourceName, amount int64) {
	if i, found := rs.find(name); found {
		(*rs)[i].amount = amount
	} else {
		*rs = slices.Insert(*rs, i, request{name, amount})
	}
}

func podRequests(pod *corev1.Pod) requests {
	list := podspec.Requests(pod)
	result := make(requests, 0, len(list)+1)
	for name, q := range list {
		if q.Sign() > 0 {
			result.set(name, kube.ValueOf(name, q))
		}
	}
	result.set(corev1.ResourcePods, 1)
	return result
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
