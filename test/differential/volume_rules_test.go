//go:build unix

package differential

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func volumeRules() []rule {
	return []rule{
		{name: "bound volumes", apply: (*scenario).boundVolumes},
		{name: "late binding", apply: (*scenario).lateBinding},
		{name: "static volumes", apply: (*scenario).staticVolumes},
		{name: "ephemeral volumes", apply: (*scenario).ephemeralVolumes},
		{name: "allowed topologies", apply: (*scenario).allowedTopologies},
		{name: "storage capacity", apply: (*scenario).storageCapacity},
		{name: "attach limits", apply: (*scenario).attachLimits},
		{name: "ReadWriteOncePod", apply: (*scenario).readWriteOncePod},
	}
}

// A backend is a CSI driver on every node, with a class that waits for the first consumer.
type backend struct {
	class  *storagev1.StorageClass
	driver *storagev1.CSIDriver
	// key is the label of the domain from which a volume can be reached, or "" if it can from anywhere.
	key string
}

func (s *scenario) newBackend(name, key string) backend {
	b := backend{key: key, driver: &storagev1.CSIDriver{ObjectMeta: metav1.ObjectMeta{Name: s.own(name)}}}
	b.class = &storagev1.StorageClass{ObjectMeta: b.driver.ObjectMeta, Provisioner: b.driver.Name, VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer)}
	s.add(b.driver)
	s.add(b.class)
	for _, node := range s.nodes {
		installed := storagev1.CSINodeDriver{Name: b.driver.Name, NodeID: node.Name}
		if key != "" {
			installed.TopologyKeys = []string{key}
		}
		s.add(&storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}})
		csiNode := find[*storagev1.CSINode](s, node.Name)
		csiNode.Spec.Drivers = append(csiNode.Spec.Drivers, installed)
	}
	return b
}

// find returns nil if the scenario has no such object.
func find[T client.Object](s *scenario, name string) (none T) {
	for _, obj := range s.objects {
		if typed, ok := obj.(T); ok && obj.GetName() == name {
			return typed
		}
	}
	return none
}

func (s *scenario) anyBackend(name string) backend {
	return s.newBackend(name, pick(s, s.zoneKey(), s.zoneKey(), s.hostKey(), ""))
}

func claimOf(class string, size int, mode corev1.PersistentVolumeAccessMode) corev1.PersistentVolumeClaimSpec {
	return corev1.PersistentVolumeClaimSpec{
		StorageClassName: &class, AccessModes: []corev1.PersistentVolumeAccessMode{mode},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: gibibytes(size)}},
	}
}

// volumeFor is a volume that satisfies the claim, in the node's domain of the key.
func volumeFor(name string, claim corev1.PersistentVolumeClaimSpec, key string, node *corev1.Node) *corev1.PersistentVolume {
	volume := &corev1.PersistentVolume{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeSpec{
		StorageClassName: *claim.StorageClassName, AccessModes: claim.AccessModes, Capacity: claim.Resources.Requests,
		PersistentVolumeSource: corev1.PersistentVolumeSource{CSI: &corev1.CSIPersistentVolumeSource{Driver: *claim.StorageClassName, VolumeHandle: name}},
	}}
	if key != "" {
		volume.Spec.NodeAffinity = &corev1.VolumeNodeAffinity{Required: nodesWith(key, node.Labels[key])}
	}
	return volume
}

// mountEach gives every pod of the role an ephemeral claim.
func mountEach(r *role, claim corev1.PersistentVolumeClaimSpec) {
	mount(r, corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: claim}}})
}

// mountShared has the role's pods share a claim with all in their namespace that name it.
func (s *scenario) mountShared(r *role, name string, claim corev1.PersistentVolumeClaimSpec) {
	s.add(&corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: r.pod.Namespace, Name: name}, Spec: claim})
	mount(r, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: name}})
}

// mountBound is mountShared for a claim that has its volume already.
func (s *scenario) mountBound(r *role, name string, b backend, mode corev1.PersistentVolumeAccessMode) {
	claim, key := claimOf(b.class.Name, 1, mode), client.ObjectKey{Namespace: r.pod.Namespace, Name: name}
	s.mountShared(r, name, claim)
	s.prebound[key] = volumeFor(key.Namespace+"-"+name, claim, b.key, pick(s, s.nodes...))
}

func mount(r *role, source corev1.VolumeSource) {
	r.pod.Spec.Volumes = append(r.pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprint("v", len(r.pod.Spec.Volumes)), VolumeSource: source})
}

