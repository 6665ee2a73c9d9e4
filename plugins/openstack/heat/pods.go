package heat

import (
	"slices"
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
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// annotationInputs stands for what a pod reads only as it starts, so that a change there replaces it.
const annotationInputs = "grove.io/inputs"

// launcher starts the first of two programs that the image has. Distributions differ in their names, and keep the servers
// off the PATH or behind wrappers that want root. The images' own entry points are passed over, since Kolla's need sudo.
const launcher = `PATH=/usr/lib/rabbitmq/bin:$PATH:/usr/libexec:/usr/sbin
for name in "$1" "$2"; do
  if command -v "$name" >/dev/null; then shift 2; exec "$name" "$@"; fi
done
echo "the image has no program $1" >&2
exit 127`

// part is one of an instance's four programs.
type part struct {
	// app is the value of the label app.
	app string
	// name is that of the Pod or the ReplicaSet. The engines have no service and no port.
	name, service string
	port          int32
	init          []corev1.Container
	main          corev1.Container
}

func database(name string, spec api.EphemeralHeatSpec) part {
	common := []string{"--no-defaults", "--datadir=" + scratchDir + "/mysql", "--skip-name-resolve"}
	return part{
		app: "mariadb", name: databaseName(name), service: databaseName(name), port: databasePort,
		init: []corev1.Container{container("install", spec.MariaDBImageURL, "128Mi", launch("mariadb-install-db", "mysql_install_db", common...))},
		main: container("mariadb", spec.MariaDBImageURL, "256Mi", launch("mariadbd", "mysqld", append(common,
			"--bind-address=$(POD_IP)", "--port="+strconv.Itoa(databasePort), "--socket="+scratchDir+"/mysql.sock", "--pid-file="+scratchDir+"/mysql.pid",
			"--init-file="+secretDir+"/init.sql", "--max-connections=1024", "--max-allowed-packet=64M",
			"--innodb-flush-log-at-trx-commit=0", // nothing here outlives the pod
		)...)),
	}
}

func queue(name string, spec api.EphemeralHeatSpec) part {
	main := container("rabbitmq", spec.RabbitImageURL, "256Mi", launch("rabbitmq-server", "rabbitmq-server"))
	for _, setting := range [][2]string{
		{"RABBITMQ_NODE_IP_ADDRESS", "$(POD_IP)"},
		{"RABBITMQ_NODE_PORT", strconv.Itoa(queuePort)},
		{"RABBITMQ_CONFIG_FILE", secretDir + "/rabbitmq"},
		{"RABBITMQ_CONF_ENV_FILE", scratchDir + "/rabbitmq-env.conf"},
		{"RABBITMQ_ENABLED_PLUGINS_FILE", scratchDir + "/enabled_plugins"},
		{"RABBITMQ_MNESIA_BASE", scratchDir + "/mnesia"},
		{"RABBITMQ_LOG_BASE", scratchDir + "/log"},
		{"RABBITMQ_LOGS", "-"},
		// The node has no peers, so Erlang's own ports stay inside the pod.
		{"RABBITMQ_NODENAME", "rabbit@localhost"},
		{"ERL_EPMD_ADDRESS", "127.0.0.1"},
		{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-kernel inet_dist_use_interface {127,0,0,1}"},
	} {
		main.Env = append(main.Env, corev1.EnvVar{Name: setting[0], Value: setting[1]})
	}
	return part{app: "rabbitmq", name: queueName(name), service: queueName(name), port: queuePort, main: main}
}

func frontend(name string, spec api.EphemeralHeatSpec) part {
	main := container("heat", spec.HeatAPIImageURL, "256Mi", heatCommand("heat-api"))
	main.Env = append(main.Env, corev1.EnvVar{Name: "OS_HEAT_API__BIND_HOST", Value: "$(POD_IP)"}, corev1.EnvVar{Name: "PYTHONPATH", Value: configDir})
	return part{
		app: "heat", name: name, service: apiService(name), port: apiPort, main: main,
		init: []corev1.Container{container("db-sync", spec.HeatAPIImageURL, "128Mi", append(heatCommand("heat-manage"), "db_sync"))},
	}
}

func engines(name string, spec api.EphemeralHeatSpec) part {
	main := container("heat-engine", spec.HeatEngineImageURL, "512Mi", heatCommand("heat-engine"))
	// A request that comes before any engine listens is lost, and its sender waits ten minutes. An engine enters itself in the database once it listens.
	listed := append([]string{"/bin/sh", "-c", `"$@" service list | grep -q "^$(uname -n) "`, "sh"}, heatCommand("heat-manage")...)
	main.StartupProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: listed}}, PeriodSeconds: 5, TimeoutSeconds: 60, FailureThreshold: 60}
	return part{app: "heat-engine", name: name, main: main}
}

func launch(program, otherName string, args ...string) []string {
	return slices.Concat([]string{"/bin/sh", "-c", launcher, "sh", program, otherName}, args)
}

func heatCommand(program string) []string {
	return []string{program, "--config-file=" + configDir + "/heat.conf", "--config-file=" + secretDir + "/access.conf", "--config-file=" + configDir + "/custom.conf"}
}

func container(name, image, memory string, command []string) corev1.Container {
	security := podspec.RestrictedContext()
	security.ReadOnlyRootFilesystem = nil // the programs write to /tmp
	return corev1.Container{
		Name: name, Image: image, Command: command, WorkingDir: scratchDir, SecurityContext: security,
		Env: []corev1.EnvVar{
			{Name: "HOME", Value: scratchDir},
			{Name: "POD_IP", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "status.podIP"}}},
		},
		VolumeMounts: []corev1.VolumeMount{
			{Name: "config", MountPath: configDir, ReadOnly: true}, {Name: "secret", MountPath: secretDir, ReadOnly: true}, {Name: "scratch", MountPath: scratchDir},
		},
		Resources:                corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse(memory)}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// selector names the instance as well as the program, so that two instances never answer for each other.
func (pt part) selector(instance string) map[string]string {
	return map[string]string{"owner": "osp-director-operator", "cr": instance, "app": pt.app}
}

// template meets the restricted Pod Security level.
func (pt part) template(instance, inputs string, labels map[string]string) corev1.PodTemplateSpec {
	if pt.port != 0 {
		pt.main.Ports = []corev1.ContainerPort{{Name: pt.app, ContainerPort: pt.port}}
		pt.main.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(pt.port)}}, PeriodSeconds: 3}
	}
	user := ptr.To[int64](task.User)
	template := corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: kube.Merge(labels, pt.selector(instance)), Annotations: map[string]string{annotationInputs: inputs}},
		Spec: corev1.PodSpec{
			InitContainers: pt.init, Containers: []corev1.Container{pt.main},
			AutomountServiceAccountToken: ptr.To(false), EnableServiceLinks: ptr.To(false), TerminationGracePeriodSeconds: ptr.To[int64](1),
			NodeSelector:    map[string]string{corev1.LabelOSStable: "linux"},
			SecurityContext: &corev1.PodSecurityContext{RunAsUser: user, RunAsGroup: user, FSGroup: user},
			Volumes: []corev1.Volume{
				{Name: "config", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: configName(instance)}}}},
				{Name: "secret", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: SecretName(instance), DefaultMode: ptr.To[int32](0o440)}}},
				{Name: "scratch", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
			},
		},
	}
	director.Annotate(&template, director.AnnotationHash, director.Hash(&template))
	return template
}
