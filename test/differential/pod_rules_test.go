//go:build unix

package differential

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/podspec"
)

// podRules are those that a pod's own spec states.
func podRules() []rule {
	return []rule{
		{name: "resources", apply: (*scenario).resources},
		{name: "selectors", apply: (*scenario).selectors},
		{name: "taints", apply: (*scenario).taints},
		{name: "ports", apply: (*scenario).ports},
		{name: "packs", apply: (*scenario).packs},
		{name: "affinity", apply: (*scenario).affinity},
		{name: "anti-affinity", apply: (*scenario).antiAffinity},
		{name: "spread", apply: (*scenario).spread},
		{name: "spread with policies", apply: (*scenario).spreadWithPolicies},
	}
}

func (s *scenario) resources() {
	const gpu = "nvidia.com/gpu"
	for _, node := range s.nodes {
		node.Status.Allocatable[gpu] = quantity(pick(s, 0, 2, 4, 4))
		if s.oneIn(4) {
			node.Status.Allocatable[corev1.ResourcePods] = quantity(s.between(1, 2))
		}
	}
	for _, r := range s.subjects() {
		spec := &r.pod.Spec
		spec.Containers[0].Resources.Limits[gpu] = quantity(s.between(0, 3))
		switch s.IntN(4) {
		case 0:
			spec.InitContainers = []corev1.Container{container("init", s.between(2, 3))}
		case 1:
			spec.InitContainers = []corev1.Container{container("sidecar", 1), container("init", s.between(1, 2))}
			spec.InitContainers[0].RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
		case 2:
			spec.Resources = &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: quantity(s.between(2, 3))}}
		}
	}
}

func (s *scenario) selectors() {
	const generation = "generation"
	for _, node := range s.nodes {
		if !s.oneIn(4) {
			node.Labels[generation] = strconv.Itoa(s.between(1, 3))
		}
	}
	for _, r := range some(s, s.members()) {
		if s.oneIn(4) {
			r.pod.Spec.NodeSelector[s.zoneKey()] = pick(s, s.nodes...).Labels[s.zoneKey()]
			continue
		}
		required := &corev1.NodeSelector{}
		for range s.between(1, 2) {
			required.NodeSelectorTerms = append(required.NodeSelectorTerms, pick(s,
				term(generation, pick(s, corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn, corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt), "2"),
				term(generation, pick(s, corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist)),
				corev1.NodeSelectorTerm{MatchFields: term(metav1.ObjectNameField, corev1.NodeSelectorOpNotIn, pick(s, s.nodes...).Name).MatchExpressions},
			))
		}
		podspec.NodeAffinity(&r.pod.Spec).RequiredDuringSchedulingIgnoredDuringExecution = required
	}
}

func term(key string, operator corev1.NodeSelectorOperator, values ...string) corev1.NodeSelectorTerm {
	return corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: operator, Values: values}}}
}

func nodesWith(key, value string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term(key, corev1.NodeSelectorOpIn, value)}}
}

func (s *scenario) taints() {
	const key = "dedicated"
	for _, node := range some(s, s.nodes) {
		taint := corev1.Taint{Key: key, Value: pick(s, "x", "y"), Effect: pick(s, corev1.TaintEffectNoSchedule, corev1.TaintEffectNoExecute, corev1.TaintEffectPreferNoSchedule)}
		if node.Spec.Unschedulable = s.oneIn(4); node.Spec.Unschedulable {
			taint = corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}
		}
		node.Spec.Taints = []corev1.Taint{taint}
	}
	for _, r := range s.subjects() {
		r.pod.Spec.Tolerations = []corev1.Toleration{pick(s,
			corev1.Toleration{Key: key, Value: "x"},
			corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
			corev1.Toleration{Key: corev1.TaintNodeUnschedulable, Operator: corev1.TolerationOpExists},
			corev1.Toleration{Operator: corev1.TolerationOpExists},
		)}
	}
}

func (s *scenario) ports() {
	for _, r := range s.subjects() {
		r.pod.Spec.Containers[0].Ports = []corev1.ContainerPort{{
			ContainerPort: 80, HostPort: pick[int32](s, 80, 80, 81),
			Protocol: pick(s, corev1.ProtocolTCP, corev1.ProtocolTCP, corev1.ProtocolUDP), HostIP: pick(s, "", "", "192.0.2.1", "192.0.2.2"),
		}}
	}
}

