// Package volumes judges a pod's volumes as kube-scheduler's plugins VolumeBinding, VolumeZone,
// VolumeRestrictions and NodeVolumeLimits do, and states the result as a [placement.Demand].
//
// It is stricter in two things that the scheduler lets through, and that would leave a gang running
// in part: the claims of several pods must fit into a CSIStorageCapacity together, and pods
// that share a volume which attaches to one node at a time must share that node.
package volumes

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type key = types.NamespacedName

// Store is the cluster's storage, kept up by events. It is for one goroutine at a time.
type Store struct {
	claims      map[key]*corev1.PersistentVolumeClaim
	volumes     map[key]*corev1.PersistentVolume
	classes     map[key]*storagev1.StorageClass
	drivers     map[key]*storagev1.CSIDriver
	nodes       map[key]*storagev1.CSINode
	capacities  map[key]*storagev1.CSIStorageCapacity
	attachments map[key]*storagev1.VolumeAttachment

	// reserved lists the volumes that name a claim, and attached the attachments of a node.
	reserved lists[key, *corev1.PersistentVolume]
	attached lists[string, *storagev1.VolumeAttachment]
	// These list the volumes and the capacities by the nodes that may reach them.
	claimed, unclaimed lists[nodeScope, *corev1.PersistentVolume]
	space              lists[nodeScope, *storagev1.CSIStorageCapacity]
	// counts has how many objects make each of the counted inputs true.
	counts map[Input]int

	// version counts the events.
	version uint64
}

// An Input is something that a demand was made from. The demand stands until one of its inputs changes.
type Input struct {
	kind inputKind
	key
}

type inputKind uint8

const (
	theClaim inputKind = iota
	theVolume
	theClass
	theDriver
	theDefaultClass
	// The rest are counted, and change only when the first object comes or the last goes.
	// They are by class, by driver and by volume.
	anyUnclaimed
	anyLimit
	anyClaimBound
)

func named(kind inputKind, name string) Input { return Input{kind, key{Name: name}} }

// NewStore returns an empty store.
func NewStore() *Store {
	return &Store{
		claims: map[key]*corev1.PersistentVolumeClaim{}, volumes: map[key]*corev1.PersistentVolume{},
		classes: map[key]*storagev1.StorageClass{}, drivers: map[key]*storagev1.CSIDriver{}, nodes: map[key]*storagev1.CSINode{},
		capacities: map[key]*storagev1.CSIStorageCapacity{}, attachments: map[key]*storagev1.VolumeAttachment{},
		reserved: lists[key, *corev1.PersistentVolume]{}, attached: lists[string, *storagev1.VolumeAttachment]{},
		claimed: lists[nodeScope, *corev1.PersistentVolume]{}, unclaimed: lists[nodeScope, *corev1.PersistentVolume]{},
		space: lists[nodeScope, *storagev1.CSIStorageCapacity]{}, counts: map[Input]int{},
	}
}

// Observe adds, replaces or deletes an object, and returns the inputs that this changes.
// It ignores kinds that have no bearing on volumes. The object must not be changed afterwards.
func (s *Store) Observe(obj client.Object, deleted bool) []Input {
	u := update{Store: s, before: map[Input]int{}}
	switch obj := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		replace(s.claims, obj, deleted, u.claim)
	case *corev1.PersistentVolume:
		replace(s.volumes, obj, deleted, u.volume)
	case *storagev1.StorageClass:
		replace(s.classes, obj, deleted, u.class)
	case *storagev1.CSIDriver:
		replace(s.drivers, obj, deleted, u.driver)
	case *storagev1.CSINode:
		replace(s.nodes, obj, deleted, u.node)
	case *storagev1.CSIStorageCapacity:
		replace(s.capacities, obj, deleted, u.capacity)
	case *storagev1.VolumeAttachment:
		replace(s.attachments, obj, deleted, u.attachment)
	default:
		return nil
	}
	s.version++
	for input, count := range u.before {
		if (count > 0) != (s.counts[input] > 0) {
			u.changed = append(u.changed, input)
		}
	}
	return u.changed
}

