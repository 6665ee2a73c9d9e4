package plan

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// Layout is the tree that a set should have, given the sizes to which its children have been scaled.
type Layout struct {
	Set      *api.PodCliqueSet
	Observed *Observed
	Replicas []*Replica
	// Groups, Cliques and Gangs list those of all replicas. A base gang comes before its scaled gangs.
	Groups  []*Group
	Cliques []*Clique
	Gangs   []*Gang

	// Turn is the replica that a rolling update is at, or nil.
	Turn *Replica
	// Terminated lists what this pass starts afresh, and Looming what a later one will unless it recovers.
	Terminated, Looming []Termination
	// Recheck is when the plan changes though nothing else does, or zero.
	Recheck time.Time

	now time.Time
	// hashes holds each clique template's hash, and generation the hash of all.
	hashes     map[string]string
	generation string
	pods       int64
	scales     scales
}

// Replica is one copy of the set's template.
type Replica struct {
	Name       string
	Index      int32
	Standalone []*Clique
	Groups     []*Group
	Base       *Gang

	terminated bool
}

// Group is one PodCliqueScalingGroup.
type Group struct {
	Name     string
	Replica  *Replica
	Template *api.GroupTemplate
	// Copies holds the member cliques of each of the group's replicas.
	Copies [][]*Clique
	// Surge holds those of the further replicas that run during an update.
	Surge [][]*Clique

	reach int32
}

// Clique is one PodClique.
type Clique struct {
	Name     string
	Replica  *Replica
	Template *api.CliqueTemplate
	// Group is nil for a standalone clique. Copy is its replica that the clique belongs to.
	Group *Group
	Copy  int32
	Gang  *Gang
	// Size and Minimum are the live clique's, or else the template's.
	Size, Minimum int32

	// Renew says that all its pods are to be replaced.
	Renew bool

	// Pods are those that exist. PlanPods moves some to Doomed, to be deleted, and lists those to create in Missing.
	Pods, Doomed []*corev1.Pod
	Missing      []Slot

	// peers are the members of its group's replica, itself included.
	peers []*Clique
	// reach is role.reach, and surgeFrom the lowest index of a surge pod.
	reach     int32
	surgeFrom int
	// alias is the value of annotationAdopted.
	alias string
	// displaced names the ready pods that this pass gives up for an update.
	displaced []string
}

// Gang is one PodGang.
type Gang struct {
	Name string
	// Base is nil for a base gang.
	Base    *Gang
	Cliques []*Clique

	pods int64
	// byTemplate lists the cliques of each template, if the set has a start order.
	byTemplate map[string][]*Clique
}

// NewLayout expands a valid set, and decides what its updates and breaches call for. It fails if the set, as it has been scaled, is past a limit.
func NewLayout(set *api.PodCliqueSet, observed *Observed, now time.Time) (*Layout, error) {
	l := &Layout{Set: set, Observed: observed, now: now, hashes: map[string]string{}, scales: newScales(set)}
	template := &set.Spec.Template
	for i := range template.Cliques {
		l.hashes[template.Cliques[i].Name] = TemplateHash(set, &template.Cliques[i])
	}
	l.generation = generationHash(l.hashes)
	for index := range set.Spec.Replicas {
		replica := &Replica{Name: api.ReplicaName(set.Name, index), Index: index}
		replica.Base = l.addGang(replica.Name, nil)
		l.Replicas = append(l.Replicas, replica)
		l.scales.total += l.scales.replica
		for i := range template.Cliques {
			if t := &template.Cliques[i]; template.GroupOf(t.Name) == nil {
				clique := &Clique{Name: api.ChildName(replica.Name, t.Name), Replica: replica, Template: t, Gang: replica.Base}
				replica.Standalone = append(replica.Standalone, clique)
				if err := l.addClique(clique); err != nil {
					return nil, err
				}
			}
		}
		for i := range template.ScalingGroups {
			if err := l.addGroup(replica, &template.ScalingGroups[i]); err != nil {
				return nil, err
			}
		}
	}
	if err := l.weighOrder(); err != nil {
		return nil, err
	}
	if err := l.weighApart(l.planUpdate); err != nil {
		return nil, err
	}
	l.planTermination()
	return l, nil
}

func (l *Layout) recheckAt(t time.Time) {
	if l.Recheck.IsZero() || t.Before(l.Recheck) {
		l.Recheck = t
	}
}

func (l *Layout) addGang(name string, base *Gang) *Gang {
	gang := &Gang{Name: name, Base: base}
	if order := l.Set.Spec.Template.StartupType; order == api.InOrder || order == api.Explicit {
		gang.byTemplate = map[string][]*Clique{}
	}
	l.Gangs = append(l.Gangs, gang)
	l.scales.total += l.scales.gang
	return gang
}

