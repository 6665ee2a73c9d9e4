package volumes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/placement"
)

const zone = corev1.LabelTopologyZone

// world is a store, and the nodes a0, a1 in zone a and b0, b1 in zone b, which each have room for two pods.
type world struct {
	*Store
	nodes     []*corev1.Node
	occupants map[*corev1.Pod]string
	members   []*corev1.Pod
	packs     []placement.Pack
	pods      int
}

func newWorld() *world {
	w := &world{Store: NewStore(), occupants: map[*corev1.Pod]string{}}
	for _, name := range []string{"a0", "a1", "b0", "b1"} {
		w.nodes = append(w.nodes, &corev1.Node{
			ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name, zone: name[:1]}},
			Status:     corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourcePods: resource.MustParse("2")}},
		})
	}
	return w
}

func add[T client.Object](w *world, obj T, changes ...func(T)) T {
	for _, change := range changes {
		change(obj)
	}
	// As the agent has it.
	Trim(obj, nil)
	w.Observe(obj, false)
	return obj
}

func gibibytes(n int64) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(n<<30, resource.BinarySI)}
}

// class adds one that binds late, and whose driver has its name.
func (w *world) class(name string, changes ...func(*storagev1.StorageClass)) *storagev1.StorageClass {
	return add(w, &storagev1.StorageClass{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: name, VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
	}, changes...)
}

func static(c *storagev1.StorageClass) { c.Provisioner = volume.NotSupportedProvisioner }
func immediate(c *storagev1.StorageClass) {
	c.VolumeBindingMode = ptr.To(storagev1.VolumeBindingImmediate)
}
func byDefault(c *storagev1.StorageClass) {
	c.Annotations = map[string]string{annotationDefaultClass: "true"}
}

func inZoneB(c *storagev1.StorageClass) {
	c.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: zone, Values: []string{"b"}}}}}
}

// volume adds an available one, which a node, a zone or, for "", every node reaches.
func (w *world) volume(name, class, where string, size int64, changes ...func(*corev1.PersistentVolume)) *corev1.PersistentVolume {
	pv := &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class, Capacity: gibibytes(size), AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		},
		Status: corev1.PersistentVolumeStatus{Phase: corev1.VolumeAvailable},
	}
	if where != "" {
		label := map[int]string{1: zone, 2: corev1.LabelHostname}[len(where)]
		pv.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term(in(label, where))}}}
	}
	return add(w, pv, changes...)
}

func csi(pv *corev1.PersistentVolume) {
	pv.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: "disk", VolumeHandle: pv.Name}
}

func forMany(pv *corev1.PersistentVolume) { pv.Spec.AccessModes[0] = corev1.ReadWriteMany }

func claimedBy(claim string) func(*corev1.PersistentVolume) {
	return func(pv *corev1.PersistentVolume) {
		pv.Spec.ClaimRef, pv.Status.Phase = &corev1.ObjectReference{Namespace: "team", Name: claim}, corev1.VolumeBound
	}
}

// claimSpec names no class for "".
func claimSpec(class string, size int64) corev1.PersistentVolumeClaimSpec {
	spec := corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce}, Resources: corev1.VolumeResourceRequirements{Requests: gibibytes(size)},
	}
	if class != "" {
		spec.StorageClassName = &class
	}
	return spec
}

func (w *world) claim(name, class string, changes ...func(*corev1.PersistentVolumeClaim)) corev1.VolumeSource {
	add(w, &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: name}, Spec: claimSpec(class, 1)}, changes...)
	return mounting(name)
}

func mounting(claim string) corev1.VolumeSource {
	return corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}
}

func mode(mode corev1.PersistentVolumeAccessMode) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) { claim.Spec.AccessModes[0] = mode }
}

func boundTo(name string) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Spec.VolumeName, claim.Annotations = name, map[string]string{volume.AnnBindCompleted: "yes"}
	}
}

func selected(node string) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.Annotations = map[string]string{volume.AnnSelectedNode: node}
	}
}

func ownedBy(pod string, uid types.UID) func(*corev1.PersistentVolumeClaim) {
	return func(claim *corev1.PersistentVolumeClaim) {
		claim.OwnerReferences = []metav1.OwnerReference{{Kind: "Pod", Name: pod, UID: uid, Controller: ptr.To(true)}}
	}
}

// bound adds a claim and its volume, both of that name.
func (w *world) bound(name, where string, changes ...func(*corev1.PersistentVolume)) corev1.VolumeSource {
	w.volume(name, "", where, 1, append(changes, claimedBy(name))...)
	return w.claim(name, "", boundTo(name))
}

