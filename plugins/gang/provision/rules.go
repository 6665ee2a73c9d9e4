package provision

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// A placeholder has none of the labels of the gang's pods, by which Services and other pods' rules would select it.
// So a rule among those pods is put in terms of the placeholders' own labels.

// These keep a blueprint small. What is past them is left out.
const (
	maxNodeTerms = 64
	maxPorts     = 8
)

// addNodeRules adds the pod's node affinity, and that of its bound volumes.
func (s *site) addNodeRules(b *blueprint, from *corev1.PodSpec) {
	b.Spec.Affinity = &corev1.Affinity{NodeAffinity: ptr.Deref(from.Affinity, corev1.Affinity{}).NodeAffinity.DeepCopy()}
	for _, volume := range from.Volumes {
		if volume.PersistentVolumeClaim == nil || s.volumes[volume.PersistentVolumeClaim.ClaimName] == nil {
			continue
		}
		var terms []corev1.NodeSelectorTerm
		for _, also := range s.volumes[volume.PersistentVolumeClaim.ClaimName].NodeSelectorTerms {
			narrowed := &corev1.PodSpec{Affinity: b.Spec.Affinity.DeepCopy()}
			podspec.Require(narrowed, also)
			terms = append(terms, narrowed.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms...)
		}
		if len(terms) <= maxNodeTerms {
			podspec.NodeAffinity(&b.Spec).RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
		}
	}
}

// addPodAffinity adds the pod's own, or else its packs. The scheduler counts only the pods that match all of a pod's terms, so the two do not mix.
func (s *site) addPodAffinity(b *blueprint, set podSet) {
	terms := s.packTerms(b, set.group)
	if own := podspec.RequiredPodAffinity(&set.sample.Spec); len(own) > 0 {
		matches := s.matcher(own...)
		groups, anchored := s.groupsMatching(matches), slices.ContainsFunc(s.placed, func(p placedPod) bool { return matches(p.labels) })
		terms = nil
		for _, term := range own {
			if len(groups) > 0 && !anchored {
				terms = append(terms, corev1.PodAffinityTerm{TopologyKey: term.TopologyKey, LabelSelector: s.selector(groups)})
			} else {
				terms = append(terms, s.abroad(term))
			}
		}
	}
	if len(terms) > 0 {
		b.Spec.Affinity.PodAffinity = &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}
	}
}

// packTerms selects the domain of a pack that has members there already, and returns terms for the other packs.
func (s *site) packTerms(b *blueprint, group int) (terms []corev1.PodAffinityTerm) {
	for _, p := range requiredPacks(&s.gang.Spec) {
		anchor := func(pod placedPod) bool { return slices.Contains(p.groups, pod.group) && pod.nodeLabels[p.key] != "" }
		switch i := slices.IndexFunc(s.placed, anchor); {
		case !slices.Contains(p.groups, group):
		case i >= 0:
			b.Spec.NodeSelector = kube.Merge(b.Spec.NodeSelector, map[string]string{p.key: s.placed[i].nodeLabels[p.key]})
		// An autoscaler adds no node for a term whose label it has never seen. The term follows once the first node shows it.
		case s.nodeLabels.Has(p.key) || slices.Contains([]string{corev1.LabelHostname, corev1.LabelTopologyZone, corev1.LabelTopologyRegion}, p.key):
			terms = append(terms, corev1.PodAffinityTerm{TopologyKey: p.key, LabelSelector: s.selector(p.groups)})
		}
	}
	return terms
}

// addAntiAffinity keeps a placeholder away from real pods only within a node. Such a rule
// holds both ways, and the scheduler preempts only on the node that it wants for a pod.
func (s *site) addAntiAffinity(b *blueprint, from *corev1.PodSpec) {
	if from.Affinity == nil || from.Affinity.PodAntiAffinity == nil {
		return
	}
	for _, term := range from.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution {
		if groups := s.groupsMatching(s.matcher(term)); len(groups) > 0 {
			b.avoid(corev1.PodAffinityTerm{TopologyKey: term.TopologyKey, LabelSelector: s.selector(groups)})
		}
		if term.TopologyKey == corev1.LabelHostname {
			b.avoid(s.abroad(term))
		}
	}
}

func (s *site) addSpread(b *blueprint, from *corev1.PodSpec) {
	for _, c := range from.TopologySpreadConstraints {
		if groups := s.groupsMatching(s.matcher(corev1.PodAffinityTerm{LabelSelector: c.LabelSelector})); c.WhenUnsatisfiable == corev1.DoNotSchedule && len(groups) > 0 {
			c.LabelSelector, c.MatchLabelKeys = s.selector(groups), nil
			b.Spec.TopologySpreadConstraints = append(b.Spec.TopologySpreadConstraints, c)
		}
	}
}

