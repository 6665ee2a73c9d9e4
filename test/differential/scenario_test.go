//go:build unix

package differential

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// A scenario is a small cluster and the gangs that wait for it, as a seed has them. Its names,
// topology keys and pod labels are its own, so that many can share a control plane without meeting.
type scenario struct {
	*rand.Rand
	seed  uint64
	rules []string
	// recent says that the cluster has the features of DRA that the oldest release leaves off.
	recent bool

	nodes []*corev1.Node
	// objects is what pods refer to: classes, slices, claims and volumes.
	objects []client.Object
	// prebound has the volumes of the claims that are bound from the start.
	prebound  map[client.ObjectKey]*corev1.PersistentVolume
	gangs     []*podGang
	residents []*role
}

type podGang struct {
	name  string
	roles []*role
	pack  gangapi.PackConstraint
}

// A role is some pods of a gang that are alike, or one pod that was there before.
type role struct {
	name           string
	pod            *corev1.Pod
	count, minimum int
	pack           gangapi.PackConstraint
	// node is where a resident runs, if the scheduler lets it.
	node        string
	terminating bool
}

// A rule adds one kind of constraint to a scenario.
type rule struct {
	name  string
	apply func(*scenario)
	// recent rules are left out on the oldest release.
	recent bool
}

func allRules() []rule { return slices.Concat(podRules(), deviceRules(), volumeRules()) }

func generate(seed uint64, recent bool) *scenario {
	s := newScenario(seed)
	s.recent = recent
	nodes, pods, gangs := s.between(2, 3), s.between(2, 3), 1
	if s.oneIn(4) {
		nodes, pods, gangs = s.between(4, 6), s.between(2, 5), s.between(1, 2)
	}
	for range nodes {
		s.addNode()
	}
	for range gangs {
		first := s.between(1, pods)
		s.addGang(first, pods-first)
	}
	for _, r := range s.members() {
		if r.count > 1 && s.oneIn(8) {
			r.minimum--
		}
	}
	for range s.between(0, nodes) {
		s.addResident().terminating = s.oneIn(10)
	}

	// Consecutive seeds go through the rules in turn, so that a short run has them all.
	rules := kube.Filter(allRules(), func(r rule) bool { return recent || !r.recent })
	chosen := []int{int(seed % uint64(len(rules)))}
	for range s.between(0, 3) {
		chosen = append(chosen, s.IntN(len(rules)))
	}
	slices.Sort(chosen)
	for _, i := range slices.Compact(chosen) {
		rules[i].apply(s)
		s.rules = append(s.rules, rules[i].name)
	}
	return s
}

func newScenario(seed uint64) *scenario {
	return &scenario{Rand: rand.New(rand.NewPCG(seed, 0)), seed: seed, prebound: map[client.ObjectKey]*corev1.PersistentVolume{}}
}

func (s *scenario) between(least, most int) int { return least + s.IntN(most-least+1) }
func (s *scenario) oneIn(n int) bool            { return s.IntN(n) == 0 }

func pick[T any](s *scenario, items ...T) T { return items[s.IntN(len(items))] }

// some returns at least one of the items, if there are any.
func some[T any](s *scenario, items []T) []T {
	sure := s.IntN(max(len(items), 1))
	var chosen []T
	for i, item := range items {
		if i == sure || s.oneIn(2) {
			chosen = append(chosen, item)
		}
	}
	return chosen
}

// own makes a name or a label's value that no other scenario has.
func (s *scenario) own(name string) string { return fmt.Sprintf("s%d-%s", s.seed, name) }

func (s *scenario) owns(obj client.Object) bool {
	return strings.HasPrefix(obj.GetNamespace(), s.own("")) || obj.GetNamespace() == "" && strings.HasPrefix(obj.GetName(), s.own(""))
}

// The gangs are in the first namespace.
func (s *scenario) namespaces() []string { return []string{s.own("home"), s.own("other")} }

func (s *scenario) zoneKey() string { return s.own("zone") }
func (s *scenario) rackKey() string { return s.own("rack") }
func (s *scenario) hostKey() string { return s.own("host") }

// The labels of nodes and of pods.
const (
	labelScenario = "scenario"
	labelTeam     = "team"
	labelApp      = "app"
	labelRole     = "role"
)

func quantity(n int) resource.Quantity { return *resource.NewQuantity(int64(n), resource.DecimalSI) }
func gibibytes(n int) resource.Quantity {
	return *resource.NewQuantity(int64(n)<<30, resource.BinarySI)
}

func (s *scenario) addNode() {
	name, zone := s.own(fmt.Sprint("n", len(s.nodes))), pick(s, "a", "b")
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
		labelScenario: s.own("nodes"), corev1.LabelHostname: name, s.hostKey(): name, s.zoneKey(): zone,
	}}}
	if !s.oneIn(10) {
		node.Labels[s.rackKey()] = zone + pick(s, "1", "1", "2")
	}
	node.Status.Allocatable = corev1.ResourceList{corev1.ResourceCPU: quantity(s.between(2, 6)), corev1.ResourceMemory: gibibytes(16), corev1.ResourcePods: quantity(110)}
	s.nodes = append(s.nodes, node)
}

