package members

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Index finds the group of a pod among those of one namespace, and stands for a group by a T. A look-up costs
// one step for each set of label keys, since a job may have thousands of groups. The zero value is empty.
type Index[T any] struct {
	named      map[string]T
	selections []selections
	// selecting holds the groups that select, in the order of their precedence.
	selecting []T
}

// selections holds the positions of the groups whose selectors have the same keys, by their values for them.
type selections struct {
	keys     LabelKeys
	byValues map[string]int
}

// AddGang enters a gang's groups, which are given by their position. Older gangs must come first.
func (x *Index[T]) AddGang(g *gangapi.PodGang, groupAt func(int) T) {
	for i, group := range g.Spec.PodGroups {
		if group.Selection != nil {
			x.AddSelector(group.Selection.MatchLabels, groupAt(i))
		}
		for _, ref := range group.PodReferences {
			if counts(g, i, ref) {
				x.AddName(ref.Name, groupAt(i))
			}
		}
	}
}

// AddName gives a group the pod of that name, unless an earlier group names it.
func (x *Index[T]) AddName(pod string, group T) {
	if x.named == nil {
		x.named = map[string]T{}
	}
	if _, taken := x.named[pod]; !taken {
		x.named[pod] = group
	}
}

// AddSelector gives a group the pods with those labels that no group names and no earlier one selects.
func (x *Index[T]) AddSelector(matchLabels map[string]string, group T) {
	keys := KeysOf(matchLabels)
	at := slices.IndexFunc(x.selections, func(s selections) bool { return slices.Equal(s.keys, keys) })
	if at < 0 {
		at, x.selections = len(x.selections), append(x.selections, selections{keys, map[string]int{}})
	}
	values, _ := keys.Values(matchLabels)
	if _, taken := x.selections[at].byValues[values]; !taken {
		x.selections[at].byValues[values], x.selecting = len(x.selecting), append(x.selecting, group)
	}
}

// Find goes by a pod's name and labels alone, and so also places one that is no longer Selectable.
func (x *Index[T]) Find(pod metav1.Object) (group T, found bool) {
	if group, found = x.named[pod.GetName()]; found {
		return group, true
	}
	first := len(x.selecting)
	for _, s := range x.selections {
		if values, ok := s.keys.Values(pod.GetLabels()); ok {
			if position, selected := s.byValues[values]; selected {
				first = min(first, position)
			}
		}
	}
	if first == len(x.selecting) {
		return group, false
	}
	return x.selecting[first], true
}