// addPorts keeps apart the placeholders that stand for one host port. To open it would break Pod Security, and take the port's traffic.
func (s *site) addPorts(b *blueprint, from *corev1.PodSpec) {
	keys := sets.New[string]()
	for _, c := range slices.Concat(from.InitContainers, from.Containers) {
		for _, port := range c.Ports {
			if port.HostPort != 0 {
				keys.Insert(fmt.Sprintf("grove.io/placeholder-port-%s-%d", cmp.Or(port.Protocol, corev1.ProtocolTCP), port.HostPort))
			}
		}
	}
	apart := func(key, value string) corev1.PodAffinityTerm {
		return corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}}
	}
	for _, key := range sets.List(keys)[:min(len(keys), maxPorts)] {
		b.Labels[key] = "true"
		b.avoid(apart(key, "true"))
	}
	if len(keys) > 0 && len(s.placed) > 0 {
		b.avoid(s.abroad(apart(podspec.LabelGang, s.gang.Name)))
	}
}

func (b *blueprint) avoid(term corev1.PodAffinityTerm) {
	b.Spec.Affinity.PodAntiAffinity = cmp.Or(b.Spec.Affinity.PodAntiAffinity, &corev1.PodAntiAffinity{})
	terms := &b.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	*terms = append(*terms, term)
}

// abroad returns a term that means in another namespace what it does in the gang's.
func (s *site) abroad(term corev1.PodAffinityTerm) corev1.PodAffinityTerm {
	if len(term.Namespaces) == 0 && term.NamespaceSelector == nil {
		term.Namespaces = []string{s.gang.Namespace}
	}
	term.MatchLabelKeys, term.MismatchLabelKeys = nil, nil
	return term
}

// matcher tells by its labels whether a pod of the gang matches all the terms. It takes a namespace selector to include the gang's.
func (s *site) matcher(terms ...corev1.PodAffinityTerm) func(map[string]string) bool {
	var selectors []labels.Selector
	for _, term := range terms {
		selector, err := metav1.LabelSelectorAsSelector(term.LabelSelector)
		if err != nil || term.NamespaceSelector == nil && !slices.Contains(s.abroad(term).Namespaces, s.gang.Namespace) {
			selector = labels.Nothing()
		}
		selectors = append(selectors, selector)
	}
	return func(of map[string]string) bool {
		return !slices.ContainsFunc(selectors, func(selector labels.Selector) bool { return !selector.Matches(labels.Set(of)) })
	}
}

// groupsMatching goes by the first waiting pod of each group.
func (s *site) groupsMatching(matches func(map[string]string) bool) (groups []int) {
	for i, set := range s.need {
		if (i == 0 || s.need[i-1].group != set.group) && matches(set.sample.Labels) {
			groups = append(groups, set.group)
		}
	}
	return groups
}

// selector selects the placeholders of some groups.
func (s *site) selector(groups []int) *metav1.LabelSelector {
	var values []string
	for _, group := range groups {
		if group != ofBase {
			values = append(values, strconv.Itoa(group))
		}
	}
	return &metav1.LabelSelector{
		MatchLabels:      map[string]string{podspec.LabelPlaceholder: string(s.gang.UID)},
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: labelGroup, Operator: metav1.LabelSelectorOpIn, Values: values}},
	}
}

// pack is some groups whose nodes must agree on a label.
type pack struct {
	key    string
	groups []int
}

func requiredPacks(spec *api.PodGangSpec) (packs []pack) {
	add := func(c *api.TopologyConstraint, groups ...int) {
		if c != nil && c.PackConstraint != nil && c.PackConstraint.Required != "" {
			packs = append(packs, pack{c.PackConstraint.Required, groups})
		}
	}
	var all []int
	for i, role := range spec.PodGroups {
		all = append(all, i)
		add(role.TopologyConstraint, i)
	}
	for _, config := range spec.TopologyConstraintGroupConfigs {
		add(config.TopologyConstraint, kube.Filter(all, func(i int) bool { return slices.Contains(config.PodGroupNames, spec.PodGroups[i].Name) })...)
	}
	add(spec.TopologyConstraint, all...)
	add(spec.ReplicaTopologyConstraint, slices.Concat(all, []int{ofBase})...)
	return packs
}
