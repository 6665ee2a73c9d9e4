package volumes

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/placement"
)

// pool adds a static class, and a volume of 1 GiB for each place.
func (w *world) pool(places ...string) {
	w.class("pool", static)
	for i, where := range places {
		w.volume(fmt.Sprint("pv", i), "pool", where, 1)
	}
}

func TestStaticVolumes(t *testing.T) {
	const tooFew = "lacks: too few matching PersistentVolumes of the StorageClass pool"
	one := scratch("pool", 1)
	check(t, map[string]scene{
		"local volumes":                {func(w *world) { w.pool("a1", "b1", "b1"); w.gang(3, one) }, "a1 b1 b1"},
		"each goes to one claim":       {func(w *world) { w.pool("a1", "b1"); w.gang(3, one) }, tooFew},
		"two for each pod":             {func(w *world) { w.pool("a0", "a1", "b1", "b1"); w.gang(1, one, one) }, "b1"},
		"the volumes of zones":         {func(w *world) { w.pool("a", "b", "b"); w.gang(3, one) }, "a0 b0 b1"},
		"too few for all nodes":        {func(w *world) { w.pool("", ""); w.gang(3, one) }, tooFew},
		"too few for two each":         {func(w *world) { w.pool("", "", ""); w.gang(2, one, one) }, tooFew},
		"a released pod takes its own": {func(w *world) { w.pool("a0", "b0"); w.released("a0", one); w.gang(1, one) }, "b0"},
		"also from another node":       {func(w *world) { w.pool("a"); w.released("a0", one); w.gang(1, one) }, tooFew},
		"a pack goes where the volumes are": {func(w *world) {
			w.pool("a", "b", "b")
			w.gang(2, one)
			w.packs = []placement.Pack{{Key: zone, Members: []int{0, 1}}}
		}, "b0 b1"},
		"the smallest that will do": {func(w *world) {
			w.volume("large", "pool", "a0", 9)
			w.pool("a0")
			w.gang(1, one)
			w.gang(1, scratch("pool", 5))
		}, "a0 a0"},
		"those that do not match": {func(w *world) {
			w.pool()
			w.volume("small", "pool", "a0", 1)
			w.volume("foreign", "other", "a0", 2)
			w.volume("claimed", "pool", "a0", 2, claimedBy("other"))
			w.volume("shared", "pool", "a0", 2, forMany)
			w.volume("block", "pool", "a0", 2, func(pv *corev1.PersistentVolume) { pv.Spec.VolumeMode = ptr.To(corev1.PersistentVolumeBlock) })
			w.volume("right", "pool", "b1", 2)
			w.gang(1, scratch("pool", 2))
		}, "b1"},
		"a selector": {func(w *world) {
			w.pool("a0")
			w.volume("v", "pool", "b1", 1, func(pv *corev1.PersistentVolume) { pv.Labels = map[string]string{"set": "imagenet"} })
			w.gang(1, w.claim("data", "pool", func(c *corev1.PersistentVolumeClaim) {
				c.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"set": "imagenet"}}
			}))
		}, "b1"},
		"one that the scheduler has given to the claim": {func(w *world) {
			w.pool("a0")
			w.volume("v", "pool", "b1", 1, claimedBy("data"))
			w.gang(1, w.claim("data", "pool"))
		}, "b1 provisions"},
		"one whose claim was seen to be bound first": {func(w *world) {
			w.pool("a0", "b1")
			w.claim("other", "pool", boundTo("pv0"))
			w.gang(1, one)
		}, "b1"},
		"a shared claim gets one volume, which all must reach": {func(w *world) {
			w.pool()
			w.volume("near", "pool", "a0", 1, forMany)
			w.volume("wide", "pool", "b", 1, forMany)
			w.gang(4, w.claim("data", "pool", mode(corev1.ReadWriteMany)))
		}, "b0 b0 b1 b1"},
	})
}

