package clientpod

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/roster"
)

const (
	home = "/home/cloud-admin"
	// inputs has a folder for each Secret and ConfigMap, under the names that client.sh expects.
	inputs     = "/mnt/grove"
	scriptName = "client.sh"
	kollaSrc   = "/var/lib/kolla/src"
)

type claim struct{ name, size, path string }

func claims() []claim {
	return []claim{{"hosts", "1G", inputs + "/hosts"}, {"cloud-admin", "4G", home}, {"kolla-src", "1G", kollaSrc}}
}

// attachment is an item of Multus's annotation.
type attachment struct {
	Name      string   `json:"name"`
	Namespace string   `json:"namespace"`
	IPs       []string `json:"ips"`
}

func podTemplate(c *api.OpenStackClient, image string, networks roster.Networks, host api.Host) (corev1.PodTemplateSpec, error) {
	env := environment(c, networks)
	volumes, mounts := volumesOf(c)
	container := func(name, step string, mounts []corev1.VolumeMount) corev1.Container {
		return corev1.Container{
			Name: name, Image: image, Command: []string{"/bin/sh", inputs + "/scripts/" + scriptName, step},
			Env: env, WorkingDir: home, VolumeMounts: mounts, TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		}
	}
	// The IdM administrator's password is for the enrolment only.
	lasting := slices.DeleteFunc(slices.Clone(mounts), func(m corev1.VolumeMount) bool { return m.Name == "idm" || m.Name == "hosts" })
	lasting = append(lasting, hostsFile())

	template := corev1.PodTemplateSpec{Spec: corev1.PodSpec{
		ServiceAccountName: account, AutomountServiceAccountToken: ptr.To(false), EnableServiceLinks: ptr.To(false),
		SecurityContext: &corev1.PodSecurityContext{RunAsUser: c.Spec.RunUID, RunAsGroup: c.Spec.RunGID, FSGroup: c.Spec.RunGID},
		InitContainers:  []corev1.Container{container("init", "prepare", mounts)},
		Containers:      []corev1.Container{container("openstackclient", "stay", lasting)},
		Volumes:         volumes,
	}}
	err := attach(&template, networks, host)
	director.Annotate(&template, director.AnnotationHash, director.Hash(&template))
	return template, err
}

func environment(c *api.OpenStackClient, networks roster.Networks) []corev1.EnvVar {
	env := []corev1.EnvVar{
		{Name: "HOME", Value: home},
		{Name: "OS_CLOUD", Value: strings.ReplaceAll(c.Spec.CloudName, "$", "$$")}, // Kubernetes would expand $(NAME)
		{Name: "FQDN", Value: c.Name + "." + networks.Config.Spec.DomainName},
	}
	if c.Spec.CAConfigMap != "" {
		for _, name := range []string{"OS_CACERT", "REQUESTS_CA_BUNDLE", "SSL_CERT_FILE"} {
			env = append(env, corev1.EnvVar{Name: name, Value: home + "/.ca-bundle.pem"})
		}
	}
	return env
}

func hostsFile() corev1.VolumeMount {
	return corev1.VolumeMount{Name: "hosts", MountPath: "/etc/hosts", SubPath: "hosts"}
}

// attach puts a pod on the cloud's networks, with a host's addresses and the cloud's name servers.
func attach(template *corev1.PodTemplateSpec, networks roster.Networks, host api.Host) error {
	var attachments []attachment
	for _, subnet := range networks.Subnets {
		net := networks.Nets[subnet]
		attachments = append(attachments, attachment{net.Name + "-static", net.Namespace, []string{host.IPAddresses[subnet]}})
	}
	attached, err := json.Marshal(attachments)
	if err != nil {
		return err
	}
	director.Annotate(template, "k8s.v1.cni.cncf.io/networks", string(attached))

	config := &networks.Config.Spec
	if len(config.DNSServers)+len(config.DNSSearchDomains) > 0 {
		template.Spec.DNSConfig = roster.PodDNS(config.DNSServers, config.DNSSearchDomains)
	}
	if len(config.DNSServers) > 0 {
		template.Spec.DNSPolicy = corev1.DNSNone
	}
	return nil
}

func volumesOf(c *api.OpenStackClient) (volumes []corev1.Volume, mounts []corev1.VolumeMount) {
	add := func(name, path string, source corev1.VolumeSource) {
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: source})
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: path})
	}
	for _, claim := range claims() {
		add(claim.name, claim.path, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: c.Name + "-" + claim.name}})
	}
	for _, input := range [][2]string{{"scripts", scriptsConfig}, {"inventory", c.Name + "-inventory"}, {"ca", c.Spec.CAConfigMap}} {
		if name, config := input[0], input[1]; config != "" {
			add(name, inputs+"/"+name, corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: config}}})
		}
	}
	for _, input := range [][2]string{{"ssh", c.Spec.DeploymentSSHSecret}, {"idm", c.Spec.IdmSecret}} {
		if name, secret := input[0], input[1]; secret != "" {
			add(name, inputs+"/"+name, corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: secret}})
		}
	}
	return volumes, mounts
}
