package admission

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// selections joins pods and the gangs that select them, by namespace and then by the selectors' keys.
// Unlike a members.Index, it follows events, and also finds the pods of a gang.
type selections map[string][]*selectionIndex

// selectionIndex holds both by their values for those keys.
type selectionIndex struct {
	keys  members.LabelKeys
	pods  map[string]sets.Set[*pod]
	gangs map[string][]*gang
}

func (x *selectionIndex) addPod(p *pod) {
	if values, ok := x.keys.Values(p.Object.Labels); ok {
		if x.pods[values] == nil {
			x.pods[values] = sets.New[*pod]()
		}
		x.pods[values].Insert(p)
	}
}

func (s selections) addPod(p *pod) {
	for _, x := range s[p.Object.Namespace] {
		x.addPod(p)
	}
}

func (s selections) removePod(p *pod) {
	for _, x := range s[p.Object.Namespace] {
		if values, ok := x.keys.Values(p.Object.Labels); ok && x.pods[values].Delete(p).Len() == 0 {
			delete(x.pods, values)
		}
	}
}

// gangsOf returns those that select a pod.
func (s selections) gangsOf(pod *corev1.Pod) (gangs []*gang) {
	for _, x := range s[pod.Namespace] {
		if values, ok := x.keys.Values(pod.Labels); ok {
			gangs = append(gangs, x.gangs[values]...)
		}
	}
	return gangs
}

// find returns where a selection is entered. The index is nil if none of its keys is.
func (s selections) find(namespace string, selection *api.PodSelection) (x *selectionIndex, values string) {
	for _, x := range s[namespace] {
		if values, ok := x.keys.Values(selection.MatchLabels); ok && len(x.keys) == len(selection.MatchLabels) {
			return x, values
		}
	}
	return nil, ""
}

func (m *Model) linkSelection(g *gang, selection *api.PodSelection) {
	namespace := g.object.Namespace
	x, values := m.selections.find(namespace, selection)
	if x == nil {
		x = &selectionIndex{keys: members.KeysOf(selection.MatchLabels), pods: map[string]sets.Set[*pod]{}, gangs: map[string][]*gang{}}
		values, _ = x.keys.Values(selection.MatchLabels)
		m.selections[namespace] = append(m.selections[namespace], x)
		for name, p := range m.pods {
			if name.Namespace == namespace {
				x.addPod(p)
			}
		}
	}
	x.gangs[values] = append(x.gangs[values], g)
	for p := range x.pods[values] {
		m.notifyGangsOf(p.Object)
	}
}

func (m *Model) unlinkSelection(g *gang, selection *api.PodSelection) {
	namespace := g.object.Namespace
	x, values := m.selections.find(namespace, selection)
	at := slices.Index(x.gangs[values], g)
	if x.gangs[values] = slices.Delete(x.gangs[values], at, at+1); len(x.gangs[values]) == 0 {
		delete(x.gangs, values)
	}
	for p := range x.pods[values] {
		m.notifyGangsOf(p.Object)
	}
	if len(x.gangs) == 0 {
		m.selections[namespace] = slices.DeleteFunc(m.selections[namespace], func(other *selectionIndex) bool { return other == x })
		if len(m.selections[namespace]) == 0 {
			delete(m.selections, namespace)
		}
	}
}

// notifyGangsOf has the gangs evaluated that name or select a pod.
func (m *Model) notifyGangsOf(pod *corev1.Pod) {
	m.dirty.Insert(m.namedBy[client.ObjectKeyFromObject(pod)]...)
	m.dirty.Insert(m.selections.gangsOf(pod)...)
}

// enlistSelected fills a group with the pods that no gang names and no older one selects, and makes up names for those that it lacks.
func (m *Model) enlistSelected(g *gang, r *group, selection *api.PodSelection) (gone absentees) {
	x, values := m.selections.find(g.object.Namespace, selection)
	pods := x.pods[values].UnsortedList()
	slices.SortFunc(pods, func(a, b *pod) int { return cmp.Compare(a.Object.Name, b.Object.Name) })
	count, first := 0, len(g.members)
	for _, p := range pods {
		switch object := p.Object; {
		case p.gang == g || len(m.namedBy[client.ObjectKeyFromObject(object)]) > 0 || slices.MinFunc(m.selections.gangsOf(object), compareAge) != g:
		case podspec.Held(object):
			gone.heldCost = gone.heldCost.Plus(p.cost, 1)
		case kube.Deleting(object):
			if p.charge.terminating {
				g.terminating++
			}
		case members.Selectable(object):
			g.enlist(r, p)
			count++
		}
	}
	ranks := sets.New[int]()
	if count < r.size {
		for _, p := range g.members[first:] {
			ranks.Insert(p.rank)
		}
	}
	// A few bytes can ask for any number, so a gang that is too large never has all its stand-ins.
	for rank := 0; count+len(gone.missing) < r.size && g.absent+len(gone.missing) < api.MaxPodsPerGang; rank++ {
		if !ranks.Has(rank) {
			// No pod can have such a name.
			gone.missing = append(gone.missing, absentee{fmt.Sprintf("%s/%s[%d]", g.object.Name, r.name, rank), rank})
		}
	}
	r.size, g.absent = max(r.size, count), g.absent+len(gone.missing)
	return gone
}