func TestProvisioning(t *testing.T) {
	const noSpace = "lacks: too little CSIStorageCapacity of the StorageClass lvm"
	largest := func(size string) func(*storagev1.CSIStorageCapacity) {
		return func(c *storagev1.CSIStorageCapacity) { c.MaximumVolumeSize = ptr.To(resource.MustParse(size)) }
	}
	ofZoneB := func(c *storagev1.CSIStorageCapacity) {
		c.NodeTopology.MatchLabels = map[string]string{corev1.LabelTopologyZone: "b"}
	}
	check(t, map[string]scene{
		"anywhere":           {func(w *world) { w.class("disk"); w.gang(3, scratch("disk", 1)) }, "a0 a1 b0 provisions"},
		"allowed topologies": {func(w *world) { w.class("disk", inZoneB); w.gang(3, scratch("disk", 1)) }, "b0 b0 b1 provisions"},
		"and no more":        {func(w *world) { w.class("disk", inZoneB); w.gang(5, scratch("disk", 1)) }, "lacks: outside the allowedTopologies of the StorageClass disk"},
		"but for a volume that exists": {func(w *world) {
			w.class("disk", inZoneB)
			w.volume("v", "disk", "a1", 1)
			w.gang(5, scratch("disk", 1))
		}, "a1 b0 b0 b1 b1 provisions"},
		"capacity":                     {func(w *world) { w.capacity("a0", 1); w.capacity("b1", 5); w.gang(1, scratch("lvm", 5)) }, "b1 provisions"},
		"capacity is added up":         {func(w *world) { w.capacity("b1", 5); w.gang(2, scratch("lvm", 3)) }, noSpace},
		"to the last byte":             {func(w *world) { w.capacity("b1", 6); w.gang(2, scratch("lvm", 3)) }, "b1 b1 provisions"},
		"over the nodes that share it": {func(w *world) { w.capacity("b", 5, ofZoneB); w.gang(2, scratch("lvm", 3)) }, noSpace},
		"which all may use it":         {func(w *world) { w.capacity("b", 9, ofZoneB); w.gang(3, scratch("lvm", 3)) }, "b0 b0 b1 provisions"},
		"with released pods": {func(w *world) {
			w.capacity("b1", 5)
			w.released("b1", scratch("lvm", 3))
			w.gang(1, scratch("lvm", 3))
		}, noSpace},
		"a shared claim counts once": {func(w *world) { w.capacity("b1", 1); w.gang(2, w.claim("data", "lvm")) }, "b1 b1 provisions"},
		"the largest volume":         {func(w *world) { w.capacity("b1", 9, largest("2Gi")); w.gang(1, scratch("lvm", 3)) }, noSpace},
		"thin provisioning":          {func(w *world) { w.capacity("b1", 1, largest("1Ti")); w.gang(2, scratch("lvm", 3)) }, "b1 b1 provisions"},
		"capacity without a topology": {func(w *world) {
			w.capacity("b1", 9, func(c *storagev1.CSIStorageCapacity) { c.NodeTopology = nil })
			w.gang(1, scratch("lvm", 1))
		}, noSpace},
		"a driver that has not opted in": {func(w *world) {
			w.capacity("b1", 1)
			w.driver("lvm", storagev1.CSIDriverSpec{})
			w.gang(1, scratch("lvm", 3))
		}, "a0 provisions"},
	})
}

func TestWhatOthersHoldIsFreeOnlyAtBest(t *testing.T) {
	tests := map[string]scene{
		"a volume": {func(w *world) {
			w.pool()
			w.volume("v", "pool", "b1", 1, claimedBy("other"))
			w.gang(1, scratch("pool", 1))
		}, "b1"},
		"space": {func(w *world) { w.capacity("b1", 0); w.gang(1, scratch("lvm", 1)) }, "b1 provisions"},
		"an attachment": {func(w *world) {
			w.limit("disk", 1)
			w.volume("old", "", "", 1, csi)
			w.attachment("old", "b1")
			w.gang(1, w.bound("data", "b1", csi))
		}, "b1"},
		"but a volume that is too small never is": {func(w *world) { w.pool("b1"); w.gang(1, scratch("pool", 2)) }, "lacks: too few"},
	}
	for name, s := range tests {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			s.build(w)
			expectOutcome(t, "lacks: its volumes", w.outcome(w.cluster()))
			expectOutcome(t, s.want, w.outcome(w.cluster().Ideal(func(*placement.Pod) bool { return false })))
		})
	}
}

func TestAFailureEndsWhenAVolumeComes(t *testing.T) {
	w := newWorld()
	w.pool("a0")
	w.gang(2, scratch("pool", 1))
	c := w.cluster()
	_, short := c.Place(w.request())
	before := short.HoldsFor(c)
	w.volume("new", "pool", "b0", 1)
	if after := short.HoldsFor(c); !before || after {
		t.Errorf("it holds before: %t, and after: %t", before, after)
	}
}

// BenchmarkStaticVolumes places 256 pods on 1,000 nodes that have 1,000 volumes.
func BenchmarkStaticVolumes(b *testing.B) {
	for _, label := range []string{corev1.LabelHostname, zone} {
		b.Run(label, func(b *testing.B) {
			w := newWorld()
			w.pool()
			model := w.nodes[0]
			w.nodes = nil
			for i := range 1000 {
				node := model.DeepCopy()
				node.Name = fmt.Sprint("n", i)
				node.Labels = map[string]string{corev1.LabelHostname: node.Name, zone: fmt.Sprint(i % 4)}
				w.nodes = append(w.nodes, node)
				w.volume(node.Name, "pool", "a", 1, func(pv *corev1.PersistentVolume) {
					pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0] = term(in(label, node.Labels[label]))
				})
			}
			w.gang(256, scratch("pool", 1))
			c, req := w.cluster(), w.request()
			for b.Loop() {
				if _, short := c.Place(req); short != nil {
					b.Fatal(short)
				}
			}
		})
	}
}
