package numa

import (
	"cmp"
	"slices"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

// Overlay returns the stored object with what Build made laid over it. What others
// have added stays, be it a label, an annotation or a resource of a zone that still exists.
func Overlay(stored, built *topology.NodeResourceTopology) *topology.NodeResourceTopology {
	merged, built := stored.DeepCopy(), built.DeepCopy()
	// Build leaves these out once the Node has lost them.
	delete(merged.Annotations, topology.AnnotationReservation)
	delete(merged.Annotations, topology.AnnotationSystemCPUs)
	merged.Labels, merged.Annotations = kube.Merge(merged.Labels, built.Labels), kube.Merge(merged.Annotations, built.Annotations)

	for i, zone := range built.Zones {
		at := slices.IndexFunc(merged.Zones, func(z topology.Zone) bool { return z.Name == zone.Name })
		if at < 0 {
			continue
		}
		kept := merged.Zones[at]
		// Of two entries with one name the first is left, and that is ours.
		kept.Type, kept.Resources = zone.Type, slices.Concat(zone.Resources, kept.Resources)
		slices.SortStableFunc(kept.Resources, func(a, b topology.ZoneResource) int { return cmp.Compare(a.Name, b.Name) })
		kept.Resources = slices.CompactFunc(kept.Resources, func(a, b topology.ZoneResource) bool { return a.Name == b.Name })
		built.Zones[i] = kept
	}
	merged.TopologyPolicies, merged.Zones = built.TopologyPolicies, built.Zones
	return merged
}