func (l *Layout) addGroup(replica *Replica, template *api.GroupTemplate) error {
	group := &Group{Name: api.ChildName(replica.Name, template.Name), Replica: replica, Template: template}
	replica.Groups, l.Groups = append(replica.Groups, group), append(l.Groups, group)
	l.scales.total += l.scales.groups[template].own
	size := template.Size()
	if live := l.Observed.Groups[group.Name]; live != nil {
		size = live.Spec.Replicas
		if kube.Paused(live) && live.Status.ObservedGeneration != nil {
			size = live.Status.Replicas
		}
	}
	for index := range size {
		members, err := l.addCopy(group, index)
		if err != nil {
			return err
		}
		group.Copies = append(group.Copies, members)
	}
	l.measureGroup(group)
	return nil
}

func (l *Layout) addCopy(g *Group, index int32) ([]*Clique, error) {
	gang := g.Replica.Base
	if index >= g.Template.BaseCopies() {
		gang = l.addGang(api.ReplicaName(g.Name, index-g.Template.BaseCopies()), gang)
	}
	l.scales.total += l.scales.groups[g.Template].each
	var members []*Clique
	for _, name := range g.Template.CliqueNames {
		clique := &Clique{
			Name:    api.ChildName(api.ReplicaName(g.Name, index), name),
			Replica: g.Replica, Template: l.Set.Spec.Template.Clique(name), Group: g, Copy: index, Gang: gang,
		}
		members = append(members, clique)
		if err := l.addClique(clique); err != nil {
			return nil, err
		}
	}
	for _, c := range members {
		c.peers = members
	}
	return members, nil
}

func (l *Layout) addClique(c *Clique) error {
	c.Size, c.Minimum = c.Template.Size(), c.Template.MinAvailable()
	if live := l.Live(c); live != nil {
		c.Size, c.Minimum = max(live.Spec.Replicas, 0), live.Spec.Minimum()
	}
	if l.Set.Spec.Suspend {
		c.Size = 0
	}
	c.alias = l.alias(c)
	l.survey(c)
	l.measureClique(c)
	l.Cliques, c.Gang.Cliques = append(l.Cliques, c), append(c.Gang.Cliques, c)
	if c.Gang.byTemplate != nil {
		c.Gang.byTemplate[c.Template.Name] = append(c.Gang.byTemplate[c.Template.Name], c)
	}
	// An empty clique is an object too, and so counts.
	l.pods += int64(max(c.Size, 1))
	c.Gang.pods += int64(max(c.Size, 1))
	switch {
	case c.Gang.pods > api.MaxPodsPerGang:
		return fmt.Errorf("with PodClique %s at %d replicas, gang %s exceeds the limit of %d pods; scale it down", c.Name, c.Size, c.Gang.Name, api.MaxPodsPerGang)
	case l.pods > api.MaxPodsPerJob:
		return fmt.Errorf("at PodClique %s the job exceeds the limit of %d pods; scale its groups or cliques down", c.Name, api.MaxPodsPerJob)
	}
	return l.weighClique(c)
}

// survey sets the clique's Pods to those that exist, in order of index.
func (l *Layout) survey(c *Clique) {
	c.Pods = nil
	if live := l.Observed.Cliques[c.Name]; live != nil {
		c.Pods = slices.DeleteFunc(slices.Clone(l.Observed.Pods[c.Name]), func(pod *corev1.Pod) bool {
			return kube.Deleting(pod) || !metav1.IsControlledBy(pod, live)
		})
		slices.SortFunc(c.Pods, kube.ComparePods)
	}
}

func (g *Group) all() [][]*Clique {
	if len(g.Surge) == 0 {
		return g.Copies
	}
	return slices.Concat(g.Copies, g.Surge)
}

func (r *Replica) cliques() []*Clique {
	cliques := slices.Clone(r.Standalone)
	for _, g := range r.Groups {
		cliques = append(cliques, slices.Concat(g.all()...)...)
	}
	return cliques
}

// Live returns the clique's object, or nil if that does not exist or cannot be read.
func (l *Layout) Live(c *Clique) *api.PodClique {
	if live := l.Observed.Cliques[c.Name]; live != nil && live.Unreadable == "" {
		return live
	}
	return nil
}

// Frozen reports whether the clique's pods must be left as they are.
func (l *Layout) Frozen(c *Clique) bool {
	live := l.Live(c)
	return live == nil || kube.Paused(live) || kube.Deleting(live) || l.groupFrozen(c)
}

func (l *Layout) groupFrozen(c *Clique) bool {
	if c.Group == nil {
		return false
	}
	group := l.Observed.Groups[c.Group.Name]
	return group == nil || kube.Paused(group) || kube.Deleting(group)
}

// Minimum is how many of the group's copies must be available.
func (g *Group) Minimum() int {
	return min(int(g.Template.BaseCopies()), len(g.Copies))
}

// Parents returns the cliques that must be ready before this one's containers
// start. They are all in its own gang: a scaled gang waits for nothing outside itself.
func (l *Layout) Parents(c *Clique) []*Clique {
	var parents []*Clique
	for _, name := range l.Set.Spec.Template.Parents(c.Template.Name) {
		parents = append(parents, c.Gang.byTemplate[name]...)
	}
	return parents
}
