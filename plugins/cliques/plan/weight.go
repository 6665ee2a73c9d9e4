package plan

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// ErrOverweight means that the set is past kube.MaxJobWeight.
var ErrOverweight = errors.New("the set's pods and other children " + kube.Overweight())

// referenceWeight is that of a claim's or a parent's name, where a child lists it.
const referenceWeight = 256

// scales weigh a set while it is laid out, so that one that is too heavy is refused before it is expanded.
type scales struct {
	total int64
	// outdated is what earlier templates weigh beyond the present ones. It has a limit
	// of its own, since an invalid set replaces no pod and so could never shed it.
	outdated int64
	// The rest is what one more of each adds.
	replica, gang int64
	groups        map[*api.GroupTemplate]cost
	cliques       map[*api.CliqueTemplate]cost
}

// cost is the weight of a group or a clique by itself, and of each of its replicas.
type cost struct{ own, each int64 }

func (c cost) of(replicas int32) int64 { return c.own + int64(replicas)*c.each }

func newScales(set *api.PodCliqueSet) scales {
	template := &set.Spec.Template
	whole := claimsCost(template, setSharing(template))
	inherited := kube.Without(set.Annotations, corev1.LastAppliedConfigAnnotation)
	s := scales{
		total: whole.own, replica: kube.ObjectWeight + whole.each, gang: childWeight(set.Labels, inherited),
		groups: map[*api.GroupTemplate]cost{}, cliques: map[*api.CliqueTemplate]cost{},
	}
	for i := range template.ScalingGroups {
		g := &template.ScalingGroups[i]
		group := claimsCost(template, groupSharing(g))
		group.own += childWeight(g.Annotations, g.CliqueNames, g.ScaleConfig)
		s.groups[g] = group
	}
	for i := range template.Cliques {
		c := &template.Cliques[i]
		s.cliques[c] = cliqueCost(set, c, kube.Weigh(c.Labels, c.Annotations, c.Spec), &c.Spec.PodSpec)
	}
	return s
}

func childWeight(parts ...any) int64 { return kube.ObjectWeight + kube.Copies*kube.Weigh(parts...) }

// cliqueCost takes the weight of what the clique and each pod copy, since an outdated clique has its own.
func cliqueCost(set *api.PodCliqueSet, c *api.CliqueTemplate, copied int64, pod *corev1.PodSpec) cost {
	template := &set.Spec.Template
	claims := len(template.ResourceSharing) + len(c.ResourceSharing)
	if group := template.GroupOf(c.Name); group != nil {
		claims += len(group.ResourceSharing)
	}
	containers := int64(len(pod.InitContainers) + len(pod.Containers))
	clique := claimsCost(template, c.ResourceSharing)
	clique.own += kube.ObjectWeight + kube.Copies*copied
	clique.each += kube.PodWeight + kube.Copies*copied + containers*(kube.ContainerWeight+int64(claims)*referenceWeight)
	if c.Spec.AutoScalingConfig != nil || set.NVLinkGroup(c) != "" {
		clique.own += childWeight(c.Spec.AutoScalingConfig)
	}
	return clique
}

func claimsCost(template *api.SetTemplate, entries []api.ResourceSharing) (claims cost) {
	for _, entry := range entries {
		weight := childWeight(entry)
		for _, inline := range template.ResourceClaimTemplates {
			if inline.Name == entry.Name {
				weight = childWeight(inline)
			}
		}
		if entry.Scope == api.PerReplica {
			claims.each += weight
		} else {
			claims.own += weight
		}
	}
	return claims
}

func setSharing(template *api.SetTemplate) (entries []api.ResourceSharing) {
	for _, entry := range template.ResourceSharing {
		entries = append(entries, entry.ResourceSharing)
	}
	return entries
}

func groupSharing(group *api.GroupTemplate) (entries []api.ResourceSharing) {
	for _, entry := range group.ResourceSharing {
		entries = append(entries, entry.ResourceSharing)
	}
	return entries
}

// CheckWeight returns why a valid set is too heavy at the sizes that its template gives, or nil.
func CheckWeight(set *api.PodCliqueSet) *field.Error {
	if _, err := NewLayout(set, Observe(set, Labelled{}), time.Time{}); err != nil {
		return field.Forbidden(field.NewPath("spec"), err.Error())
	}
	return nil
}

// Carry adds to the set's weight, and fails once that is past the limit.
func (l *Layout) Carry(weight int64) error {
	if l.scales.total += weight; l.scales.total > kube.MaxJobWeight {
		return ErrOverweight
	}
	return nil
}

func (l *Layout) weighClique(c *Clique) error {
	clique := l.scales.cliques[c.Template]
	if live := l.Live(c); live != nil && live.Labels[api.LabelTemplateHash] != l.hashes[c.Template.Name] {
		old := cliqueCost(l.Set, c.Template, kube.Weigh(live.Labels, live.Annotations, live.Spec), &live.Spec.PodSpec)
		if l.scales.outdated += max(old.of(c.Size)-clique.of(c.Size), 0); l.scales.outdated > kube.MaxJobWeight {
			return ErrOverweight
		}
	}
	return l.Carry(clique.of(c.Size))
}

// weighApart gives what lasts only as long as an update a limit of its own, so that a set near the limit can surge.
func (l *Layout) weighApart(add func() error) error {
	total := l.scales.total
	l.scales.total = 0
	err := add()
	l.scales.total = total
	return err
}

// weighOrder counts the parents that each clique and pod lists. Between two scaling groups that is the product of their sizes.
func (l *Layout) weighOrder() error {
	for _, c := range l.Cliques {
		for _, name := range l.Set.Spec.Template.Parents(c.Template.Name) {
			if err := l.Carry(int64(len(c.Gang.byTemplate[name])) * int64(1+c.Size) * referenceWeight); err != nil {
				return err
			}
		}
	}
	// Groups that are scaled to nothing have no clique at which the total was checked.
	return l.Carry(0)
}
