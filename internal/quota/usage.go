package quota

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Requests takes a limit for a request that is left out, as the API server has yet to in a template. The result must not be changed.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	if spec := &pod.Spec; len(spec.Containers) == 1 && len(spec.InitContainers)+len(spec.Overhead) == 0 && spec.Resources == nil {
		// There is nothing to sum, which takes ten times as long.
		resources := &spec.Containers[0].Resources
		for name := range resources.Limits {
			if _, requested := resources.Requests[name]; !requested {
				requests := maps.Clone(resources.Limits)
				maps.Copy(requests, resources.Requests)
				return requests
			}
		}
		return resources.Requests
	}
	requests := resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{})
	maps.Copy(requests, resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}))
	return requests
}

// usageOf lists a pod's resources under every name by which a quota may limit them.
func usageOf(pod *corev1.Pod) corev1.ResourceList {
	one := *resource.NewQuantity(1, resource.DecimalSI)
	usage := corev1.ResourceList{corev1.ResourcePods: one, "count/pods": one}
	for name, amount := range resourcehelper.PodLimits(pod, resourcehelper.PodResourcesOptions{}) {
		if !strings.Contains(string(name), "/") {
			usage["limits."+name] = amount
		}
	}
	for name, amount := range Requests(pod) {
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
		return bestEffort(pod)
	case corev1.ResourceQuotaScopeNotBestEffort:
		return !bestEffort(pod)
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

// bestEffort goes by the spec, since a template has no status.
func bestEffort(pod *corev1.Pod) bool {
	return quotav1.IsZero(quotav1.Mask(usageOf(pod), []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}))
}
