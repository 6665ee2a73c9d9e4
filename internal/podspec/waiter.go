package podspec

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	// Waiter is the init container that holds a pod back until its parents are ready.
	Waiter = "grove-initc"
	// AgentUser is the user of the agent's image.
	AgentUser = 65532

	waiterVolume = "grove-initc-token"
	// tokenSeconds is the shortest life that the API server grants. The kubelet renews the token.
	tokenSeconds = 600
)

// AddWaiter appends the init container that runs agent wait with these arguments.
// It brings its own token, so it works in pods that mount none.
func AddWaiter(spec *corev1.PodSpec, image string, args []string) {
	container := waiter(spec, image, args)
	container.VolumeMounts = []corev1.VolumeMount{{Name: waiterVolume, MountPath: "/var/run/secrets/kubernetes.io/serviceaccount", ReadOnly: true}}
	spec.InitContainers, spec.Volumes = append(spec.InitContainers, container), append(spec.Volumes, tokenVolume())
}

// AddNameWaiter appends the init container that waits for a DNS name to resolve, for which it needs no token.
func AddNameWaiter(spec *corev1.PodSpec, image, name string) {
	spec.InitContainers = append(spec.InitContainers, waiter(spec, image, []string{"--dns=" + name}))
}

func waiter(spec *corev1.PodSpec, image string, args []string) corev1.Container {
	security, pod := RestrictedContext(), ptr.Deref(spec.SecurityContext, corev1.PodSecurityContext{})
	if ptr.Deref(pod.RunAsUser, AgentUser) == 0 {
		// Otherwise no user is named, since some platforms assign their own.
		security.RunAsUser = ptr.To[int64](AgentUser)
	}
	// A restricted pod has a profile for all its containers or for each. OpenShift's anyuid refuses any.
	if pod.SeccompProfile != nil || !slices.ContainsFunc(spec.Containers, hasSeccompProfile) {
		security.SeccompProfile = nil
	}
	resources := waiterResources(spec)
	return corev1.Container{
		Name:                     Waiter,
		Image:                    image,
		Args:                     append([]string{"wait"}, args...),
		Resources:                corev1.ResourceRequirements{Requests: resources, Limits: resources.DeepCopy()},
		SecurityContext:          security,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func hasSeccompProfile(c corev1.Container) bool {
	return c.SecurityContext != nil && c.SecurityContext.SeccompProfile != nil
}

// waiterResources are both requests and limits, which keeps a Guaranteed pod Guaranteed, and so its CPUs pinned.
func waiterResources(spec *corev1.PodSpec) corev1.ResourceList {
	resources := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("64Mi")}
	if spec.Resources != nil || slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), burstable) {
		return resources
	}
	// The static memory manager gives each container of a Guaranteed pod the fewest NUMA nodes that hold it, and a node that
	// serves one alone serves none that spans several. So the waiter asks for as much as the largest, which takes it over.
	for _, c := range spec.Containers {
		for name, amount := range c.Resources.Limits {
			if (name == corev1.ResourceMemory || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)) && amount.Cmp(resources[name]) > 0 {
				resources[name] = amount
			}
		}
	}
	return resources
}

// burstable reports whether the container keeps its pod from being Guaranteed. A request that is left out is the limit.
func burstable(c corev1.Container) bool {
	return slices.ContainsFunc([]corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory}, func(name corev1.ResourceName) bool {
		limit := c.Resources.Limits[name]
		request, given := c.Resources.Requests[name]
		return limit.IsZero() || given && !request.Equal(limit)
	})
}

// FitWaiter brings the resources of the pod's Waiter, if it has one, within the bounds for containers.
func FitWaiter(spec *corev1.PodSpec, ranges []corev1.LimitRange) {
	at := slices.IndexFunc(spec.InitContainers, isWaiter)
	if at < 0 {
		return
	}
	resources := spec.InitContainers[at].Resources
	for _, limitRange := range ranges {
		for _, bounds := range kube.Filter(limitRange.Spec.Limits, func(l corev1.LimitRangeItem) bool { return l.Type == corev1.LimitTypeContainer }) {
			for name, amount := range resources.Limits {
				if least := bounds.Min[name]; amount.Cmp(least) < 0 {
					amount = least
				}
				if most, bounded := bounds.Max[name]; bounded && amount.Cmp(most) > 0 {
					amount = most
				}
				resources.Requests[name], resources.Limits[name] = amount, amount
			}
		}
	}
}

// WithPullSecrets returns the given references, followed by those of the names that they lack.
func WithPullSecrets(given []corev1.LocalObjectReference, names []string) []corev1.LocalObjectReference {
	for _, name := range names {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(given, secret) {
			given = append(slices.Clip(given), secret)
		}
	}
	return given
}

// RestrictedContext meets the restricted Pod Security level by itself, whatever the pod's context says.
func RestrictedContext() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		RunAsNonRoot:             ptr.To(true),
		AllowPrivilegeEscalation: ptr.To(false),
		ReadOnlyRootFilesystem:   ptr.To(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

func tokenVolume() corev1.Volume {
	return corev1.Volume{Name: waiterVolume, VolumeSource: corev1.VolumeSource{
		Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token", ExpirationSeconds: ptr.To[int64](tokenSeconds)}},
			{ConfigMap: &corev1.ConfigMapProjection{
				LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"},
				Items:                []corev1.KeyToPath{{Key: "ca.crt", Path: "ca.crt"}},
			}},
			{DownwardAPI: &corev1.DownwardAPIProjection{Items: []corev1.DownwardAPIVolumeFile{
				{Path: "namespace", FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.namespace"}},
			}}},
		}},
	}}
}

// AwaitsParents reports whether the pod has a Waiter that has yet to let it through.
func AwaitsParents(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodPending {
		return false
	}
	for _, status := range pod.Status.InitContainerStatuses {
		if status.Name == Waiter {
			return status.State.Terminated == nil || status.State.Terminated.ExitCode != 0
		}
	}
	return HasWaiter(&pod.Spec)
}

// HasWaiter reports whether the pod has parents.
func HasWaiter(spec *corev1.PodSpec) bool {
	return slices.ContainsFunc(spec.InitContainers, isWaiter)
}

func isWaiter(c corev1.Container) bool { return c.Name == Waiter }
