package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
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
	security := RestrictedContext()
	if pod := spec.SecurityContext; pod != nil && ptr.Deref(pod.RunAsUser, AgentUser) == 0 {
		// Otherwise no user is named, since some platforms assign their own.
		security.RunAsUser = ptr.To[int64](AgentUser)
	}
	// Equal requests and limits keep a Guaranteed pod Guaranteed, and so its CPUs pinned.
	resources := corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("100m"),
		corev1.ResourceMemory: resource.MustParse("64Mi"),
	}
	return corev1.Container{
		Name:                     Waiter,
		Image:                    image,
		Args:                     append([]string{"wait"}, args...),
		Resources:                corev1.ResourceRequirements{Requests: resources, Limits: resources},
		SecurityContext:          security,
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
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
	return slices.ContainsFunc(spec.InitContainers, func(c corev1.Container) bool { return c.Name == Waiter })
}