func (s *scenario) newRole(name, namespace, app string, count int) *role {
	return &role{name: name, count: count, minimum: count, pod: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{labelApp: s.own(app), labelRole: s.own(name)}},
		Spec: corev1.PodSpec{
			Containers:   []corev1.Container{container("main", 1)},
			NodeSelector: map[string]string{labelScenario: s.own("nodes")},
			// A pod that ends is always pinned.
			RestartPolicy:                corev1.RestartPolicyNever,
			AutomountServiceAccountToken: ptr.To(false),
		},
	}}
}

func container(name string, cpus int) corev1.Container {
	return corev1.Container{Name: name, Image: "none", Resources: corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: quantity(cpus)}, Limits: corev1.ResourceList{},
	}}
}

// addGang takes the size of each role.
func (s *scenario) addGang(counts ...int) {
	g := &podGang{name: fmt.Sprint("g", len(s.gangs))}
	for i, count := range counts {
		if count > 0 {
			g.roles = append(g.roles, s.newRole(fmt.Sprintf("%s%c", g.name, 'a'+i), s.namespaces()[0], g.name, count))
		}
	}
	s.gangs = append(s.gangs, g)
}

// addResident may give it the first gang's label, as the pods of another replica would have.
func (s *scenario) addResident() *role {
	r := s.newRole(fmt.Sprint("r", len(s.residents)), pick(s, s.namespaces()...), pick(s, "g0", "cache"), 1)
	r.node, s.residents = pick(s, s.nodes...).Name, append(s.residents, r)
	return r
}

func (s *scenario) members() (roles []*role) {
	for _, g := range s.gangs {
		roles = append(roles, g.roles...)
	}
	return roles
}

// subjects picks the roles that a rule applies to: some of the gangs', and now and then a resident.
func (s *scenario) subjects() []*role {
	return append(some(s, s.members()), kube.Filter(s.residents, func(*role) bool { return s.oneIn(3) })...)
}

// add keeps the first object of a kind and name, so that rules can share one. It reports whether this is the first.
func (s *scenario) add(obj client.Object) bool {
	if slices.ContainsFunc(s.objects, func(other client.Object) bool {
		return kube.KindOf(other) == kube.KindOf(obj) && client.ObjectKeyFromObject(other) == client.ObjectKeyFromObject(obj)
	}) {
		return false
	}
	s.objects = append(s.objects, obj)
	return true
}

func (s *scenario) node(name string) *corev1.Node {
	return s.nodes[slices.IndexFunc(s.nodes, func(node *corev1.Node) bool { return node.Name == name })]
}

// small reports whether the scheduler can be asked about every placement.
func (s *scenario) small() bool { return len(s.gangs) == 1 && len(s.nodes) <= 3 }

func (r *role) podName(i int) string { return fmt.Sprint(r.name, "-", i) }

func (g *podGang) object(templates []gangapi.PodTemplate) *gangapi.PodGang {
	constraint := func(pack gangapi.PackConstraint) *gangapi.TopologyConstraint {
		if pack == (gangapi.PackConstraint{}) {
			return nil
		}
		return &gangapi.TopologyConstraint{PackConstraint: &pack}
	}
	namespace := g.roles[0].pod.Namespace
	object := &gangapi.PodGang{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: g.name, UID: types.UID(g.name), CreationTimestamp: metav1.Now()}}
	object.Spec.TopologyConstraint, object.Spec.PodTemplates = constraint(g.pack), templates
	for _, r := range g.roles {
		group := gangapi.PodGroup{Name: r.name, PodTemplate: r.name, MinReplicas: int32(r.minimum), TopologyConstraint: constraint(r.pack)}
		for i := range r.count {
			group.PodReferences = append(group.PodReferences, gangapi.NamespacedName{Namespace: namespace, Name: r.podName(i)})
		}
		object.Spec.PodGroups = append(object.Spec.PodGroups, group)
	}
	return object
}

// String has a line for each object.
func (s *scenario) String() string {
	var text strings.Builder
	line := func(title string, obj client.Object) {
		encoded, err := json.Marshal(obj)
		if err != nil {
			encoded = []byte(err.Error())
		}
		fmt.Fprintf(&text, "%s %s\n", title, strings.NewReplacer(s.own(""), "", `"`, "", `\"`, `'`).Replace(string(encoded)))
	}
	fmt.Fprintf(&text, "Rules: %s. Names are shown without their prefix %s\n", strings.Join(s.rules, ", "), s.own(""))
	for _, node := range s.nodes {
		fmt.Fprintf(&text, "Node %s\n", strings.ReplaceAll(fmt.Sprint(node.Labels, " taints ", node.Spec.Taints, " ", gangapi.FormatResources(node.Status.Allocatable)), s.own(""), ""))
	}
	for _, obj := range s.objects {
		line(kube.KindOf(obj), obj)
		if volume := s.prebound[client.ObjectKeyFromObject(obj)]; volume != nil {
			line("  bound to", volume)
		}
	}
	for _, r := range s.residents {
		line(fmt.Sprintf("Resident on %s, terminating %t:", r.node, r.terminating), r.pod)
	}
	for _, g := range s.gangs {
		fmt.Fprintf(&text, "Gang %s, pack %+v\n", g.name, g.pack)
		for _, r := range g.roles {
			line(fmt.Sprintf("  %d of %d pods, pack %+v:", r.minimum, r.count, r.pack), r.pod)
		}
	}
	return text.String()
}
