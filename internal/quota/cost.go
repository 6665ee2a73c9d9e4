// Package quota counts what pods use of their namespace's ResourceQuotas. The API server
// judges pod by pod, so two gangs could each get half of a quota and wait for ever.
package quota

import (
	"fmt"
	"maps"
	"slices"
	"sort"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
)

// Cost is an amount of each quota's resources, by the quota's name. Its methods return new ones.
type Cost map[string]corev1.ResourceList

// LimitsPods reports whether a quota limits anything that pods use.
func LimitsPods(quota *corev1.ResourceQuota) bool {
	for name := range quota.Spec.Hard {
		base := strings.TrimPrefix(strings.TrimPrefix(string(name), "requests."), "limits.")
		if slices.Contains([]string{"pods", "count/pods", "cpu", "memory", "ephemeral-storage"}, base) ||
			strings.HasPrefix(base, corev1.ResourceHugePagesPrefix) || base != string(name) && strings.Contains(base, "/") {
			return true
		}
	}
	return false
}

// Of charges a pod to the quotas that cover it.
func Of(pod *corev1.Pod, quotas []*corev1.ResourceQuota) Cost {
	cost, usage := Cost{}, usageOf(pod)
	if kube.PodFinished(pod) || podspec.Held(pod) {
		usage = quotav1.Mask(usage, []corev1.ResourceName{"count/pods"})
	}
	for _, quota := range quotas {
		if charged := quotav1.RemoveZeros(quotav1.Mask(usage, quotav1.ResourceNames(quota.Spec.Hard))); len(charged) > 0 && covers(quota, pod) {
			cost[quota.Name] = charged
		}
	}
	return cost
}

// Hard is what the quotas allow in all.
func Hard(quotas []*corev1.ResourceQuota) Cost {
	hard := Cost{}
	for _, quota := range quotas {
		hard[quota.Name] = quota.Spec.Hard
	}
	return hard
}

// Unused is what the API server would accept now. Its count falls a moment after a pod has gone.
func Unused(quotas []*corev1.ResourceQuota) Cost {
	unused := Hard(quotas)
	for _, quota := range quotas {
		unused[quota.Name] = quotav1.Subtract(quota.Spec.Hard, quota.Status.Used)
	}
	return unused
}

// Plus adds count times another cost. The count may be negative.
func (c Cost) Plus(other Cost, count int) Cost {
	sum := Cost{}
	maps.Copy(sum, c)
	for quota, amounts := range other {
		sum[quota] = quotav1.Add(sum[quota], Times(amounts, count))
	}
	return sum
}

// Times multiplies each amount.
func Times(amounts corev1.ResourceList, count int) corev1.ResourceList {
	amounts = amounts.DeepCopy()
	for name, amount := range amounts {
		amount.Mul(int64(count))
		amounts[name] = amount
	}
	return amounts
}

// Holds returns how many times, up to a limit, another cost fits into this one.
func (c Cost) Holds(unit Cost, limit int) int {
	return sort.Search(limit, func(n int) bool { return Cost{}.Plus(unit, n+1).Exceeds(c) != nil })
}

// Shortage is a resource of which a quota has too little.
type Shortage struct {
	Quota        string
	Resource     corev1.ResourceName
	Needed, Left resource.Quantity
}

// Exceeds returns the first resource of which there is less than this cost, or nil.
func (c Cost) Exceeds(left Cost) *Shortage {
	for _, quota := range slices.Sorted(maps.Keys(c)) {
		if fits, short := quotav1.LessThanOrEqual(c[quota], left[quota]); !fits {
			name := slices.Min(short)
			shortage := &Shortage{Quota: quota, Resource: name, Needed: c[quota][name]}
			if amount := left[quota][name]; amount.Sign() > 0 {
				shortage.Left = amount
			}
			return shortage
		}
	}
	return nil
}

// Need is the start of a sentence.
func (s *Shortage) Need() string {
	return fmt.Sprintf("needs %s from ResourceQuota %s", kube.Amount(s.Resource, s.Needed), s.Quota)
}

func (s *Shortage) Error() string {
	return s.Need() + ", which has " + kube.Number(s.Resource, s.Left) + " left"
}

// Over is the sentence for a cost that exceeds Hard.
func (s *Shortage) Over() string {
	return s.Need() + ", which allows " + kube.Number(s.Resource, s.Left) + " in all"
}

// Exceeded reports whether the API server refused an object because a quota is full.
func Exceeded(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
}
