package admission

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/placement"
)

// namespaces has the labels by which pod affinity may select them.
type namespaces struct {
	// labels leaves out those with no label but their name, which the search knows.
	labels  map[string]map[string]string
	changed sets.Set[string]
}

func newNamespaces() namespaces {
	return namespaces{labels: map[string]map[string]string{}, changed: sets.New[string]()}
}

func (n *namespaces) observe(object *corev1.Namespace, deleted bool) {
	before := n.labels[object.Name]
	if delete(n.labels, object.Name); !deleted && len(object.Labels) > 1 {
		n.labels[object.Name] = object.Labels
	}
	if !maps.Equal(before, n.labels[object.Name]) {
		n.changed.Insert(object.Name)
	}
}

func (n *namespaces) label(p *placement.Pod) *placement.Pod {
	return p.WithNamespaceLabels(n.labels[p.Object.Namespace])
}

// refreshNamespaces digests again the pods and the templates of those whose labels have changed.
func (m *Model) refreshNamespaces() {
	changed := m.namespaces.changed
	if len(changed) == 0 {
		return
	}
	for name, p := range m.pods {
		if changed.Has(name.Namespace) {
			m.digest(p, p.Object)
			m.recharge(p)
		}
	}
	for name, g := range m.gangs {
		if changed.Has(name.Namespace) {
			m.dirty.Insert(g)
		}
	}
	clear(changed)
}