func (s *scenario) packs() {
	for _, g := range s.gangs {
		g.pack.Required, g.pack.Preferred = pick(s, s.zoneKey(), s.rackKey(), ""), pick(s, s.hostKey(), "")
		for _, r := range g.roles {
			if g.pack.Required == "" || s.oneIn(3) {
				r.pack.Required = pick(s, s.rackKey(), s.hostKey())
			}
		}
	}
}

// peersOf selects a role's own pods, its gang's, or those of any other role.
func (s *scenario) peersOf(r *role) *metav1.LabelSelector {
	other, key := pick(s, r, r, pick(s, s.members()...), pick(s, append(s.members(), s.residents...)...)), pick(s, labelApp, labelRole)
	return &metav1.LabelSelector{MatchLabels: map[string]string{key: other.pod.Labels[key]}}
}

func (s *scenario) affinityTerm(r *role) corev1.PodAffinityTerm {
	t := corev1.PodAffinityTerm{LabelSelector: s.peersOf(r), TopologyKey: pick(s, s.zoneKey(), s.rackKey(), corev1.LabelHostname)}
	switch s.IntN(6) {
	case 0:
		t.Namespaces = some(s, s.namespaces())
	case 1:
		t.NamespaceSelector = &metav1.LabelSelector{}
	case 2, 3:
		t.NamespaceSelector = &metav1.LabelSelector{MatchLabels: map[string]string{labelTeam: pick(s, s.namespaces()...)}}
	}
	return t
}

func affinityOf(r *role) *corev1.Affinity {
	if r.pod.Spec.Affinity == nil {
		r.pod.Spec.Affinity = &corev1.Affinity{}
	}
	return r.pod.Spec.Affinity
}

func (s *scenario) affinity() {
	for _, r := range some(s, s.members()) {
		wanted := &corev1.PodAffinity{}
		for range pick(s, 1, 1, 1, 2) {
			wanted.RequiredDuringSchedulingIgnoredDuringExecution = append(wanted.RequiredDuringSchedulingIgnoredDuringExecution, s.affinityTerm(r))
		}
		if s.oneIn(4) {
			wanted.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.WeightedPodAffinityTerm{{Weight: 50, PodAffinityTerm: s.affinityTerm(r)}}
		}
		affinityOf(r).PodAffinity = wanted
	}
}

func (s *scenario) antiAffinity() {
	for _, r := range s.subjects() {
		t := s.affinityTerm(r)
		if _, byApp := t.LabelSelector.MatchLabels[labelApp]; byApp && s.oneIn(4) {
			t.MismatchLabelKeys = []string{labelRole}
		}
		affinityOf(r).PodAntiAffinity = &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{t}}
	}
}

func (s *scenario) spread() {
	for _, r := range some(s, s.members()) {
		r.pod.Spec.TopologySpreadConstraints = nil
		keys := []string{s.zoneKey(), s.rackKey(), s.hostKey()}
		for _, i := range s.Perm(len(keys))[:pick(s, 1, 1, 2)] {
			c := corev1.TopologySpreadConstraint{
				TopologyKey: keys[i], MaxSkew: pick[int32](s, 1, 1, 1, 2), LabelSelector: s.peersOf(r), WhenUnsatisfiable: corev1.DoNotSchedule,
			}
			switch _, byApp := c.LabelSelector.MatchLabels[labelApp]; s.IntN(8) {
			case 0:
				c.WhenUnsatisfiable = corev1.ScheduleAnyway
			case 1, 2:
				c.MinDomains = ptr.To(int32(s.between(2, 3)))
			case 3:
				if byApp {
					c.MatchLabelKeys = []string{labelRole}
				}
			}
			r.pod.Spec.TopologySpreadConstraints = append(r.pod.Spec.TopologySpreadConstraints, c)
		}
	}
}

// spreadWithPolicies brings the selectors or the taints that the policies are about.
func (s *scenario) spreadWithPolicies() {
	pick(s, s.selectors, s.taints)()
	s.spread()
	policy := func() *corev1.NodeInclusionPolicy {
		return ptr.To(pick(s, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore))
	}
	for _, r := range s.members() {
		for i := range r.pod.Spec.TopologySpreadConstraints {
			c := &r.pod.Spec.TopologySpreadConstraints[i]
			c.NodeAffinityPolicy, c.NodeTaintsPolicy = policy(), policy()
		}
	}
}
