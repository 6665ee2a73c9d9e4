package plan

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// Claim is a ResourceClaim that several pods share.
type Claim struct {
	*resourcev1.ResourceClaim
	// External names the ResourceClaimTemplate to copy the spec from. It is zero if the set has its own.
	External types.NamespacedName
}

func claimName(declarer string, entry api.ResourceSharing, index int) string {
	if entry.Scope == api.AllReplicas {
		return declarer + "-all-" + entry.Name
	}
	return declarer + "-" + strconv.Itoa(index) + "-" + entry.Name
}

// claimLevel is an object that declares claims, and the indices of its replicas.
type claimLevel struct {
	owner      metav1.Object
	kind       string
	labels     map[string]string
	indexLabel string
	indices    []int
}

// WantedClaims returns the shared claims. It follows PlanPods, since a clique has one for each pod's index.
func (l *Layout) WantedClaims() []Claim {
	var claims []Claim
	var replicas []int
	for _, r := range l.Replicas {
		replicas = append(replicas, int(r.Index))
	}
	for _, entry := range l.Set.Spec.Template.ResourceSharing {
		claims = append(claims, l.claims(entry.ResourceSharing, claimLevel{l.Set, api.KindSet, nil, api.LabelSetReplica, replicas})...)
	}
	for _, g := range l.Groups {
		for _, entry := range g.Template.ResourceSharing {
			if live := l.Observed.Groups[g.Name]; live != nil {
				level := claimLevel{live, api.KindGroup, map[string]string{api.LabelGroup: g.Name}, api.LabelGroupReplica, g.indices()}
				claims = append(claims, l.claims(entry.ResourceSharing, level)...)
			}
		}
	}
	for _, c := range l.Cliques {
		for _, entry := range c.Template.ResourceSharing {
			if live := l.Observed.Cliques[c.Name]; live != nil {
				level := claimLevel{live, api.KindClique, map[string]string{api.LabelClique: c.Name}, api.LabelPodIndex, c.indices()}
				claims = append(claims, l.claims(entry, level)...)
			}
		}
	}
	return claims
}

func (g *Group) indices() []int {
	var indices []int
	for _, members := range g.all() {
		indices = append(indices, int(members[0].Copy))
	}
	return indices
}

func (c *Clique) indices() []int {
	indices := map[int]bool{}
	for _, pod := range c.Pods {
		indices[podIndex(pod)] = true
	}
	for _, slot := range c.Missing {
		indices[slot.Index] = true
	}
	return slices.Sorted(maps.Keys(indices))
}

func (l *Layout) claims(entry api.ResourceSharing, level claimLevel) []Claim {
	if entry.Scope == api.AllReplicas {
		level.indices = []int{0}
	}
	templates := l.Set.Spec.Template.ResourceClaimTemplates
	inline := slices.IndexFunc(templates, func(t api.ResourceClaimTemplate) bool { return t.Name == entry.Name })
	var claims []Claim
	for _, index := range level.indices {
		meta := l.childMeta(claimName(level.owner.GetName(), entry, index), "resource-claim", nil)
		meta.OwnerReferences = kube.OwnedBy(level.owner, api.GroupVersion().WithKind(level.kind))
		delete(meta.Labels, kube.LabelName)
		maps.Copy(meta.Labels, level.labels)
		if entry.Scope == api.PerReplica {
			meta.Labels[level.indexLabel] = strconv.Itoa(index)
		}
		claim := Claim{ResourceClaim: &resourcev1.ResourceClaim{ObjectMeta: meta}}
		if inline >= 0 {
			claim.Spec = *templates[inline].TemplateSpec.Spec.DeepCopy()
		} else {
			claim.External = types.NamespacedName{Namespace: cmp.Or(entry.Namespace, l.Set.Namespace), Name: entry.Name}
		}
		claims = append(claims, claim)
	}
	return claims
}

// UpdateClaim leaves the spec, which cannot change.
func UpdateClaim(live, wanted *resourcev1.ResourceClaim) {
	kube.UpdateMeta(&live.ObjectMeta, &wanted.ObjectMeta)
}

// addSharedClaims gives a pod the claims of its set, its group and its clique, in that order.
func (l *Layout) addSharedClaims(spec *corev1.PodSpec, c *Clique, podIndex int) {
	add := func(declarer string, index int, entries []api.ResourceSharing) {
		for _, scope := range []api.SharingScope{api.AllReplicas, api.PerReplica} {
			for _, entry := range entries {
				if entry.Scope == scope {
					name := claimName(declarer, entry, index)
					addClaim(spec, corev1.PodResourceClaim{Name: asLabel(name), ResourceClaimName: ptr.To(name)}, func(corev1.Container) bool { return true })
				}
			}
		}
	}
	var ofSet, ofGroup []api.ResourceSharing
	for _, entry := range l.Set.Spec.Template.ResourceSharing {
		if f := entry.Filter; f == nil || slices.Contains(f.ChildCliqueNames, c.Template.Name) ||
			(c.Group != nil && slices.Contains(f.ChildScalingGroupNames, c.Group.Template.Name)) {
			ofSet = append(ofSet, entry.ResourceSharing)
		}
	}
	add(l.Set.Name, int(c.Replica.Index), ofSet)
	if c.Group != nil {
		for _, entry := range c.Group.Template.ResourceSharing {
			if f := entry.Filter; f == nil || slices.Contains(f.ChildCliqueNames, c.Template.Name) {
				ofGroup = append(ofGroup, entry.ResourceSharing)
			}
		}
		add(c.Group.Name, int(c.Copy), ofGroup)
	}
	add(c.Name, podIndex, c.Template.ResourceSharing)
}

// addClaim leaves a pod alone that has a claim of that name already.
func addClaim(spec *corev1.PodSpec, claim corev1.PodResourceClaim, uses func(corev1.Container) bool) {
	if slices.ContainsFunc(spec.ResourceClaims, func(own corev1.PodResourceClaim) bool { return own.Name == claim.Name }) {
		return
	}
	spec.ResourceClaims = append(spec.ResourceClaims, claim)
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			if uses(containers[i]) {
				containers[i].Resources.Claims = append(containers[i].Resources.Claims, corev1.ResourceClaim{Name: claim.Name})
			}
		}
	}
}

// asLabel shortens an object's name to a DNS label, which is all that a pod's claim or a label's value may be.
func asLabel(name string) string {
	if len(validation.IsDNS1123Label(name)) == 0 {
		return name
	}
	kept := name[:min(len(name), validation.DNS1123LabelMaxLength-hashLength-1)]
	return strings.NewReplacer(".", "-", ":", "-").Replace(kept) + "-" + digest(name, hashLength)
}