// boundVolumes are ReadWriteMany, since the scheduler does not know that a ReadWriteOnce volume attaches to one node.
func (s *scenario) boundVolumes() {
	b := s.anyBackend("bound")
	for _, r := range s.subjects() {
		s.mountBound(r, pick(s, "data", r.name+"-data"), b, corev1.ReadWriteMany)
	}
}

// lateBinding has volumes of one node or of all. Nothing says beforehand that one for many nodes will reach only some.
func (s *scenario) lateBinding() {
	key, mode := s.hostKey(), corev1.ReadWriteOnce
	if s.oneIn(2) {
		key, mode = "", corev1.ReadWriteMany
	}
	b := s.newBackend("late", key)
	for _, r := range s.subjects() {
		s.mountShared(r, pick(s, "late", r.name+"-late"), claimOf(b.class.Name, 1, mode))
	}
}

// staticVolumes are local disks that nobody provisions.
func (s *scenario) staticVolumes() {
	class := &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: s.own("static")},
		Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: ptr.To(storagev1.VolumeBindingWaitForFirstConsumer),
	}
	s.add(class)
	for _, node := range s.nodes {
		for i := range pick(s, 0, 1, 1, 2, 2) {
			disk := volumeFor(fmt.Sprint(node.Name, "-disk-", i), claimOf(class.Name, s.between(1, 3), corev1.ReadWriteOnce), corev1.LabelHostname, node)
			disk.Spec.PersistentVolumeSource = corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/" + disk.Name}}
			s.add(disk)
		}
	}
	for _, r := range s.subjects() {
		if claim := claimOf(class.Name, s.between(1, 2), corev1.ReadWriteOnce); s.oneIn(4) {
			s.mountShared(r, r.name+"-disk", claim)
		} else {
			mountEach(r, claim)
		}
	}
}

func (s *scenario) ephemeralVolumes() {
	class := s.anyBackend("scratch").class.Name
	if s.oneIn(8) {
		class = s.own("mistyped")
	}
	for _, r := range some(s, s.members()) {
		mountEach(r, claimOf(class, 1, corev1.ReadWriteOnce))
	}
}

func (s *scenario) allowedTopologies() {
	b := s.newBackend("zonal", s.zoneKey())
	b.class.AllowedTopologies = []corev1.TopologySelectorTerm{{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: b.key, Values: []string{pick(s, "a", "b")}}}}}
	for _, r := range some(s, s.members()) {
		mountEach(r, claimOf(b.class.Name, 1, corev1.ReadWriteOnce))
	}
}

func (s *scenario) storageCapacity() {
	b := s.newBackend("pool", pick(s, s.hostKey(), s.hostKey(), s.zoneKey()))
	b.driver.Spec.StorageCapacity = ptr.To(true)
	for _, node := range s.nodes {
		if domain := node.Labels[b.key]; !s.oneIn(6) {
			s.add(&storagev1.CSIStorageCapacity{
				ObjectMeta:       metav1.ObjectMeta{Namespace: s.namespaces()[1], Name: domain},
				StorageClassName: b.class.Name, Capacity: ptr.To(gibibytes(s.between(1, 6))),
				NodeTopology: &metav1.LabelSelector{MatchLabels: map[string]string{b.key: domain}},
			})
		}
	}
	for _, r := range s.subjects() {
		mountEach(r, claimOf(b.class.Name, s.between(1, 3), corev1.ReadWriteOnce))
	}
}

func (s *scenario) attachLimits() {
	b := s.newBackend("limited", "")
	for _, node := range s.nodes {
		drivers := find[*storagev1.CSINode](s, node.Name).Spec.Drivers
		drivers[len(drivers)-1].Allocatable = &storagev1.VolumeNodeResources{Count: ptr.To(int32(s.between(1, 3)))}
	}
	for _, r := range s.subjects() {
		if s.oneIn(2) {
			s.mountBound(r, pick(s, "attached", r.name+"-attached"), b, corev1.ReadWriteMany)
		}
		for range pick(s, 0, 1, 1, 2) {
			mountEach(r, claimOf(b.class.Name, 1, corev1.ReadWriteOnce))
		}
	}
}

func (s *scenario) readWriteOncePod() {
	b := s.anyBackend("single")
	for _, r := range s.subjects() {
		switch name := pick(s, "single", r.name+"-single"); {
		case r.count > 1 && !s.oneIn(3):
			mountEach(r, claimOf(b.class.Name, 1, corev1.ReadWriteOncePod))
		case s.oneIn(3):
			s.mountShared(r, name, claimOf(b.class.Name, 1, corev1.ReadWriteOncePod))
		default:
			s.mountBound(r, name, b, corev1.ReadWriteOncePod)
		}
	}
}
