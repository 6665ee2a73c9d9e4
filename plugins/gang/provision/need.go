package provision

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// podSet is some waiting pods that are alike.
type podSet struct {
	// sample is one of them as the cache has it, or else a pod of their template, which has no name.
	sample *corev1.Pod
	count  int64
	shape  string
}

// need is the pods that would complete a gang's minimum.
type need []podSet

// needOf takes the members by name. It returns nil unless all that the minimum lacks are gated, or have a template.
func needOf(g *api.PodGang, members map[string]*corev1.Pod) need {
	var n need
	for _, role := range g.Spec.PodGroups {
		var gated []*corev1.Pod
		lacks := int(role.MinReplicas)
		for _, ref := range role.PodReferences {
			switch pod := members[ref.Name]; {
			case pod == nil || kube.Deleting(pod):
			case podspec.Gated(&pod.Spec):
				gated = append(gated, pod)
			default:
				lacks--
			}
		}
		// Admission takes them in the same order.
		slices.SortFunc(gated, kube.ComparePods)
		if missing := lacks - len(gated); missing > 0 {
			template := g.Spec.Template(role.PodTemplate)
			if template == nil {
				return nil
			}
			gated = append(gated, slices.Repeat([]*corev1.Pod{template.Pod(g.Namespace, "")}, missing)...)
		}
		for _, pod := range gated[:max(lacks, 0)] {
			n = n.add(pod, shapeOf(pod, role.Name))
		}
	}
	return n
}

func (n need) add(pod *corev1.Pod, shape string) need {
	if i := slices.IndexFunc(n, func(s podSet) bool { return s.shape == shape }); i >= 0 {
		n[i].count++
		return n
	}
	return append(n, podSet{sample: pod, count: 1, shape: shape})
}

// shapeOf is the same for pods that a scheduler could not tell apart. Roles share
// a shape, since a request holds few, unless a rule may go by their labels.
func shapeOf(pod *corev1.Pod, role string) string {
	spec := pod.Spec
	spec.Hostname, spec.Subdomain = "", ""
	if a := spec.Affinity; len(spec.TopologySpreadConstraints) == 0 && (a == nil || (a.PodAffinity == nil && a.PodAntiAffinity == nil)) {
		role = ""
	}
	encoded, _ := json.Marshal(spec) //nolint:errchkjson // API types always encode
	return fmt.Sprintf("%x", sha256.Sum256(append(encoded, role...)))
}

// cost is what the pods that do not exist yet would add to the use of the quotas.
func (n need) cost(quotas []*corev1.ResourceQuota) (cost quota.Cost) {
	for _, s := range n {
		if s.sample.Name == "" {
			cost = cost.Plus(quota.Of(s.sample, quotas), int(s.count))
		}
	}
	return cost
}

func (n need) pods() (total int64) {
	for _, s := range n {
		total += s.count
	}
	return total
}

// digest changes when a request for this need would, but not when a pod is replaced by its like.
func (n need) digest(g *api.PodGang, class string) string {
	text := fmt.Appendln(nil, g.UID, class)
	for _, s := range n {
		text = fmt.Appendln(text, s.shape, s.count)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:4])
}
