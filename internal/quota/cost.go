// Package quota decides whether a gang's minimum fits its namespace's
// ResourceQuotas as a whole. The API server judges pod by pod, and gated pods
// count, so two gangs could each get half of a quota and wait for ever.
package quota

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Cost is what pods would use of each quota, by the quota's name.
type Cost map[string]corev1.ResourceList

// Add charges count copies of a pod to the quotas that cover it.
func (c Cost) Add(quotas []corev1.ResourceQuota, pod *corev1.Pod, count int) {
	usage := usageOf(pod)
	for i := range quotas {
		quota := &quotas[i]
		if !covers(quota, pod) {
			continue
		}
		for name := range quota.Spec.Hard {
			amount := usage[name].DeepCopy()
			if amount.IsZero() {
				continue
			}
			if c[quota.Name] == nil {
				c[quota.Name] = corev1.ResourceList{}
			}
			amount.Mul(int64(count))
			amount.Add(c[quota.Name][name])
			c[quota.Name][name] = amount
		}
	}
}

// usageOf lists a pod's resources under every name by which a quota may limit them.
func usageOf(pod *corev1.Pod) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	usage := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if !strings.Contains(string(name), "/") {
			usage["limits."+name] = amount
		}
		// In a template the server has not yet copied limits to missing requests.
		if _, ok := requests[name]; !ok {
			requests[name] = amount
		}
	}
	for name, amount := range requests {
		usage["requests."+name] = amount
		if !strings.Contains(string(name), "/") {
			usage[name] = amount
		}
	}
	return usage
}

func covers(quota *corev1.ResourceQuota, pod *corev1.Pod) bool {
	var scopes []corev1.ScopedResourceSelectorRequirement
	for _, scope := range quota.Spec.Scopes {
		scopes = append(scopes, corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: corev1.ScopeSelectorOpExists})
	}
	if quota.Spec.ScopeSelector != nil {
		scopes = append(scopes, quota.Spec.ScopeSelector.MatchExpressions...)
	}
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool { return !inScope(scope, pod) })
}

// inScope is false for scopes that it does not know, and so leaves them to the API server.
func inScope(scope corev1.ScopedResourceSelectorRequirement, pod *corev1.Pod) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
	case corev1.ResourceQuotaScopeBestEffort:
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return pod.Status.QOSClass != "" && pod.Status.QOSClass != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		class := pod.Spec.PriorityClassName
		return map[corev1.ScopeSelectorOperator]bool{
			corev1.ScopeSelectorOpIn:           slices.Contains(scope.Values, class),
			corev1.ScopeSelectorOpNotIn:        !slices.Contains(scope.Values, class),
			corev1.ScopeSelectorOpExists:       class != "",
			corev1.ScopeSelectorOpDoesNotExist: class == "",
		}[scope.Operator]
	default:
		return false
	}
}
