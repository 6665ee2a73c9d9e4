package integration

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestAffinityAndSpreadAreJudgedAndBound(t *testing.T) {
	w := withAgent(t)
	// The label is this world's own, since a constraint that ignores node affinity counts every node that has it.
	zone := "example.com/" + w.ns
	inZone := func(name string) func(*corev1.Node) { return func(node *corev1.Node) { node.Labels[zone] = name } }
	a, b := w.addNodes(2, inZone("a")), w.addNodes(2, inZone("b"))

	app := func(name string) *metav1.LabelSelector {
		return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	}
	role := func(name string, pods int32, gpus int, near ...corev1.PodAffinityTerm) api.CliqueTemplate {
		clique := w.clique(name, pods, pods, gpus)
		clique.Labels = app(name).MatchLabels
		if len(near) > 0 {
			clique.Spec.PodSpec.Affinity = &corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: near}}
		}
		return clique
	}
	spread := func(name string, policy corev1.NodeInclusionPolicy, minDomains *int32) *api.PodCliqueSet {
		clique := role(name, 4, 0)
		clique.Spec.PodSpec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{{
			TopologyKey: zone, MaxSkew: 1, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: app(name), NodeAffinityPolicy: &policy, MinDomains: minDomains,
		}}
		return newSet(name, clique)
	}

	// The first pod of a group could start in zone a, where the second has no node.
	w.occupy(a[0], 1)
	low := w.server("low", 1, 8, w.priorityClass(-1))
	low.Spec.Template.Cliques[0].Spec.PodSpec.NodeSelector[corev1.LabelHostname] = b[0]
	w.create(low)
	w.runs("low", 1, 0)
	w.create(newSet("pair", role("pair", 2, 8, corev1.PodAffinityTerm{TopologyKey: zone, LabelSelector: app("pair")})))
	w.must(same("nodes of a group that preempts", w.boundAsPromised("pair", 2), b))
	w.must(w.Client.Delete(w.Context(), low))

	guest := role("guest", 1, 0, corev1.PodAffinityTerm{
		TopologyKey: zone, LabelSelector: app("pair"), NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{zone: "open"}},
	})
	w.create(newSet("guest", guest))
	w.create(newSet("roles", role("follower", 2, 4, corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: app("leader")}), role("leader", 1, 0)))
	sets := []*api.PodCliqueSet{
		spread("plain", corev1.NodeInclusionPolicyHonor, nil),
		spread("domains", corev1.NodeInclusionPolicyHonor, new(int32(2))),
		spread("ignore", corev1.NodeInclusionPolicyIgnore, nil),
	}
	for _, set := range sets {
		w.create(set)
	}
	w.must(same("nodes of a leader and its followers", w.boundAsPromised("roles", 3), slices.Repeat(a[1:], 3)))
	for _, set := range sets {
		nodes := w.boundAsPromised(set.Name, 4)
		w.must(want(set.Name+"'s pods in zone a", len(slices.DeleteFunc(nodes, func(node string) bool { return slices.Contains(b, node) })), 2))
	}

	w.gangWaits("guest-0", gangapi.ReasonWaitingForCapacity, "4 do not match its pod affinity")
	namespace := get[corev1.Namespace](w, w.ns)
	labelled := namespace.DeepCopy()
	maps.Copy(labelled.Labels, map[string]string{zone: "open"})
	w.must(w.Client.Patch(w.Context(), labelled, client.MergeFrom(namespace)))
	w.must(want("the guest is in zone b", slices.Contains(b, w.boundAsPromised("guest", 1)[0]), true))
}
