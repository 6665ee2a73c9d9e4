package admission

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

type key = types.NamespacedName

// Model is the cluster as admission sees it, kept up by events. It is for one goroutine at a time.
type Model struct {
	// InScope picks the gangs that may be acted on; nil picks all. The others keep their place in the queue.
	InScope func(*api.PodGang) bool
	// Profiles are the scheduler names whose pods are judged and pinned. They are set before the first Plan.
	Profiles []string
	// OnDemand says that nobody may be there to plan again once no gang is in flight.
	OnDemand bool
	// Autoscaled says that a node autoscaler is at work. It changes how pods are pinned, and has the status say what it may be asked for.
	Autoscaled bool
	// AsksForNodes picks the gangs for which it is being asked; nil picks none.
	AsksForNodes func(*api.PodGang) bool

	pods  map[key]*pod
	gangs map[key]*gang
	// namedBy lists the gangs that refer to a pod, oldest first. The first has it.
	namedBy    map[key][]*gang
	selections selections
	replicas   map[key]*replica
	arrays     arrays
	budgets    map[key]*policyv1.PodDisruptionBudget
	quotas     map[string]*namespaceQuota
	storage    storage
	devices    devices
	capacity   capacity
	refusals   refusals

	namespaces namespaces
	teams      teams

	// terminating holds the pods that are about to free their nodes, and preemptible counts by priority those that could be made to.
	terminating sets.Set[*pod]
	preemptible map[int32]int
	deletions   deletions
	// nominees are gated, and have a nominated node.
	nominees sets.Set[*pod]

	// dirty gangs are evaluated anew in the next pass.
	dirty sets.Set[*gang]
	// queued lists the gangs that have requests or are stalled, but for those whose request is parked. Those are in parked, in order, among others that the next pass drops.
	queued []*gang
	parked []*request
	kinds  map[likeness]*kind
	era    era
	// alwaysLookedAt is the constant, which tests lower.
	alwaysLookedAt int
	// timed gangs have a Recheck. Nothing is due before nextDue.
	timed   sets.Set[*gang]
	nextDue time.Time
	// charges counts the changes of pods' charges.
	charges   int
	estimates estimates
	// changed says that the next pass may come to another result than the last.
	changed bool
}

// NewModel returns an empty cluster.
func NewModel() *Model {
	m := &Model{
		pods: map[key]*pod{}, gangs: map[key]*gang{}, namedBy: map[key][]*gang{}, selections: selections{}, replicas: map[key]*replica{},
		budgets: map[key]*policyv1.PodDisruptionBudget{}, quotas: map[string]*namespaceQuota{}, storage: newStorage(),
		terminating: sets.New[*pod](), preemptible: map[int32]int{}, dirty: sets.New[*gang](),
		timed: sets.New[*gang](), kinds: map[likeness]*kind{}, deletions: deletions{}, nominees: sets.New[*pod](),
		refusals: refusals{rejected: map[key]map[string]api.RefusedNode{}, faulty: map[string]time.Time{}, notReady: sets.New[string]()},
	}
	m.Profiles, m.alwaysLookedAt = StockSchedulers(), alwaysLookedAt
	m.estimates.wanted = true
	m.arrays = arrays{gangs: map[key][]*gang{}, stale: sets.New[key]()}
	m.namespaces, m.teams = newNamespaces(), newTeams()
	m.devices = newDevices(m)
	m.capacity = capacity{model: m, nodes: map[key]*corev1.Node{}, networks: networks{}, views: map[viewKey]*view{}}
	m.capacity.departures.charges = map[int64][]charge{}
	return m
}

// Set adds an object, or replaces the one of its name. It must not be changed afterwards.
func (m *Model) Set(obj client.Object) { m.observe(obj, false) }

// Delete removes the object of that kind and name.
func (m *Model) Delete(obj client.Object) { m.observe(obj, true) }

func (m *Model) observe(obj client.Object, deleted bool) {
	m.changed = true
	switch obj := obj.(type) {
	case *corev1.Pod:
		m.observePod(obj, deleted)
	case *api.PodGang:
		m.observeGang(obj, deleted)
	case *corev1.Node:
		m.observeNode(obj, deleted)
	case *topologyapi.ClusterTopologyBinding:
		m.observeBinding(obj, deleted)
	case *corev1.Namespace:
		m.namespaces.observe(obj, deleted)
	case *corev1.ResourceQuota:
		m.observeQuota(obj, deleted)
	case *policyv1.PodDisruptionBudget:
		store(m.budgets, obj, deleted)
	default:
		m.teams.observe(obj, deleted)
		m.storage.observe(obj, deleted)
		m.devices.Observe(obj, deleted)
	}
}

func store[T client.Object](objects map[key]T, obj T, deleted bool) {
	if deleted {
		delete(objects, client.ObjectKeyFromObject(obj))
	} else {
		objects[client.ObjectKeyFromObject(obj)] = obj
	}
}

func (m *Model) observeNode(node *corev1.Node, deleted bool) {
	if old := m.capacity.nodes[client.ObjectKeyFromObject(node)]; deleted || old == nil || NodeChanged(old, node) {
		clear(m.capacity.views)
		m.refusals.observeNode(node, deleted)
		for _, pods := range m.deletions {
			for p := range pods {
				m.noticeUnreachable(p)
			}
		}
	}
	store(m.capacity.nodes, node, deleted)
}

