package node

import (
	"fmt"
	"path"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
)

func podLabels() map[string]string { return map[string]string{kube.LabelName: Name} }

func daemonSet(in engine.Installation) (*appsv1.DaemonSet, error) {
	selector, err := nodeSelector(in.Options[optionSelector])
	if err != nil {
		return nil, fmt.Errorf("option %s: %w", optionSelector, err)
	}
	args, err := arguments(in.Options)
	if err != nil {
		return nil, err
	}
	pod := corev1.PodSpec{
		ServiceAccountName: Name,
		PriorityClassName:  Name,
		ImagePullSecrets:   in.PullSecrets,
		NodeSelector:       selector,
		// The nodes that matter most here, those with GPUs, are usually tainted.
		Tolerations:        []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		EnableServiceLinks: new(false),
		Containers:         []corev1.Container{container(in.Image, args)},
	}
	mountHost(&pod, in.Options[optionDir], in.Options[optionCertificate])
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: kube.SystemNamespace, Name: Name},
		Spec: appsv1.DaemonSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: podLabels()},
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{
				Type:          appsv1.RollingUpdateDaemonSetStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDaemonSet{MaxUnavailable: new(intstr.FromString("10%"))},
			},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: kube.Merge(podLabels(), map[string]string{install.LabelInstalledBy: install.InstalledBy})},
				Spec:       pod,
			},
		},
	}, nil
}

func arguments(options map[string]string) ([]string, error) {
	args := []string{"node", "--health-address=:8081", "--kubelet-address-type=" + options[optionAddressType], "--kubelet-verify=" + options[optionVerify]}
	if options[optionDir] == NoKubeletDir && options[optionCertificate] == "" {
		args = append(args, "--kubelet-dir="+NoKubeletDir)
	}
	if name := options[optionConfigMap]; name != "" {
		args = append(args, "--kubelet-ca-configmap="+name)
	}
	if text := options[optionAuthority]; text != "" {
		authority, err := certificates(text)
		if err != nil {
			return nil, fmt.Errorf("option %s: %w", optionAuthority, err)
		}
		args = append(args, "--kubelet-ca="+authority)
	}
	return args, nil
}

func container(image string, args []string) corev1.Container {
	probe := func(path string, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("health")}},
			PeriodSeconds: 10, TimeoutSeconds: 5, FailureThreshold: failures,
		}
	}
	return corev1.Container{
		Name:  "agent",
		Image: image,
		Args:  args,
		Env: []corev1.EnvVar{
			{Name: EnvNodeName, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "spec.nodeName"}}},
			// Go would otherwise keep caches and threads for each of a large machine's CPUs.
			{Name: "GOMAXPROCS", Value: "1"},
		},
		Ports: []corev1.ContainerPort{{Name: "health", ContainerPort: 8081, Protocol: corev1.ProtocolTCP}},
		Resources: corev1.ResourceRequirements{
			// With any request, it would get onto a full node only by preempting a job.
			Requests: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("0")},
			Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
		},
		LivenessProbe:            probe("/healthz", 12),
		ReadinessProbe:           probe("/readyz", 3),
		SecurityContext:          podspec.RestrictedContext(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// mountHost shows the pod what it reads of the node, and lets it write to none of that.
func mountHost(pod *corev1.PodSpec, kubeletDir, certificate string) {
	c := &pod.Containers[0]
	mount := func(name, from, at string, kind corev1.HostPathType) *corev1.VolumeMount {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: from, Type: &kind}}})
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: HostRoot + at, ReadOnly: true})
		return &c.VolumeMounts[len(c.VolumeMounts)-1]
	}
	for _, file := range []string{"cpuinfo", "meminfo", "stat"} {
		mount(file, "/proc/"+file, "/proc/"+file, corev1.HostPathFile)
	}
	mount("devices", "/sys/devices/system", "/sys/devices/system", corev1.HostPathDirectory)
	// In v1 each controller is a mount of its own, which readOnly alone does not reach.
	mount("cgroups", "/sys/fs/cgroup", "/sys/fs/cgroup", corev1.HostPathDirectory).RecursiveReadOnly = new(corev1.RecursiveReadOnlyIfPossible)
	switch {
	case certificate != "":
		mount("certificate", certificate, KubeletDir+"/pki/kubelet.crt", corev1.HostPathFile)
	case kubeletDir != NoKubeletDir:
		// Only some kubelets have a certificate there, and a missing file cannot be mounted. The keys beside it are root's alone, and the agent is not root.
		mount("certificate", path.Join(kubeletDir, "pki"), KubeletDir+"/pki", corev1.HostPathDirectoryOrCreate)
	}
}

// priorityClass keeps the agent from being preempted, and has it preempt nothing. Unlike system-node-critical, it needs no quota on GKE.
func priorityClass() *schedulingv1.PriorityClass {
	return &schedulingv1.PriorityClass{
		ObjectMeta: metav1.ObjectMeta{Name: Name}, Value: 1_000_000_000, PreemptionPolicy: new(corev1.PreemptNever),
		Description: "For the pods of the DaemonSet " + Name + ".",
	}
}
