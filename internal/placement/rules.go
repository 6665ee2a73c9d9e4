package placement

import (
	"encoding/json"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// nodeRules is what a pod asks of a node itself, whatever runs there.
type nodeRules struct {
	// key is equal for equal rules.
	key         string
	required    nodeaffinity.RequiredNodeAffinity
	preferred   *nodeaffinity.PreferredSchedulingTerms
	volumes     []*nodeaffinity.LazyErrorNodeSelector
	tolerations []corev1.Toleration
}

func newNodeRules(pod *corev1.Pod, volumes []*corev1.NodeSelector) *nodeRules {
	rules := &nodeRules{required: nodeaffinity.GetRequiredNodeAffinity(pod), tolerations: pod.Spec.Tolerations}
	var affinity *corev1.NodeAffinity
	if pod.Spec.Affinity != nil {
		affinity = pod.Spec.Affinity.NodeAffinity
	}
	if affinity != nil && len(affinity.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		// Preferences that do not parse are left out.
		rules.preferred, _ = nodeaffinity.NewPreferredSchedulingTerms(affinity.PreferredDuringSchedulingIgnoredDuringExecution)
	}
	for _, selector := range volumes {
		rules.volumes = append(rules.volumes, nodeaffinity.NewLazyErrorNodeSelector(selector))
	}
	key, _ := json.Marshal([]any{pod.Spec.NodeSelector, affinity, volumes, rules.tolerations}) //nolint:errchkjson // these types always encode
	rules.key = string(key)
	return rules
}

// refusal says why the node is out of the question, if it is. Lasting reasons
// come first, so that no cordon is blamed on a node that would not do anyway.
// A selector that does not parse matches nothing, as in kube-scheduler.
func (r *nodeRules) refusal(n *node) (why Exclusion, refused bool) {
	if match, _ := r.required.Match(n.object); !match {
		return Exclusion{Reason: NodeAffinity}, true
	}
	for _, volume := range r.volumes {
		if match, _ := volume.Match(n.object); !match {
			return Exclusion{Reason: VolumeAffinity}, true
		}
	}
	if n.cordoned && !r.tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return Exclusion{Reason: Cordon}, true
	}
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect != corev1.TaintEffectPreferNoSchedule && !r.tolerates(taint) {
			return Exclusion{Reason: Taint, Detail: taint.ToString()}, true
		}
	}
	return Exclusion{}, false
}

// softTaints counts the PreferNoSchedule taints that the pod does not tolerate.
func (r *nodeRules) softTaints(n *node) int {
	count := 0
	for i := range n.taints {
		if taint := &n.taints[i]; taint.Effect == corev1.TaintEffectPreferNoSchedule && !r.tolerates(taint) {
			count++
		}
	}
	return count
}

func (r *nodeRules) preference(n *node) int64 {
	if r.preferred == nil {
		return 0
	}
	return r.preferred.Score(n.object)
}

func (r *nodeRules) tolerates(taint *corev1.Taint) bool {
	// A pod can only carry Lt or Gt where the cluster has them turned on.
	const comparisonOperators = true
	return corev1helpers.TolerationsTolerateTaint(logr.Discard(), r.tolerations, taint, comparisonOperators)
}