// NodeChanged reports whether a node offers something else than before.
func NodeChanged(before, after *corev1.Node) bool {
	return !maps.Equal(before.Labels, after.Labels) || !kube.Same(before.Spec, after.Spec) || !kube.Same(before.Status.Allocatable, after.Status.Allocatable) ||
		!slices.Equal(before.Status.DeclaredFeatures, after.Status.DeclaredFeatures)
}

func (m *Model) observeGang(object *api.PodGang, deleted bool) {
	name := client.ObjectKeyFromObject(object)
	g := m.gangs[name]
	if g != nil && (deleted || g.object.UID != object.UID) {
		m.unlink(g)
		m.disband(g)
		delete(m.gangs, name)
		g = nil
	}
	switch {
	case deleted:
		return
	case g == nil:
		g = &gang{}
		g.setObject(object)
		m.gangs[name] = g
		m.link(g)
	case !sameLinks(g.object, object):
		m.unlink(g)
		g.setObject(object)
		m.link(g)
	default:
		g.setObject(object)
	}
	m.dirty.Insert(g)
}

func sameLinks(a, b *api.PodGang) bool {
	return replicaKey(a) == replicaKey(b) && a.Job() == b.Job() &&
		a.Labels[api.LabelArray] == b.Labels[api.LabelArray] && a.Labels[api.LabelArrayIndex] == b.Labels[api.LabelArrayIndex] &&
		slices.EqualFunc(a.Spec.PodGroups, b.Spec.PodGroups, func(a, b api.PodGroup) bool {
			if a.Selection != nil && b.Selection != nil {
				return maps.Equal(a.Selection.MatchLabels, b.Selection.MatchLabels)
			}
			return a.Selection == b.Selection && slices.Equal(a.PodReferences, b.PodReferences)
		})
}

// link enters a gang under its pods' names and labels, and in its replica and array.
func (m *Model) link(g *gang) {
	m.arrays.link(g)
	for name := range members.Named(g.object) {
		if rivals := m.namedBy[name]; !slices.Contains(rivals, g) {
			m.dirty.Insert(rivals...)
			m.namedBy[name] = insertByAge(rivals, g)
			m.followNaming(name)
		}
	}
	for _, group := range g.object.Spec.PodGroups {
		if group.Selection != nil {
			m.linkSelection(g, group.Selection)
		}
	}
	name := replicaKey(g.object)
	g.replica = cmp.Or(m.replicas[name], &replica{})
	g.replica.gangs, m.replicas[name] = insertByAge(g.replica.gangs, g), g.replica
}

func (m *Model) unlink(g *gang) {
	m.arrays.unlink(g)
	isGang := func(other *gang) bool { return other == g }
	for name := range members.Named(g.object) {
		rivals := slices.DeleteFunc(m.namedBy[name], isGang)
		if m.namedBy[name] = rivals; len(rivals) == 0 {
			delete(m.namedBy, name)
		}
		m.dirty.Insert(rivals...)
		m.followNaming(name)
	}
	for _, group := range g.object.Spec.PodGroups {
		if group.Selection != nil {
			m.unlinkSelection(g, group.Selection)
		}
	}
	g.replica.version++
	if g.replica.gangs = slices.DeleteFunc(g.replica.gangs, isGang); len(g.replica.gangs) == 0 {
		delete(m.replicas, replicaKey(g.object))
	}
}

// followNaming is called when the gangs that name a pod have changed.
func (m *Model) followNaming(name key) {
	if p := m.pods[name]; p != nil {
		m.dirty.Insert(m.selections.gangsOf(p.Object)...)
		if p.overdue {
			m.recharge(p)
		}
	}
}

// disband lets go of a gang that has been deleted.
func (m *Model) disband(g *gang) {
	m.forget(g)
	g.leaveQueue()
	for _, p := range g.dismiss() {
		m.recharge(p)
	}
	m.dirty.Delete(g)
	m.withdraw(g)
	m.storage.forget(reader{gang: g})
	m.queued = slices.DeleteFunc(m.queued, func(other *gang) bool { return other == g })
	m.timed.Delete(g)
}

func insertByAge(gangs []*gang, g *gang) []*gang {
	at, _ := slices.BinarySearchFunc(gangs, g, compareAge)
	return slices.Insert(gangs, at, g)
}

func compareAge(first, second *gang) int {
	a, b := &first.age, &second.age
	switch {
	case !a.created.Equal(b.created):
		return a.created.Compare(b.created)
	case a.namespace != b.namespace:
		return cmp.Compare(a.namespace, b.namespace)
	default:
		return cmp.Or(cmp.Compare(a.job, b.job), kube.CompareNames(a.name, b.name))
	}
}

// Gangs returns all PodGangs, oldest first.
func (m *Model) Gangs() []*api.PodGang {
	var objects []*api.PodGang
	for _, g := range slices.SortedFunc(maps.Values(m.gangs), compareAge) {
		objects = append(objects, g.object)
	}
	return objects
}

// NodeLabels returns nil for a node that the model lacks.
func (m *Model) NodeLabels(name string) map[string]string {
	if node := m.capacity.nodes[key{Name: name}]; node != nil {
		return node.Labels
	}
	return nil
}

// InTheWay returns the pods that hold what a gang lacks.
func (m *Model) InTheWay(short *placement.Shortfall) (pods []*corev1.Pod) {
	for _, p := range m.pods {
		if node := m.capacity.nodes[key{Name: p.charge.node}]; node != nil && short.Wants(p.Pod, node) {
			pods = append(pods, p.Object)
		}
	}
	return pods
}
