package volumes

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
)

// attributesClasses says that VolumeAttributesClass is on, as it is from Kubernetes 1.34.
const attributesClasses = true

// An unboundClaim waits for its pod's node. It has only what a volume must match, so that a claim equals its template.
type unboundClaim struct {
	*corev1.PersistentVolumeClaim
	// id is that of the mount.
	id    string
	class *storagev1.StorageClass
	// measured says that the driver publishes its capacity.
	measured bool
}

func (c unboundClaim) size() int64 { return c.Spec.Resources.Requests.Storage().Value() }

// RefusedUntilProvisioned reports whether the scheduler's refusal of a pod will pass: it accepts no second
// node for a claim that is being provisioned. Only its words tell so, once the claim has been bound.
func RefusedUntilProvisioned(pod *placement.Pod, refusal string) bool {
	for n := range needsOf(pod) {
		// It says the same if a volume that the pod was to get has been taken.
		if slices.ContainsFunc(n.unbound, func(claim unboundClaim) bool { return !provisions(claim.class) }) {
			return false
		}
	}
	return strings.Contains(refusal, "didn't find available persistent volumes to bind")
}

// Picks has the existing volumes for each claim that the node cannot get a new one for, and the space for the others.
func (f filter) Picks(node *corev1.Node, pod *placement.Pod) (picks []placement.Pick) {
	for n := range needsOf(pod) {
		for _, claim := range n.unbound {
			if why := f.cannotProvision(claim, node); why != "" {
				picks = append(picks, placement.Pick{ID: claim.id, From: f.matching(claim, node), Why: why})
			} else if claim.measured && !f.ideal {
				if pick, limited := f.pickSpace(claim, node); limited {
					picks = append(picks, pick)
				}
			}
		}
	}
	return picks
}

func (f filter) cannotProvision(claim unboundClaim, node *corev1.Node) (why string) {
	switch class := claim.class; {
	case !provisions(class):
		return "too few matching PersistentVolumes of the StorageClass " + class.Name + " are available"
	case !allowed(class, node):
		return "outside the allowedTopologies of the StorageClass " + class.Name
	case claim.measured && len(f.capacitiesFor(claim, node)) == 0:
		return lacksCapacity(class)
	}
	return ""
}

func lacksCapacity(class *storagev1.StorageClass) string {
	return "too little CSIStorageCapacity of the StorageClass " + class.Name
}

// matching returns the volumes that the scheduler could bind the claim to on the node, in the order in which it would.
func (f filter) matching(claim unboundClaim, node *corev1.Node) (names []string) {
	volumes := near(f.unclaimed, claim.class.Name, node)
	if f.ideal {
		for _, pv := range near(f.claimed, claim.class.Name, node) {
			free := *pv
			free.Spec.ClaimRef, free.Status.Phase, free.DeletionTimestamp = nil, corev1.VolumeAvailable, nil
			volumes = append(volumes, &free)
		}
	}
	volumes = kube.Filter(volumes, func(pv *corev1.PersistentVolume) bool {
		const delayBinding = true
		match, _ := volume.FindMatchingVolume(claim.PersistentVolumeClaim, []*corev1.PersistentVolume{pv}, node, nil, delayBinding, attributesClasses)
		return match != nil && (f.ideal || f.counts[named(anyClaimBound, pv.Name)] == 0)
	})
	slices.SortStableFunc(volumes, func(a, b *corev1.PersistentVolume) int {
		return a.Spec.Capacity.Storage().Cmp(*b.Spec.Capacity.Storage())
	})
	for _, pv := range volumes {
		names = append(names, pv.Name)
	}
	// A volume with several terms may be near twice.
	return slices.Compact(names)
}

func allowed(class *storagev1.StorageClass, node *corev1.Node) bool {
	fails := func(r corev1.TopologySelectorLabelRequirement) bool {
		value, labelled := node.Labels[r.Key]
		return !labelled || !slices.Contains(r.Values, value)
	}
	return len(class.AllowedTopologies) == 0 || slices.ContainsFunc(class.AllowedTopologies, func(term corev1.TopologySelectorTerm) bool {
		return len(term.MatchLabelExpressions) > 0 && !slices.ContainsFunc(term.MatchLabelExpressions, fails)
	})
}

// capacitiesFor returns those that the node reaches, and that would hold the claim by itself.
func (f filter) capacitiesFor(claim unboundClaim, node *corev1.Node) []*storagev1.CSIStorageCapacity {
	return kube.Filter(near(f.space, claim.class.Name, node), func(capacity *storagev1.CSIStorageCapacity) bool {
		largest := cmp.Or(capacity.MaximumVolumeSize, capacity.Capacity)
		if !f.ideal && (largest == nil || largest.Value() < claim.size()) {
			return false
		}
		// Without a topology no node reaches it.
		selector, err := metav1.LabelSelectorAsSelector(capacity.NodeTopology)
		return err == nil && selector.Matches(labels.Set(node.Labels))
	})
}

// pickSpace has the claim take its size from a pool, unless an existing volume will do. The scheduler judges
// each claim by itself, and leaves the provisioner to fail on the last, when the gang's other pods run already.
func (f filter) pickSpace(claim unboundClaim, node *corev1.Node) (_ placement.Pick, limited bool) {
	pick := placement.Pick{ID: claim.id, From: f.matching(claim, node), Pools: map[string]int64{}, Size: claim.size(), Why: lacksCapacity(claim.class)}
	for _, capacity := range f.capacitiesFor(claim, node) {
		if !additive(capacity) {
			return pick, false
		}
		name := capacity.Namespace + "/" + capacity.Name
		pick.From, pick.Pools[name] = append(pick.From, name), capacity.Capacity.Value()
	}
	return pick, true
}

// additive is false where the total is unknown, or is thinly provisioned.
func additive(capacity *storagev1.CSIStorageCapacity) bool {
	return capacity.Capacity != nil && (capacity.MaximumVolumeSize == nil || capacity.MaximumVolumeSize.Cmp(*capacity.Capacity) <= 0)
}
