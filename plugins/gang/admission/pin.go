package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
)

// Pin is how firmly a released pod is tied to its node. Node affinity cannot be changed afterwards.
type Pin int

const (
	// PinToNode requires the node.
	PinToNode Pin = iota
	// PinAgainstConsolidation also asks node autoscalers to leave the pod there, since its eviction would break its gang.
	PinAgainstConsolidation
	// PinToDomains only prefers the node, so that an autoscaler can move the pod and remove a node that is otherwise idle.
	PinToDomains
)

// ampleHeadroom is how many more like it must fit on a pod's node for it to count as small.
const ampleHeadroom = 10

// consolidationGuards are the annotations by which Karpenter and the cluster autoscaler spare a pod.
func consolidationGuards() map[string]string {
	return map[string]string{"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
}

// KeepGuards copies to a cached pod the annotations that a release must not override.
func KeepGuards(original, cached client.Object) {
	for key := range consolidationGuards() {
		if value, found := original.GetAnnotations()[key]; found {
			cached.SetAnnotations(kube.Merge(cached.GetAnnotations(), map[string]string{key: value}))
		}
	}
}

// pinFor is asked once the pod is assumed on its node.
func (q *queue) pinFor(g *gang, p *pod, node string) Pin {
	switch {
	case !q.Autoscaled:
		return PinToNode
	case finite(p.Object):
		return PinAgainstConsolidation
	case goesAnywhere(p.Object) && !g.anyGroup(awaitsSelectedPods) && q.capacity.at(atPresent).Headroom(p.Pod, node) >= ampleHeadroom:
		return PinToDomains
	case p.group.minimum > 1 || p.group.minimum == 1 && g.anyGroup(func(r *group) bool { return r != p.group && r.minimum > 0 }):
		return PinAgainstConsolidation
	default:
		return PinToNode
	}
}

// goesAnywhere reports whether a pod asks only for what every node has, whatever else runs there.
func goesAnywhere(pod *corev1.Pod) bool {
	spec := &pod.Spec
	for name := range quota.Requests(pod) {
		if name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage {
			return false
		}
	}
	hasHostPort := func(c corev1.Container) bool {
		return slices.ContainsFunc(c.Ports, func(p corev1.ContainerPort) bool { return p.HostPort != 0 })
	}
	return len(spec.ResourceClaims) == 0 && !slices.ContainsFunc(spec.Volumes, podspec.Constrains) &&
		!slices.ContainsFunc(slices.Concat(spec.InitContainers, spec.Containers), hasHostPort) && !podspec.SelectsPods(spec)
}

// awaitsSelectedPods reports whether a group's unbound pods may be refused if another member goes elsewhere.
func awaitsSelectedPods(r *group) bool {
	return slices.ContainsFunc([][]*pod{r.gated, r.released}, func(pods []*pod) bool { return len(pods) > 0 && podspec.SelectsPods(&pods[0].Object.Spec) })
}

func (r Release) pin(pod *corev1.Pod) {
	onNode := corev1.NodeSelectorTerm{MatchFields: is(metav1.ObjectNameField, r.Node)}
	if r.Pin == PinToDomains {
		const strongest = 100
		preferred := &podspec.NodeAffinity(&pod.Spec).PreferredDuringSchedulingIgnoredDuringExecution
		*preferred = append(*preferred, corev1.PreferredSchedulingTerm{Weight: strongest, Preference: onNode})
		for _, d := range r.Domains {
			podspec.Require(&pod.Spec, corev1.NodeSelectorTerm{MatchExpressions: is(d.Key, d.Value)})
		}
		return
	}
	podspec.Require(&pod.Spec, onNode)
	if r.Pin == PinAgainstConsolidation {
		// The pod's own word stands.
		pod.Annotations = kube.Merge(consolidationGuards(), pod.Annotations)
	}
}

func is(key, value string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}}
}