// replace has account take the old object out of the indexes, and then enter the new one.
func replace[T client.Object](objects map[key]T, obj T, deleted bool, account func(obj T, sign int)) {
	name := client.ObjectKeyFromObject(obj)
	if old, found := objects[name]; found {
		delete(objects, name)
		account(old, -1)
	}
	if !deleted {
		objects[name] = obj
		account(obj, +1)
	}
}

// An update is the work of one event.
type update struct {
	*Store
	changed []Input
	// before has the former values of the counts that it has touched.
	before map[Input]int
}

func (u *update) count(input Input, sign int) {
	if _, touched := u.before[input]; !touched {
		u.before[input] = u.counts[input]
	}
	if u.counts[input] += sign; u.counts[input] == 0 {
		delete(u.counts, input)
	}
}

func (u *update) claim(claim *corev1.PersistentVolumeClaim, sign int) {
	u.changed = append(u.changed, Input{theClaim, client.ObjectKeyFromObject(claim)})
	if !bound(claim) {
		return
	}
	// The claim's event may overtake that of its volume, which then still looks unclaimed.
	u.count(named(anyClaimBound, claim.Spec.VolumeName), sign)
}

func (u *update) volume(pv *corev1.PersistentVolume, sign int) {
	u.changed = append(u.changed, named(theVolume, pv.Name))
	index := u.unclaimed
	if ref := pv.Spec.ClaimRef; ref != nil {
		claim := key{Namespace: ref.Namespace, Name: ref.Name}
		u.reserved.account(claim, pv, sign)
		index, u.changed = u.claimed, append(u.changed, Input{theClaim, claim})
	} else {
		u.count(named(anyUnclaimed, volume.GetPersistentVolumeClass(pv)), sign)
	}
	for _, r := range volumeScopes(pv) {
		index.account(r, pv, sign)
	}
}

func (u *update) class(class *storagev1.StorageClass, _ int) {
	u.changed = append(u.changed, named(theClass, class.Name))
	if isDefault(class) {
		u.changed = append(u.changed, Input{kind: theDefaultClass})
	}
}

func (u *update) driver(driver *storagev1.CSIDriver, _ int) {
	u.changed = append(u.changed, named(theDriver, driver.Name))
}

func (u *update) node(node *storagev1.CSINode, sign int) {
	for _, driver := range node.Spec.Drivers {
		if driver.Allocatable != nil && driver.Allocatable.Count != nil {
			u.count(named(anyLimit, driver.Name), sign)
		}
	}
}

func (u *update) capacity(capacity *storagev1.CSIStorageCapacity, sign int) {
	u.space.account(capacityScope(capacity), capacity, sign)
}

func (u *update) attachment(attachment *storagev1.VolumeAttachment, sign int) {
	u.attached.account(attachment.Spec.NodeName, attachment, sign)
}

// bound is false for a claim that only names its volume: the volume controller has yet to agree.
func bound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Spec.VolumeName != "" && metav1.HasAnnotation(claim.ObjectMeta, volume.AnnBindCompleted)
}

// defaultClass returns the class that the API server gives a claim without one: the newest of those so marked.
func (s *Store) defaultClass() string {
	var defaults []*storagev1.StorageClass
	for _, class := range s.classes {
		if isDefault(class) {
			defaults = append(defaults, class)
		}
	}
	if len(defaults) == 0 {
		return ""
	}
	return slices.MinFunc(defaults, func(a, b *storagev1.StorageClass) int {
		return cmp.Or(b.CreationTimestamp.Compare(a.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	}).Name
}

func isDefault(class *storagev1.StorageClass) bool {
	return class.Annotations[annotationDefaultClass] == "true" || class.Annotations[annotationBetaDefaultClass] == "true"
}
