package integration

import (
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// boundAsPromised waits for the job's pods, checks that the scheduler accepted the first choice, and returns their nodes, sorted.
func (w *world) boundAsPromised(job string, pods int) []string {
	w.Helper()
	w.runs(job, pods, 0)
	var nodes []string
	for _, pod := range w.pods(job) {
		w.must(errors.Join(
			want("node of "+pod.Name, pod.Spec.NodeName, pod.Annotations[gangapi.AnnotationPromisedNode]),
			want("pinned", pod.Spec.Affinity != nil && pod.Spec.Affinity.NodeAffinity != nil, true),
		))
		nodes = append(nodes, pod.Spec.NodeName)
	}
	w.must(want("rollbacks", get[gangapi.PodGang](w, job+"-0").Status.Rollbacks, 0))
	slices.Sort(nodes)
	return nodes
}

func TestMembersOfDifferentSizesFillTheNodesExactly(t *testing.T) {
	w := withAgent(t)
	w.addNodes(2)
	// Only 4+2+2 and 3+3+2 works. Largest first, into the first node with room, does not find it.
	w.create(newSet("s", w.clique("two", 3, 3, 2), w.clique("three", 2, 2, 3), w.clique("four", 1, 1, 4)))
	w.boundAsPromised("s", 6)
}

// In each case two small pods would share the first node, but for a rule.
func TestPlacementAgreesWithTheScheduler(t *testing.T) {
	t.Parallel()
	const pool = "example.com/pool"
	inPool := func(node *corev1.Node) { node.Labels[pool] = "a" }
	poolTerms := &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
		{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: pool, Operator: corev1.NodeSelectorOpIn, Values: []string{"b"}}}},
		{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: pool, Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}}}},
	}}
	tests := map[string]struct {
		// rule is added to the pods, and waits is what the gang says while there is one plain node.
		rule  func(*world, *corev1.PodSpec)
		first func(*corev1.Node)
		waits string
		// second is the node that ends the wait, and spread says that only one pod goes there.
		second func(*corev1.Node)
		spread bool
	}{
		"node selector": {
			rule:  func(_ *world, spec *corev1.PodSpec) { spec.NodeSelector[pool] = "a" },
			waits: "node selector", second: inPool,
		},
		"node affinity": {
			rule: func(_ *world, spec *corev1.PodSpec) {
				spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: poolTerms.DeepCopy()}}
			},
			waits: "selector or affinity", second: inPool,
		},
		"taints": {
			rule: func(_ *world, spec *corev1.PodSpec) {
				spec.Tolerations = []corev1.Toleration{{Key: pool, Value: "ours"}}
			},
			first: poolTaint(pool, "theirs"), waits: "the taint " + pool + "=theirs:NoSchedule", second: poolTaint(pool, "ours"),
		},
		"host ports": {
			rule: func(_ *world, spec *corev1.PodSpec) {
				spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8080}}
			},
			waits: "their host ports", spread: true,
		},
		"anti-affinity": {
			rule: func(_ *world, spec *corev1.PodSpec) {
				spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: ownJobTerm(corev1.LabelHostname)}}
			},
			waits: "their anti-affinity", spread: true,
		},
		"volume affinity": {
			rule: func(w *world, spec *corev1.PodSpec) {
				spec.Volumes = []corev1.Volume{w.boundVolume(poolTerms.DeepCopy())}
			},
			waits: "cannot reach its volumes", second: inPool,
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			w := withAgent(t)
			addNode := func(change func(*corev1.Node)) string {
				if change == nil {
					return w.addNodes(1)[0]
				}
				return w.addNodes(1, change)[0]
			}
			first := addNode(tc.first)
			set := newSet("s", w.clique("w", 2, 2, 1))
			tc.rule(w, &set.Spec.Template.Cliques[0].Spec.PodSpec)
			w.create(set)
			w.gangWaits("s-0", gangapi.ReasonNeverFits, tc.waits)

			second := addNode(tc.second)
			nodes := []string{second, second}
			if tc.spread {
				nodes[0] = first
			}
			w.must(same("nodes", w.boundAsPromised("s", 2), nodes))
		})
	}
}

func poolTaint(key, value string) func(*corev1.Node) {
	return func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: key, Value: value, Effect: corev1.TaintEffectNoSchedule}}
	}
}

func ownJobTerm(topologyKey string) []corev1.PodAffinityTerm {
	return []corev1.PodAffinityTerm{{TopologyKey: topologyKey, LabelSelector: &metav1.LabelSelector{MatchLabels: kube.JobLabels("s")}}}
}

// boundVolume makes a claim that is bound to a volume which only some nodes reach.
func (w *world) boundVolume(nodes *corev1.NodeSelector) corev1.Volume {
	w.Helper()
	size := corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}
	modes := []corev1.PersistentVolumeAccessMode{corev1.ReadWriteMany}
	w.createClusterWide(&corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: w.ns}, Spec: corev1.PersistentVolumeSpec{
		Capacity: size, AccessModes: modes, NodeAffinity: &corev1.VolumeNodeAffinity{Required: nodes},
		PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/data"}},
	}})
	w.eventually("the volume is available", func() error {
		return want("phase", get[corev1.PersistentVolume](w, w.ns).Status.Phase, corev1.VolumeAvailable)
	})
	w.create(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: modes, Resources: corev1.VolumeResourceRequirements{Requests: size}, VolumeName: w.ns, StorageClassName: ptr.To(""),
	}})
	w.eventually("the claim is bound", func() error {
		return want("phase", get[corev1.PersistentVolumeClaim](w, "data").Status.Phase, corev1.ClaimBound)
	})
	return corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}
}
