package volumes

import (
	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	csitranslation "k8s.io/csi-translation-lib"

	"github.com/kubectl-grove/grove/internal/placement"
)

// A disk is named in the pod itself. Two pods of one node may share it only if both just read.
type disk struct {
	id       string
	readOnly bool
}

func disksOf(source *corev1.Volume) (disks []disk) {
	switch {
	case source.GCEPersistentDisk != nil:
		return []disk{{"gce " + source.GCEPersistentDisk.PDName, source.GCEPersistentDisk.ReadOnly}}
	case source.AWSElasticBlockStore != nil:
		return []disk{{id: "ebs " + source.AWSElasticBlockStore.VolumeID}}
	case source.ISCSI != nil:
		return []disk{{"iscsi " + source.ISCSI.IQN, source.ISCSI.ReadOnly}}
	case source.RBD != nil:
		for _, monitor := range source.RBD.CephMonitors {
			disks = append(disks, disk{"rbd " + monitor + " " + source.RBD.RBDPool + "/" + source.RBD.RBDImage, source.RBD.ReadOnly})
		}
	}
	return disks
}

func (r *resolver) inline(source *corev1.Volume) {
	r.needs.disks = append(r.needs.disks, disksOf(source)...)
	if translator := csitranslation.New(); translator.IsInlineMigratable(source) {
		pv, _ := translator.TranslateInTreeInlineVolumeToCSI(logr.Discard(), source, r.pod.Namespace)
		if pv != nil && pv.Spec.CSI != nil {
			r.attach(attachment{driver: pv.Spec.CSI.Driver, handle: pv.Spec.CSI.VolumeHandle})
		}
	}
}

func diskConflict(occupants, members []*placement.Pod) (why string) {
	mounted := sets.New[disk]()
	for n := range needsOf(occupants...) {
		mounted.Insert(n.disks...)
	}
	for n := range needsOf(members...) {
		for _, d := range n.disks {
			if mounted.Has(disk{id: d.id}) || !d.readOnly && mounted.Has(disk{id: d.id, readOnly: true}) {
				return "another pod there mounts the same disk"
			}
		}
		mounted.Insert(n.disks...)
	}
	return ""
}
