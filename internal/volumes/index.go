package volumes

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// lists groups objects by a key, each group in order of name, so that no answer depends on the order of events.
type lists[K comparable, T client.Object] map[K][]T

// account enters the object under the key, or takes it out if sign is negative.
func (l lists[K, T]) account(k K, obj T, sign int) {
	switch at, found := slices.BinarySearchFunc(l[k], obj, compareNames); {
	case sign > 0 && !found:
		l[k] = slices.Insert(l[k], at, obj)
	case sign < 0 && found && len(l[k]) == 1:
		delete(l, k)
	case sign < 0 && found:
		l[k] = slices.Delete(l[k], at, at+1)
	}
}

func compareNames[T client.Object](a, b T) int {
	return cmp.Or(cmp.Compare(a.GetName(), b.GetName()), cmp.Compare(a.GetNamespace(), b.GetNamespace()))
}

// A nodeScope is a class, and a label that a node must have to use some storage of it. Without a label it is any node.
// Local storage has an object or more for each node, of which a node should look only at its own.
type nodeScope struct{ class, label, value string }

// near returns, in order of name, the objects of a class that the node may reach. Their selectors have the last word.
func near[T client.Object](l lists[nodeScope, T], class string, node *corev1.Node) []T {
	anywhere := l[nodeScope{class: class}]
	found := slices.Clip(anywhere)
	for label, value := range node.Labels {
		found = append(found, l[nodeScope{class, label, value}]...)
	}
	if len(found) > len(anywhere) {
		slices.SortFunc(found, compareNames)
	}
	return found
}

// volumeScopes returns scopes of which every node that can use the volume is in one.
func volumeScopes(pv *corev1.PersistentVolume) (scopes []nodeScope) {
	anywhere := nodeScope{class: volume.GetPersistentVolumeClass(pv)}
	if nodeAffinity(pv) == nil {
		return []nodeScope{anywhere}
	}
	for _, term := range nodeAffinity(pv).NodeSelectorTerms {
		options := kube.Filter(term.MatchExpressions, func(r corev1.NodeSelectorRequirement) bool { return r.Operator == corev1.NodeSelectorOpIn })
		if len(options) == 0 {
			return []nodeScope{anywhere}
		}
		narrowest := options[max(0, slices.IndexFunc(options, func(r corev1.NodeSelectorRequirement) bool { return r.Key == corev1.LabelHostname }))]
		for _, value := range narrowest.Values {
			scopes = append(scopes, nodeScope{anywhere.class, narrowest.Key, value})
		}
	}
	return scopes
}

func capacityScope(capacity *storagev1.CSIStorageCapacity) nodeScope {
	r := nodeScope{class: capacity.StorageClassName}
	if topology := capacity.NodeTopology; topology != nil && len(topology.MatchLabels) > 0 {
		r.label = slices.Min(slices.Collect(maps.Keys(topology.MatchLabels)))
		r.value = topology.MatchLabels[r.label]
	}
	return r
}

func nodeAffinity(pv *corev1.PersistentVolume) *corev1.NodeSelector {
	if pv.Spec.NodeAffinity == nil {
		return nil
	}
	return pv.Spec.NodeAffinity.Required
}
