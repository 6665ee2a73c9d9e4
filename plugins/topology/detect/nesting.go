package detect

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/topology/api"
)

// label is one way to divide the nodes. Two labels are compared on the nodes that have both.
type label struct {
	Level
	// values has one entry for each node, which is empty if the node lacks the label.
	values []string
	stated bool
	// order counts the labels that joined the chain earlier.
	order int
}

func newLabel(nodes []*corev1.Node, level api.Level) *label {
	l := &label{Level: Level{Level: level}, values: make([]string, len(nodes))}
	distinct := map[string]bool{}
	for i, node := range nodes {
		if l.values[i] = node.Labels[level.Key]; l.values[i] != "" {
			distinct[l.values[i]] = true
			l.Nodes++
		}
	}
	l.Domains = len(distinct)
	return l
}

func (l *label) depth() int {
	if l.Key == corev1.LabelHostname {
		return customaryDepth("host")
	}
	return customaryDepth(l.Domain)
}

// groups is false for a label with one value for all nodes, or one for each. Those nest with anything.
func (l *label) groups() bool {
	return l.Domains > 1 && l.Domains < l.Nodes
}

func (l *label) overlaps(other *label) bool {
	for i, value := range l.values {
		if value != "" && other.values[i] != "" {
			return true
		}
	}
	return false
}

// straddler returns a value whose nodes differ in the outer label, or "".
func (l *label) straddler(outer *label) string {
	homes := map[string]string{}
	for i, value := range l.values {
		if home := outer.values[i]; value != "" && home != "" {
			if known, seen := homes[value]; seen && known != home {
				return value
			}
			homes[value] = home
		}
	}
	return ""
}

func (l *label) within(outer *label) bool { return l.straddler(outer) == "" }

func (l *label) alike(other *label) bool {
	return l.overlaps(other) && l.within(other) && other.within(l)
}

// nestsWith is the evidence that a label of unknown meaning is about the network.
func (l *label) nestsWith(other *label) bool {
	return other.groups() && l.within(other) != other.within(l)
}
