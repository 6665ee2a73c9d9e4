package volumes

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	csitranslation "k8s.io/csi-translation-lib"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/placement"
)

// An attachment is a volume as it counts against a node's limit for its driver.
type attachment struct {
	driver, handle string
	// private says that no other pod has the volume. It has no handle until it exists.
	private bool
}

// attachmentOf counts a volume of an in-tree plugin for the CSI driver that has replaced the plugin.
func attachmentOf(pv *corev1.PersistentVolume) (_ attachment, isCSI bool) {
	if translator := csitranslation.New(); translator.IsPVMigratable(pv) {
		pv, _ = translator.TranslateInTreePVToCSI(logr.Discard(), pv)
	}
	if pv == nil || pv.Spec.CSI == nil {
		return attachment{}, false
	}
	return attachment{driver: pv.Spec.CSI.Driver, handle: pv.Spec.CSI.VolumeHandle}, true
}

func driverOf(class *storagev1.StorageClass) string {
	if driver, err := csitranslation.New().GetCSINameFromInTreeName(class.Provisioner); err == nil {
		return driver
	}
	return class.Provisioner
}

// attach leaves out the volumes that no node can refuse, such as those of most shared file systems, so that they cost the search nothing.
func (r *resolver) attach(a attachment) {
	if r.has(named(anyLimit, a.driver)) || mustBeInstalled(read(r, r.drivers, named(theDriver, a.driver))) {
		r.needs.attachments = append(r.needs.attachments, a)
	}
}

func mustBeInstalled(driver *storagev1.CSIDriver) bool {
	return driver != nil && ptr.Deref(driver.Spec.PreventPodSchedulingIfMissing, false)
}

// A tally counts each volume once, however many pods mount it.
type tally struct {
	byDriver map[string]int
	seen     sets.Set[attachment]
}

func (t tally) add(a attachment) (added bool) {
	id := attachment{driver: a.driver, handle: a.handle}
	if a.handle != "" && t.seen.Has(id) {
		return false
	}
	t.seen.Insert(id)
	t.byDriver[a.driver]++
	return true
}

func (f filter) overLimit(node *corev1.Node, occupants, members []*placement.Pod) (why string) {
	t := tally{byDriver: map[string]int{}, seen: sets.New[attachment]()}
	for n := range needsOf(occupants...) {
		for _, a := range n.attachments {
			t.add(a)
		}
	}
	lingering := f.lingering(node, t.seen)
	for n := range needsOf(members...) {
		for _, a := range n.attachments {
			added, installed := t.add(a), f.installed(a.driver, node)
			switch {
			case installed == nil && mustBeInstalled(f.drivers[key{Name: a.driver}]):
				return "the CSI driver " + a.driver + " is not installed"
			case !added || installed == nil || installed.Allocatable == nil || installed.Allocatable.Count == nil:
			case t.byDriver[a.driver]+lingering[a.driver] > int(*installed.Allocatable.Count):
				return "at the attach limit of the CSI driver " + a.driver
			}
		}
	}
	return ""
}

// lingering counts, by driver, the volumes that are attached to the node though no occupant mounts them.
func (f filter) lingering(node *corev1.Node, mounted sets.Set[attachment]) map[string]int {
	if f.ideal {
		return nil
	}
	counts := map[string]int{}
	for _, va := range f.attached[node.Name] {
		pv := f.volumes[key{Name: ptr.Deref(va.Spec.Source.PersistentVolumeName, "")}]
		if pv != nil && pv.Spec.CSI != nil && !mounted.Has(attachment{driver: va.Spec.Attacher, handle: pv.Spec.CSI.VolumeHandle}) {
			counts[va.Spec.Attacher]++
		}
	}
	return counts
}

func (s *Store) installed(driver string, node *corev1.Node) *storagev1.CSINodeDriver {
	if csiNode := s.nodes[key{Name: node.Name}]; csiNode != nil {
		if i := slices.IndexFunc(csiNode.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == driver }); i >= 0 {
			return &csiNode.Spec.Drivers[i]
		}
	}
	return nil
}
