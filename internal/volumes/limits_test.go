package volumes

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/utils/ptr"
)

func TestAttachLimits(t *testing.T) {
	const atLimit = "lacks: at the attach limit of the CSI driver disk"
	limited := func(count int32, build func(*world)) func(*world) {
		return func(w *world) {
			w.class("disk")
			w.limit("disk", count)
			build(w)
		}
	}
	fresh := scratch("disk", 1)
	check(t, map[string]scene{
		"new volumes":               {limited(1, func(w *world) { w.gang(5, fresh) }), atLimit},
		"up to the limit":           {limited(1, func(w *world) { w.gang(4, fresh) }), "a0 a1 b0 b1 provisions"},
		"an occupant's volume":      {limited(1, func(w *world) { w.running("a0", w.bound("x", "", csi)); w.gang(1, w.bound("y", "a0", csi)) }), atLimit},
		"one that is mounted there": {limited(1, func(w *world) { w.running("a0", w.bound("x", "a0", csi)); w.gang(1, mounting("x")) }), "a0"},
		"one that members share":    {limited(1, func(w *world) { w.gang(2, w.bound("x", "a0", csi)) }), "a0 a0"},
		"an occupant's claim that is being deleted": {limited(1, func(w *world) {
			w.bound("x", "", csi)
			w.running("a0", w.claim("x", "", boundTo("x"), deleting))
			w.gang(1, w.bound("y", "a0", csi))
		}), atLimit},
		"an occupant's attachment counts once": {limited(2, func(w *world) {
			w.running("a0", w.bound("x", "", csi))
			w.attachment("x", "a0")
			w.gang(1, w.bound("y", "a0", csi))
		}), "a0"},
		"another driver's limit": {func(w *world) { w.limit("other", 0); w.gang(1, w.bound("x", "", csi)) }, "a0"},
		"an in-tree class, volume and disk count for their successor": {func(w *world) {
			w.limit("ebs.csi.aws.com", 2)
			w.class("gp2", func(c *storagev1.StorageClass) { c.Provisioner = "kubernetes.io/aws-ebs" })
			old := w.bound("x", "", func(pv *corev1.PersistentVolume) {
				pv.Spec.AWSElasticBlockStore = &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-1"}
			})
			w.gang(1, scratch("gp2", 1), old, corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-2"}})
		}, "lacks: attach limit of the CSI driver ebs.csi.aws.com"},
		"a driver that need not be installed": {func(w *world) { w.limit("disk", 1, "b1"); w.gang(1, w.bound("x", "", csi)) }, "a0"},
		"one that must be": {func(w *world) {
			w.driver("disk", storagev1.CSIDriverSpec{PreventPodSchedulingIfMissing: ptr.To(true)})
			w.limit("disk", 1, "b1")
			w.gang(1, w.bound("x", "", csi))
		}, "b1"},
	})
}

func TestInlineDisks(t *testing.T) {
	const conflict = "lacks: mounts the same disk"
	iscsi := func(iqn string, readOnly bool) corev1.VolumeSource {
		return corev1.VolumeSource{ISCSI: &corev1.ISCSIVolumeSource{IQN: iqn, ReadOnly: readOnly}}
	}
	rbd := func(monitors ...string) corev1.VolumeSource {
		return corev1.VolumeSource{RBD: &corev1.RBDVolumeSource{CephMonitors: monitors, RBDPool: "p", RBDImage: "i"}}
	}
	beside := func(occupant, member corev1.VolumeSource) func(*world) {
		return func(w *world) {
			w.nodes = w.nodes[:1]
			w.running("a0", occupant)
			w.gang(1, member)
		}
	}
	gce := corev1.VolumeSource{GCEPersistentDisk: &corev1.GCEPersistentDiskVolumeSource{PDName: "d"}}
	ebs := corev1.VolumeSource{AWSElasticBlockStore: &corev1.AWSElasticBlockStoreVolumeSource{VolumeID: "vol-1", ReadOnly: true}}
	check(t, map[string]scene{
		"two readers":                {beside(iscsi("x", true), iscsi("x", true)), "a0"},
		"a writer":                   {beside(iscsi("x", false), iscsi("x", true)), conflict},
		"a writer that comes second": {beside(iscsi("x", true), iscsi("x", false)), conflict},
		"another disk":               {beside(iscsi("x", false), iscsi("y", false)), "a0"},
		"a monitor in common":        {beside(rbd("m1", "m2"), rbd("m2", "m3")), conflict},
		"no monitor in common":       {beside(rbd("m1"), rbd("m2")), "a0"},
		"another image":              {beside(rbdWith(1, "x"), rbdWith(1, "y")), "a0"},
		"GCE":                        {beside(gce, gce), conflict},
		"EBS, even for readers":      {beside(ebs, ebs), conflict},
		"members":                    {func(w *world) { w.gang(5, iscsi("x", false)) }, conflict},
	})
}
