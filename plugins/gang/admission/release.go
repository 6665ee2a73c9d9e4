package admission

import (
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// Release lifts one pod's gate.
type Release struct {
	Pod *corev1.Pod
	// Node is where the pod is assumed. It is empty if nobody looked for one.
	Node string
	// NotJudged names the rules for which the scheduler is left free to choose another node.
	NotJudged string
	// Domains limit that choice.
	Domains []Domain
	// RoomBy is when the pods that are evicted for this one should be gone, or zero.
	RoomBy time.Time
}

// Apply returns the pod as it must be after the release: with its record, pinned, and without the gate.
func (r Release) Apply(attempt int32, now time.Time) *corev1.Pod {
	pod := r.Pod.DeepCopy()
	pod.Spec.SchedulingGates = nil
	// A template that was copied from a running pod brings these along.
	delete(pod.Annotations, api.AnnotationPromisedNode)
	delete(pod.Annotations, api.AnnotationNotJudged)
	delete(pod.Annotations, api.AnnotationRoomBy)
	if r.Node == "" {
		return pod
	}
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, api.AnnotationPromisedNode, r.Node)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, api.AnnotationReleasedAt, now.UTC().Format(time.RFC3339))
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, api.AnnotationAttempt, strconv.Itoa(int(attempt)))
	if !r.RoomBy.IsZero() {
		pod.Annotations[api.AnnotationRoomBy] = r.RoomBy.UTC().Format(time.RFC3339)
	}
	if r.NotJudged == "" {
		podspec.Require(&pod.Spec, corev1.NodeSelectorTerm{MatchFields: is(metav1.ObjectNameField, r.Node)})
		return pod
	}
	pod.Annotations[api.AnnotationNotJudged] = r.NotJudged
	for _, d := range r.Domains {
		if term := (corev1.NodeSelectorTerm{MatchExpressions: is(d.Key, d.Value)}); d.Preferred {
			prefer(&pod.Spec, term)
		} else {
			podspec.Require(&pod.Spec, term)
		}
	}
	return pod
}

func is(key, value string) []corev1.NodeSelectorRequirement {
	return []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}}
}

func prefer(spec *corev1.PodSpec, term corev1.NodeSelectorTerm) {
	const strongest = 100
	terms := &podspec.NodeAffinity(spec).PreferredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, corev1.PreferredSchedulingTerm{Weight: strongest, Preference: term})
}

// release is what Apply records on a pod.
type release struct {
	node       string
	at, roomBy time.Time
	attempt    int32
	notJudged  string
}

// releaseOf returns nil for a pod that has no record.
func releaseOf(pod *corev1.Pod) *release {
	node := pod.Annotations[api.AnnotationPromisedNode]
	if node == "" || podspec.Gated(&pod.Spec) {
		return nil
	}
	at, timeErr := time.Parse(time.RFC3339, pod.Annotations[api.AnnotationReleasedAt])
	attempt, attemptErr := strconv.ParseInt(pod.Annotations[api.AnnotationAttempt], 10, 32)
	if timeErr != nil || attemptErr != nil {
		return nil
	}
	r := &release{node: node, at: at, attempt: int32(attempt), notJudged: pod.Annotations[api.AnnotationNotJudged]}
	if text := pod.Annotations[api.AnnotationRoomBy]; text != "" {
		r.roomBy, _ = time.Parse(time.RFC3339, text) // One that does not parse counts as none.
	}
	return r
}

// unjudged names what the search has to leave out for these pods, or returns "".
func (g *gang) unjudged(pods []*pod) string {
	if g.delegated != nil {
		return ""
	}
	const shown = 3
	var rules []string
	for _, p := range pods {
		rules = append(rules, p.Unjudged()...)
	}
	slices.Sort(rules)
	rules = slices.Compact(rules)
	return strings.Join(rules[:min(len(rules), shown)], ", ")
}
