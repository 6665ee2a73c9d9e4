package clientpod

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

// Companion is a pod that works in a Client's stead: on the same networks under addresses of its own, and with the same files.
type Companion struct {
	Client   *api.OpenStackClient
	Networks roster.Networks
	Host     api.Host
	// Prepared says that the Client's pod has filled its volumes.
	Prepared bool
}

// Enrolment is where the companion finds the archive of the Client's FreeIPA files. It is empty if there is none.
func (c Companion) Enrolment() string {
	if c.Client.Spec.IdmSecret == "" {
		return ""
	}
	return kollaSrc + "/idm.tar"
}

// Shape makes a companion of a pod with one container.
func (c Companion) Shape(template *corev1.PodTemplateSpec) error {
	pod, container := &template.Spec, &template.Spec.Containers[0]
	volumes, mounts := volumesOf(c.Client)
	for i, volume := range volumes {
		switch {
		case volume.PersistentVolumeClaim == nil:
		case volume.Name != hostsFile().Name:
			pod.Volumes, container.VolumeMounts = append(pod.Volumes, volume), append(container.VolumeMounts, mounts[i])
		case c.Prepared: // any sooner, the kubelet would make a folder in the file's place
			pod.Volumes, container.VolumeMounts = append(pod.Volumes, volume), append(container.VolumeMounts, hostsFile())
		}
	}
	container.Env = slices.DeleteFunc(container.Env, func(v corev1.EnvVar) bool { return v.Name == "HOME" })
	container.Env = append(container.Env, environment(c.Client, c.Networks)...)
	// The volumes attach to one node at a time.
	pod.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
		LabelSelector: &metav1.LabelSelector{MatchLabels: api.OwnerSelector(c.Client)}, TopologyKey: corev1.LabelHostname,
	}}}}
	return attach(template, c.Networks, c.Host)
}
