package integration

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// lateClass is the test's StorageClass, which has the name of its namespace.
func (w *world) lateClass(provisioner string) *storagev1.StorageClass {
	return &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: w.ns},
		Provisioner: provisioner, VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
	}
}

func (w *world) lateClaim(mode corev1.PersistentVolumeAccessMode) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &w.ns, AccessModes: []corev1.PersistentVolumeAccessMode{mode},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}
}

// withScratch is a set of pods of one GPU, which would all go to one node, each with an ephemeral volume.
func (w *world) withScratch(name string, pods int32) *api.PodCliqueSet {
	set := newSet(name, w.clique("w", pods, pods, 1))
	set.Spec.Template.Cliques[0].Spec.PodSpec.Volumes = []corev1.Volume{{Name: "scratch", VolumeSource: corev1.VolumeSource{
		Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: w.lateClaim(corev1.ReadWriteOnce)}},
	}}}
	return set
}

func (w *world) volumeForLateClaim(name string, claim corev1.PersistentVolumeClaimSpec, nodes ...string) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: w.ns + "-" + name}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: w.ns, AccessModes: claim.AccessModes, Capacity: claim.Resources.Requests,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: w.ns, VolumeHandle: name}},
	}}
	pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: nodes}},
	}}}}
	return pv
}

// claimsToProvision returns those for which the scheduler has chosen a node, and that have no volume.
func (w *world) claimsToProvision() []corev1.PersistentVolumeClaim {
	var claims corev1.PersistentVolumeClaimList
	w.list(&claims)
	return kube.Filter(claims.Items, func(claim corev1.PersistentVolumeClaim) bool {
		return claim.Annotations[volumehelpers.AnnSelectedNode] != "" && w.tryGet(w.ns+"-"+claim.Name, &corev1.PersistentVolume{}) != nil
	})
}

func TestGangsWaitTogetherForTheirProvisioner(t *testing.T) {
	w := withAgent(t)
	// The first node is outside the class's topology, and each of the others attaches two volumes.
	nodes := w.addNodes(5)[1:]
	for _, node := range nodes {
		w.createClusterWide(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: storagev1.CSINodeSpec{
			Drivers: []storagev1.CSINodeDriver{{Name: w.ns, NodeID: node, Allocatable: &storagev1.VolumeNodeResources{Count: ptr.To[int32](2)}}},
		}})
	}
	w.create(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: "data"}, Spec: w.lateClaim(corev1.ReadWriteMany)})
	own, sharing := w.withScratch("own", 3), w.withScratch("sharing", 2)
	spec := &sharing.Spec.Template.Cliques[0].Spec.PodSpec
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "data", VolumeSource: corev1.VolumeSource{
		PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"},
	}})
	w.create(own, sharing)
	for _, gang := range []string{"own-0", "sharing-0"} {
		w.gangWaits(gang, gangapi.ReasonMisconfigured, "StorageClass "+w.ns+", which does not exist")
	}

	class := w.lateClass(w.ns)
	class.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: corev1.LabelHostname, Values: nodes}}}}
	w.createClusterWide(class)
	// The scheduler takes up the second pod that shares a claim only once that is bound.
	w.eventually("both gangs wait for volumes", func() error { return want("claims", len(w.claimsToProvision()), 5) })
	w.eventually("the scheduler refuses that pod meanwhile", func() error {
		return want("refused", slices.ContainsFunc(w.podsInOrder("sharing"), func(pod *corev1.Pod) bool { return kube.PodUnschedulable(pod) != nil }), true)
	})
	w.must(contains(w.run("job", "why", "sharing").stdout, "to be provisioned"))
	w.eventually("every pod is bound", func() error {
		for _, claim := range w.claimsToProvision() {
			pv := w.volumeForLateClaim(claim.Name, claim.Spec, claim.Annotations[volumehelpers.AnnSelectedNode])
			if claim.Name == "data" {
				pv = w.volumeForLateClaim(claim.Name, claim.Spec, nodes...)
			}
			pv.Spec.ClaimRef = &corev1.ObjectReference{Namespace: w.ns, Name: claim.Name, UID: claim.UID}
			w.createClusterWide(pv)
		}
		return errors.Join(want("own", w.tally("own"), tally{0, 3, 3}), want("sharing", w.tally("sharing"), tally{0, 2, 2}))
	})
	used := slices.Concat(w.boundAsPromised("own", 3), w.boundAsPromised("sharing", 2))
	slices.Sort(used)
	w.must(same("nodes", slices.Compact(used), nodes))
}

func TestEachStaticVolumeGoesToOneGang(t *testing.T) {
	w := withAgent(t)
	nodes := w.addNodes(3)
	// So that the gangs queue as templates first, and their pods are deleted if they are misjudged.
	w.limitTo(gpuQuota, "24")
	w.createClusterWide(w.lateClass(volumehelpers.NotSupportedProvisioner))
	volumes := 0
	addVolume := func(nodes ...string) {
		volumes++
		w.createClusterWide(w.volumeForLateClaim(fmt.Sprint(volumes), w.lateClaim(corev1.ReadWriteOnce), nodes...))
	}
	const tooFew = "too few matching PersistentVolumes"
	addVolume(nodes[2])
	w.create(w.withScratch("first", 2), w.withScratch("second", 2))
	w.gangWaits("first-0", gangapi.ReasonNeverFits, tooFew)
	w.gangWaits("second-0", gangapi.ReasonNeverFits, tooFew)

	addVolume(nodes[1])
	w.must(same("nodes", w.boundAsPromised("first", 2), nodes[1:]))
	w.gangWaits("second-0", gangapi.ReasonWaitingForCapacity, tooFew)

	// Two nodes reach this volume, which is still only one.
	addVolume(nodes[:2]...)
	w.eventually("job why counts it once", func() error { return contains(w.run("job", "why", "second").stdout, "only 1 of the 2 pods", tooFew) })
	addVolume(nodes[:2]...)
	w.boundAsPromised("second", 2)
}
