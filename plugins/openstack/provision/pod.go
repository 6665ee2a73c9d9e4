package provision

import (
	"crypto/sha256"
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
)

const (
	imageDir = "/srv"
	caDir    = "/etc/grove/ca"
)

func accountName(server *api.OpenStackProvisionServer) string {
	return server.Name + "-provisionserver"
}
func configName(server *api.OpenStackProvisionServer) string { return server.Name + "-httpd-config" }

func selector(server *api.OpenStackProvisionServer) map[string]string {
	const suffix = "-provisionserver-deployment"
	name := server.Name
	if len(name+suffix) > 63 {
		name = fmt.Sprintf("%.27s-%.4x", name, sha256.Sum256([]byte(name)))
	}
	return map[string]string{"deployment": name + suffix}
}

// settings reach the download through its environment, in which Kubernetes expands nothing.
func settings(server *api.OpenStackProvisionServer) map[string]string {
	return map[string]string{"IMAGE_URL": server.Spec.BaseImageURL, "IMAGE_CHECKSUM": server.Spec.BaseImageChecksum}
}

// podTemplate is on the node's network, and so runs only Grove's own image, with no privilege.
func podTemplate(server *api.OpenStackProvisionServer, image, iface string, labels map[string]string) corev1.PodTemplateSpec {
	container := func(name string, readOnly bool, args ...string) corev1.Container {
		return corev1.Container{
			Name: name, Image: image, Args: append([]string{"provision"}, args...),
			VolumeMounts:    []corev1.VolumeMount{{Name: "image", MountPath: imageDir, ReadOnly: readOnly}},
			SecurityContext: podspec.RestrictedContext(), TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("32Mi")},
			},
		}
	}
	volumes := []corev1.Volume{{Name: "image", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}}

	fetch := container("fetch", false, "fetch", "--dir="+imageDir, "--url=$(IMAGE_URL)", "--checksum=$(IMAGE_CHECKSUM)")
	fetch.EnvFrom = []corev1.EnvFromSource{{ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: configName(server)}}}}
	if name := server.Spec.CAConfigMap; name != "" {
		fetch.Args = append(fetch.Args, "--ca-dir="+caDir)
		fetch.VolumeMounts = append(fetch.VolumeMounts, corev1.VolumeMount{Name: "ca", MountPath: caDir, ReadOnly: true})
		volumes = append(volumes, corev1.Volume{Name: "ca", VolumeSource: corev1.VolumeSource{
			ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: name}},
		}})
	}

	port := server.Spec.Port
	serve := container("osp-httpd", true, "serve", "--dir="+imageDir, "--listen=:"+strconv.Itoa(int(port)), "--report-to="+server.Namespace+"/"+server.Name)
	if iface != "" {
		serve.Args = append(serve.Args, "--interface="+iface)
	} else {
		serve.Args = append(serve.Args, "--address=$(HOST_IP)")
		serve.Env = []corev1.EnvVar{{Name: "HOST_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.hostIP"}}}}
	}
	// The host port keeps the scheduler from putting another namespace's server on the same port of a node.
	serve.Ports = []corev1.ContainerPort{{Name: "http", ContainerPort: port, HostPort: port}}
	serve.ReadinessProbe = &corev1.Probe{
		ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/readyz", Port: intstr.FromString("http")}}, PeriodSeconds: 5,
	}

	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{
			Labels:      kube.Merge(labels, selector(server)),
			Annotations: map[string]string{"grove.io/image-hash": fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, settings(server))))},
		},
		Spec: corev1.PodSpec{
			HostNetwork: true, DNSPolicy: corev1.DNSClusterFirstWithHostNet, EnableServiceLinks: ptr.To(false),
			ServiceAccountName: accountName(server), NodeSelector: map[string]string{corev1.LabelOSStable: "linux"},
			InitContainers: []corev1.Container{fetch}, Containers: []corev1.Container{serve}, Volumes: volumes,
		},
	}
	director.Annotate(&template, director.AnnotationHash, director.Hash(&template))
	return template
}