func scratch(class string, size int64) corev1.VolumeSource {
	return corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claimSpec(class, size)}}}
}

func (w *world) driver(name string, spec storagev1.CSIDriverSpec) {
	add(w, &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec})
}

// limit installs a driver on the nodes, or on all.
func (w *world) limit(driver string, count int32, nodes ...string) {
	for _, node := range w.nodes {
		if len(nodes) == 0 || slices.Contains(nodes, node.Name) {
			add(w, &storagev1.CSINode{ObjectMeta: node.ObjectMeta, Spec: storagev1.CSINodeSpec{
				Drivers: []storagev1.CSINodeDriver{{Name: driver, Allocatable: &storagev1.VolumeNodeResources{Count: &count}}},
			}})
		}
	}
}

func (w *world) attachment(pv, node string) {
	add(w, &storagev1.VolumeAttachment{ObjectMeta: metav1.ObjectMeta{Name: pv + node}, Spec: storagev1.VolumeAttachmentSpec{
		Attacher: "disk", NodeName: node, Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &pv},
	}})
}

// capacity gives a node space of the class lvm.
func (w *world) capacity(node string, size int64, changes ...func(*storagev1.CSIStorageCapacity)) {
	w.class("lvm")
	w.driver("lvm", storagev1.CSIDriverSpec{StorageCapacity: ptr.To(true)})
	add(w, &storagev1.CSIStorageCapacity{
		ObjectMeta: metav1.ObjectMeta{Name: node}, StorageClassName: "lvm", Capacity: ptr.To(gibibytes(size)[corev1.ResourceStorage]),
		NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelHostname: node}},
	}, changes...)
}

// pod returns p0, p1 and so on, not stored, with the volumes v0, v1 and so on.
func (w *world) pod(sources ...corev1.VolumeSource) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: fmt.Sprint("p", w.pods)}}
	w.pods++
	for i, source := range sources {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("v", i), VolumeSource: source})
	}
	return pod
}

// gang adds members that are alike.
func (w *world) gang(count int, sources ...corev1.VolumeSource) {
	for range count {
		w.members = append(w.members, w.pod(sources...))
	}
}

// stored adds a member as the API server has it. Its UID is its name.
func (w *world) stored(sources ...corev1.VolumeSource) {
	pod := w.pod(sources...)
	pod.UID, pod.ResourceVersion = types.UID(pod.Name), "1"
	w.members = append(w.members, pod)
}

func (w *world) running(node string, sources ...corev1.VolumeSource) *corev1.Pod {
	pod := w.released(node, sources...)
	pod.Spec.NodeName = node
	return pod
}

func (w *world) released(node string, sources ...corev1.VolumeSource) *corev1.Pod {
	pod := w.pod(sources...)
	w.occupants[pod] = node
	return pod
}

func (w *world) digest(pod *corev1.Pod) *placement.Pod {
	demand, _ := w.Demand(pod)
	return placement.NewPod(pod, demand)
}

func (w *world) cluster() *placement.Cluster {
	c := placement.NewCluster(w.nodes)
	for pod, node := range w.occupants {
		c.Add(w.digest(pod), node)
	}
	return c
}

func (w *world) request() placement.Request {
	req := placement.Request{Packs: w.packs}
	for _, pod := range w.members {
		req.Pods = append(req.Pods, w.digest(pod))
	}
	return req
}

// outcome is the members' nodes in order of name, or why they have none.
func (w *world) outcome(c *placement.Cluster) string {
	req := w.request()
	for _, pod := range req.Pods {
		if pod.Problem() != "" {
			return "problem: " + pod.Problem()
		} else if pod.Awaits() != "" {
			return "awaits: " + pod.Awaits()
		}
	}
	nodes, short := c.Place(req)
	if short != nil {
		return "lacks: " + short.String()
	}
	slices.Sort(nodes)
	if slices.ContainsFunc(req.Pods, (*placement.Pod).Provisions) {
		nodes = append(nodes, "provisions")
	}
	return strings.Join(nodes, " ")
}

// A scene wants nodes, or a word with a colon and then a part of the message.
type scene struct {
	build func(*world)
	want  string
}

func check(t *testing.T, scenes map[string]scene) {
	t.Helper()
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			w := newWorld()
			s.build(w)
			expectOutcome(t, s.want, w.outcome(w.cluster()))
		})
	}
}

func expectOutcome(t *testing.T, want, got string) {
	t.Helper()
	kind, part, refused := strings.Cut(want, ": ")
	if got != want && (!refused || !strings.HasPrefix(got, kind+": ") || !strings.Contains(got, part)) {
		t.Errorf("got %q, want %q", got, want)
	}
}
