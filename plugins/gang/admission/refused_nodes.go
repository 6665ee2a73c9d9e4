package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

const (
	// AvoidFor is how long a node that has failed a pod is chosen last.
	AvoidFor = 30 * time.Minute
	// These bound the status.
	maxRefusedNodes, maxRefusalLength = 32, 300
)

// refusals is what the model has learnt of nodes from the pods that could not run there.
type refusals struct {
	// rejected is by gang and then node. It outlives the pod, which its job may replace before the gang is evaluated.
	rejected map[key]map[string]api.RefusedNode
	// faulty has the time at which a node last failed a pod by its own fault.
	faulty map[string]time.Time
	// notReady nodes are tolerated by some pods, which would not start there.
	notReady sets.Set[string]
}

// observePod notes that a kubelet has failed a pod without starting it.
func (r *refusals) observePod(pod *corev1.Pod) {
	status := &pod.Status
	started := func(c corev1.ContainerStatus) bool { return c.State.Terminated != nil || c.State.Running != nil }
	if status.Phase != corev1.PodFailed || status.Reason == "" || pod.Annotations[api.AnnotationPromisedNode] == "" ||
		kube.PodCondition(pod, corev1.DisruptionTarget) != nil || status.Reason == "DeadlineExceeded" ||
		slices.ContainsFunc(status.ContainerStatuses, started) || slices.ContainsFunc(status.InitContainerStatuses, started) {
		return
	}
	gang, node := gangKeyOf(pod), pod.Spec.NodeName
	if r.rejected[gang] == nil {
		r.rejected[gang] = map[string]api.RefusedNode{}
	}
	r.rejected[gang][node] = api.RefusedNode{
		Name: node, Reason: api.RefusedByKubelet, Time: kube.Stamp(kube.BoundAt(pod)),
		// Other reasons, such as a forbidden sysctl, would follow the pod to every node.
		AllGangs: status.Reason == "UnexpectedAdmissionError" || strings.HasPrefix(status.Reason, "OutOf"),
		Message:  strings.TrimSuffix(fmt.Sprintf("the kubelet rejected pod %s: %s: %s", pod.Name, status.Reason, status.Message), ": "),
	}
}

func (r *refusals) observeNode(node *corev1.Node, deleted bool) {
	r.notReady.Delete(node.Name)
	if !deleted && (tainted(node, corev1.TaintNodeNotReady) || tainted(node, corev1.TaintNodeUnreachable)) {
		r.notReady.Insert(node.Name)
	}
}

func tainted(node *corev1.Node, key string) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == key })
}

func (r *refusals) expire(now time.Time) {
	maps.DeleteFunc(r.rejected, func(_ key, nodes map[string]api.RefusedNode) bool {
		maps.DeleteFunc(nodes, func(_ string, n api.RefusedNode) bool { return expired(n.Time.Time, now) })
		return len(nodes) == 0
	})
	maps.DeleteFunc(r.faulty, func(_ string, at time.Time) bool { return expired(at, now) })
}

func expired(at, now time.Time) bool { return !now.Before(at.Add(AvoidFor)) }

// learn brings the gang's status up to date, and tells all gangs of its faulty nodes.
func (r *refusals) learn(g *gang, now time.Time) {
	for _, n := range r.rejected[client.ObjectKeyFromObject(g.object)] {
		g.recordRefusal(n)
	}
	g.Status.RefusedNodes = kube.Filter(g.Status.RefusedNodes, func(n api.RefusedNode) bool { return !expired(n.Time.Time, now) })
	g.Status.RefusedNodeCount = int32(len(g.Status.RefusedNodes))
	for _, n := range g.Status.RefusedNodes {
		g.recheckAt(n.Time.Add(AvoidFor))
		if n.AllGangs {
			r.faulty[n.Name] = kube.Latest(r.faulty[n.Name], n.Time.Time)
		}
	}
}

// recordRefusal keeps the latest for each node, oldest first.
func (g *gang) recordRefusal(refused api.RefusedNode) {
	refused.Message = fmt.Sprintf("%.*s", maxRefusalLength, refused.Message)
	node, all := refused.Name, g.Status.RefusedNodes
	if !slices.ContainsFunc(all, func(n api.RefusedNode) bool { return n.Name == node && !n.Time.Before(&refused.Time) }) {
		all = append(kube.Filter(all, func(n api.RefusedNode) bool { return n.Name != node }), refused)
		slices.SortFunc(all, func(a, b api.RefusedNode) int {
			return cmp.Or(a.Time.Compare(b.Time.Time), cmp.Compare(a.Name, b.Name))
		})
		g.Status.RefusedNodes = all[max(len(all)-maxRefusedNodes, 0):]
		g.Status.RefusedNodeCount = int32(len(g.Status.RefusedNodes))
	}
}

// avoidRefused moves a placement off the nodes that have failed pods, as far as it can, and first off those that did so last.
func (q *queue) avoidRefused(g *gang, req placement.Request, nodes []string) []string {
	if len(q.refusals.faulty)+len(q.refusals.notReady)+len(g.Status.RefusedNodes) == 0 {
		return nodes
	}
	failedAt := maps.Clone(q.refusals.faulty)
	for _, n := range g.Status.RefusedNodes {
		failedAt[n.Name] = kube.Latest(failedAt[n.Name], n.Time.Time)
	}
	for node := range q.refusals.notReady {
		failedAt[node] = q.now
	}
	avoided := func(node string) bool { return !failedAt[node].IsZero() }
	if !slices.ContainsFunc(nodes, avoided) {
		return nodes
	}
	present := q.capacity.at(atPresent)
	var order []string
	for _, node := range present.Nodes() {
		order = append(order, node.Name)
	}
	slices.SortStableFunc(order, func(a, b string) int { return failedAt[a].Compare(failedAt[b]) })
	if better := present.PlaceOnFirst(req, order, slices.IndexFunc(order, avoided)); better != nil {
		return better
	}
	return nodes
}

// NotReady lists the nodes that are not ready, by name.
func (m *Model) NotReady() []string { return sets.List(m.refusals.notReady) }
