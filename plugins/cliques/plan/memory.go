package plan

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// ErrMemoryLimit means that the set is past kube.MaxJobMemory.
var ErrMemoryLimit = errors.New("the set's pods and other children " + kube.OverMemoryLimit())

// referenceBytes is that of a claim's or a parent's name, where a child lists it.
const referenceBytes = 256

// memoryEstimate grows while a set is laid out, so that one that is too large is refused before it is expanded.
type memoryEstimate struct {
	total int64
	// outdated is what earlier templates take beyond the present ones. It has a limit
	// of its own, since an invalid set replaces no pod and so could never shed it.
	outdated int64
	// The rest is what one more of each adds.
	replica, gang int64
	groups        map[*api.GroupTemplate]cost
	cliques       map[*api.CliqueTemplate]cost
}

// cost is the memory of a group or a clique by itself, and of each of its replicas.
type cost struct{ own, each int64 }

func (c cost) of(replicas int32) int64 { return c.own + int64(replicas)*c.each }

func newMemoryEstimate(set *api.PodCliqueSet) memoryEstimate {
	template := &set.Spec.Template
	whole := claimsCost(template, setSharing(template))
	inherited := kube.Without(set.Annotations, corev1.LastAppliedConfigAnnotation)
	s := memoryEstimate{
		total: whole.own, replica: kube.ObjectBytes + whole.each, gang: childBytes(set.Labels, inherited),
		groups: map[*api.GroupTemplate]cost{}, cliques: map[*api.CliqueTemplate]cost{},
	}
	for i := range template.ScalingGroups {
		g := &template.ScalingGroups[i]
		group := claimsCost(template, groupSharing(g))
		group.own += childBytes(g.Annotations, g.CliqueNames, g.ScaleConfig)
		s.groups[g] = group
	}
	for i := range template.Cliques {
		c := &template.Cliques[i]
		s.cliques[c] = cliqueCost(set, c, kube.SizeOf(c.Labels, c.Annotations, c.Spec), &c.Spec.PodSpec)
	}
	return s
}

func childBytes(parts ...any) int64 { return kube.ObjectBytes + kube.Copies*kube.SizeOf(parts...) }

// cliqueCost takes the size of what the clique and each pod copy, since an outdated clique has its own.
func cliqueCost(set *api.PodCliqueSet, c *api.CliqueTemplate, copied int64, pod *corev1.PodSpec) cost {
	template := &set.Spec.Template
	claims := len(template.ResourceSharing) + len(c.ResourceSharing)
	if group := template.GroupOf(c.Name); group != nil {
		claims += len(group.ResourceSharing)
	}
	containers := int64(len(pod.InitContainers) + len(pod.Containers))
	clique := claimsCost(template, c.ResourceSharing)
	clique.own += kube.ObjectBytes + kube.Copies*copied
	clique.each += kube.PodBytes + kube.Copies*copied + containers*(kube.ContainerBytes+int64(claims)*referenceBytes)
	if c.Spec.AutoScalingConfig != nil || set.NVLinkGroup(c) != "" {
		clique.own += childBytes(c.Spec.AutoScalingConfig)
	}
	return clique
}

func claimsCost(template *api.SetTemplate, entries []api.ResourceSharing) (claims cost) {
	for _, entry := range entries {
		bytes := childBytes(entry)
		for _, inline := range template.ResourceClaimTemplates {
			if inline.Name == entry.Name {
				bytes = childBytes(inline)
			}
		}
		if entry.Scope == api.PerReplica {
			claims.each += bytes
		} else {
			claims.own += bytes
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

// CheckMemory returns why a valid set takes too much memory at the sizes that its template gives, or nil.
func CheckMemory(set *api.PodCliqueSet) *field.Error {
	if _, err := NewLayout(set, Observe(set, Labelled{}), time.Time{}); err != nil {
		return field.Forbidden(field.NewPath("spec"), err.Error())
	}
	return nil
}

// Memory is the estimate of the set itself and of all its children, outdated ones included.
func (l *Layout) Memory() int64 { return kube.SizeOf(l.Set) + l.memory.total + l.memory.outdated }

// AddMemory adds to the set's estimate, and fails once that is past the limit.
func (l *Layout) AddMemory(bytes int64) error {
	if l.memory.total += bytes; l.memory.total > kube.MaxJobMemory {
		return ErrMemoryLimit
	}
	return nil
}

func (l *Layout) estimateClique(c *Clique) error {
	clique := l.memory.cliques[c.Template]
	if live := l.Live(c); live != nil && live.Labels[api.LabelTemplateHash] != l.hashes[c.Template.Name] {
		old := cliqueCost(l.Set, c.Template, kube.SizeOf(live.Labels, live.Annotations, live.Spec), &live.Spec.PodSpec)
		if l.memory.outdated += max(old.of(c.Size)-clique.of(c.Size), 0); l.memory.outdated > kube.MaxJobMemory {
			return ErrMemoryLimit
		}
	}
	return l.AddMemory(clique.of(c.Size))
}

// estimateApart gives what lasts only as long as an update a limit of its own, so that a set near the limit can surge.
func (l *Layout) estimateApart(add func() error) error {
	total := l.memory.total
	l.memory.total = 0
	err := add()
	l.memory.total = total
	return err
}

// estimateOrder counts the parents that each clique and pod lists. Between two scaling groups that is the product of their sizes.
func (l *Layout) estimateOrder(r *Replica) error {
	for _, c := range r.cliques() {
		for _, name := range l.Set.Spec.Template.Parents(c.Template.Name) {
			if err := l.AddMemory(int64(len(c.Gang.byTemplate[name])) * int64(1+c.Size) * referenceBytes); err != nil {
				return err
			}
		}
	}
	// Groups that are scaled to nothing have no clique at which the total was checked.
	return l.AddMemory(0)
}
