package workload

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// These keep a PodGang well below the size of an object. Past either, a template holds only what the pods request.
const (
	maxTemplateBytes     = 16 << 10
	maxGangTemplateBytes = 256 << 10
)

// templateList collects the distinct templates of one PodGang.
type templateList struct {
	spec *gangapi.PodGangSpec
	// stored is the PodGang as it exists, or nil.
	stored *gangapi.PodGang
	bytes  int
	// labelled says that the rules of some pod set may select the pods of any.
	labelled bool
}

// add returns the name of the pod set's template, or "" if it may not get pods.
func (l *templateList) add(set *PodSet, pod *corev1.Pod) string {
	if pod == nil {
		return ""
	}
	template := templateOf(pod)
	if l.labelled {
		template.Labels = pod.Labels
	}
	tolerateDevices(&template.Spec)
	template, size := named(template, set.Role)
	if l.spec.Template(template.Name) == nil && (size > maxTemplateBytes || l.bytes+size > maxGangTemplateBytes) {
		template, size = named(requestsOnly(template), set.Role+requestsOnlySuffix)
	}
	if l.spec.Template(template.Name) != nil {
		return template.Name
	}
	// The stored one may know what the API server adds.
	if l.stored != nil {
		template = ptr.Deref(l.stored.Spec.Template(template.Name), template)
	}
	l.spec.PodTemplates, l.bytes = append(l.spec.PodTemplates, template), l.bytes+size
	return template.Name
}

const requestsOnlySuffix = ".requests"

func named(template gangapi.PodTemplate, role string) (_ gangapi.PodTemplate, size int) {
	encoded, _ := json.Marshal(template) //nolint:errchkjson // API types always encode
	sum := sha256.Sum256(encoded)
	template.Name = hex.EncodeToString(sum[:4]) + "." + role
	return template, len(encoded)
}

// templateOf keeps what all pods of a pod set have in common, and what decides their nodes and their quota.
func templateOf(pod *corev1.Pod) gangapi.PodTemplate {
	from := &pod.Spec
	template := gangapi.PodTemplate{Spec: corev1.PodSpec{
		InitContainers: containersOf(from.InitContainers), Containers: containersOf(from.Containers),
		Resources: from.Resources, Overhead: from.Overhead, RuntimeClassName: from.RuntimeClassName,
		Priority: from.Priority, PriorityClassName: from.PriorityClassName, PreemptionPolicy: from.PreemptionPolicy,
		RestartPolicy: from.RestartPolicy, ActiveDeadlineSeconds: from.ActiveDeadlineSeconds, SchedulerName: from.SchedulerName,
		NodeSelector: from.NodeSelector, Affinity: from.Affinity, Tolerations: from.Tolerations, TopologySpreadConstraints: from.TopologySpreadConstraints,
		Volumes: kube.Filter(from.Volumes, podspec.Constrains),
		// A claim that is named may be one pod's alone.
		ResourceClaims: kube.Filter(from.ResourceClaims, func(c corev1.PodResourceClaim) bool { return c.ResourceClaimName == nil }),
	}}
	if podspec.SelectsPods(from) {
		template.Labels = pod.Labels
	}
	return template
}

func containersOf(containers []corev1.Container) []corev1.Container {
	trimmed := podspec.ForScheduling(containers)
	for i := range trimmed {
		// A node autoscaler is handed the template, and wants a valid one.
		trimmed[i].Image = containers[i].Image
		trimmed[i].Resources = withRequests(containers[i].Resources)
	}
	return trimmed
}

// withRequests takes a limit for a request that is left out, as the API server does.
func withRequests(r corev1.ResourceRequirements) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{Limits: r.Limits, Requests: withDefaults(r.Requests, r.Limits)}
}

func withDefaults(given, defaults corev1.ResourceList) corev1.ResourceList {
	if len(defaults) == 0 {
		return given
	}
	all := maps.Clone(defaults)
	maps.Copy(all, given)
	return all
}

// tolerateDevices does what many clusters do to each pod that asks for a device.
func tolerateDevices(spec *corev1.PodSpec) {
	for _, c := range spec.Containers {
		for _, name := range slices.Sorted(maps.Keys(c.Resources.Requests)) {
			if strings.Contains(string(name), "/") {
				spec.Tolerations = append(slices.Clip(spec.Tolerations),
					corev1.Toleration{Key: string(name), Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
			}
		}
	}
}

// requestsOnly accepts every node. The real pods are judged in full once they exist.
func requestsOnly(template gangapi.PodTemplate) gangapi.PodTemplate {
	spec := &template.Spec
	template.Labels, spec.NodeSelector, spec.Affinity, spec.TopologySpreadConstraints, spec.Volumes, spec.ResourceClaims = nil, nil, nil, nil, nil, nil
	spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return template
}
