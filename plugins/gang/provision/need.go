package provision

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// podSet is some waiting pods that are alike.
type podSet struct {
	// sample is one of them as the cache has it, or else a pod of their template, which has no name.
	sample *corev1.Pod
	count  int64
	shape  string
	// group is the index of their pod group.
	group int
	// funded is zero for a gang of no queue.
	funded api.FundedPods
}

// need is the pods that would complete a gang's minimum, or, once that has nodes, those above it.
type need []podSet

// needOf takes the members of each group, in order. It returns nil unless all that the minimum lacks are gated, or have a template.
func needOf(g *api.PodGang, groups [][]*corev1.Pod) need {
	var n need
	for i, role := range g.Spec.PodGroups {
		var gated []*corev1.Pod
		lacks, absent := int(role.MinReplicas), max(role.Size()-len(groups[i]), 0)
		for _, pod := range groups[i] {
			switch {
			case kube.Deleting(pod):
			case !podspec.Gated(&pod.Spec):
				lacks--
			case len(pod.Spec.SchedulingGates) == 1:
				gated = append(gated, pod)
			}
		}
		template := g.Spec.Template(role.PodTemplate)
		if whole(g) {
			if lacks = len(gated); template != nil {
				lacks += absent
			}
		}
		var funded api.FundedPods
		if queue := g.Status.Queue; queue != nil {
			if funded = queue.AwaitingNodes[role.Name]; lacks > int(funded.Count) && !whole(g) {
				return nil
			}
			lacks = min(lacks, int(funded.Count))
		}
		add := func(pod *corev1.Pod, count int) {
			pod = inFlavor(pod, funded)
			n = append(n, podSet{sample: pod, count: int64(count), shape: shapeOf(pod, role.Name), group: i, funded: funded})
		}
		for _, pod := range gated[:min(max(lacks, 0), len(gated))] {
			add(pod, 1)
		}
		if missing := lacks - len(gated); missing > 0 {
			if template == nil {
				return nil
			}
			add(template.Pod(g.Namespace, ""), missing)
		}
	}
	return n.mergedBy(func(s podSet) string { return s.shape + strconv.Itoa(s.group) })
}

// inFlavor returns a pod as its release will leave it, so that the right pool of nodes grows.
func inFlavor(pod *corev1.Pod, funded api.FundedPods) *corev1.Pod {
	flavored := *pod
	podspec.AddNodeRules(&flavored.Spec, funded.NodeSelector, funded.Tolerations)
	return &flavored
}

// merged joins the like pods of different groups.
func (n need) merged() need { return n.mergedBy(func(s podSet) string { return s.shape }) }

func (n need) mergedBy(key func(podSet) string) (merged need) {
	at := map[string]int{}
	for _, s := range n {
		if i, seen := at[key(s)]; seen {
			merged[i].count += s.count
		} else {
			at[key(s)], merged = len(merged), append(merged, s)
		}
	}
	return merged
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

func (n need) pods() (total int64) {
	for _, s := range n {
		total += s.count
	}
	return total
}

// digest changes when a request for this need would, but not when a pod is replaced by its like.
func (n need) digest(g *api.PodGang) string {
	text := fmt.Appendln(nil, g.UID, classOf(g))
	for _, s := range n {
		text = fmt.Appendln(text, s.shape, s.count)
	}
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:4])
}

// withoutExpendable leaves out the groups for whose pods the cluster autoscaler neither adds a node nor keeps one.
// It goes by group, since a template may not know its priority. A minimum asks for all its pods or none.
func (n need) withoutExpendable(g *api.PodGang) need {
	expendable := map[int]bool{}
	for _, s := range n {
		if ptr.Deref(s.sample.Spec.Priority, 0) < placeholderPriority {
			expendable[s.group] = true
		}
	}
	if len(expendable) > 0 && !whole(g) {
		return nil
	}
	return kube.Filter(n, func(s podSet) bool { return !expendable[s.group] })
}

// need is nil too if somebody else has asked for the gang's nodes.
func (r *reconciler) need(ctx context.Context, g *api.PodGang) (need, error) {
	groups, err := members.Of(ctx, r.env.Client, g)
	if err != nil || booked(g, g) {
		return nil, err
	}
	for _, pod := range slices.Concat(groups...) {
		if booked(g, pod) {
			return nil, nil
		}
	}
	// Karpenter adds a node for a pod of any priority.
	if found, err := r.detector.autoscalers(ctx); err != nil || found == (autoscalers{karpenter: true}) {
		return needOf(g, groups), err
	}
	return needOf(g, groups).withoutExpendable(g), nil
}

// booked reports whether the gang or a member names somebody else's ProvisioningRequest, as Kueue has them do.
// That one brings the nodes of the first run, and no replacement for any of them.
func booked(g *api.PodGang, obj metav1.Object) bool {
	return obj.GetAnnotations()[podspec.AnnotationConsumesRequest] != "" && g.Status.WholeSince == nil && !g.Status.Restarting
}

func keepBooking(original, cached client.Object) {
	if request := podspec.ConsumedRequest(original.GetAnnotations()); request != "" {
		cached.SetAnnotations(kube.Merge(cached.GetAnnotations(), map[string]string{podspec.AnnotationConsumesRequest: request}))
	}
}
