package object

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	// annotationPolicy holds the policy that a volume or a snapshot's content had before a restore made it Retain.
	annotationPolicy            = "grove.io/saved-reclaim-policy"
	annotationBoundByController = "pv.kubernetes.io/bound-by-controller"

	// With these two, CDI takes a claim and its DataVolume for filled, and imports nothing over the disk.
	annotationPopulatedFor = "cdi.kubevirt.io/storage.populatedFor"
	annotationPrePopulated = "cdi.kubevirt.io/storage.prePopulated"

	retain = "Retain"
)

// Backing is the cluster-scoped object that points to stored data: a claim's PersistentVolume, or a snapshot's VolumeSnapshotContent.
type Backing struct {
	Name, ResourceVersion string
	// Storage identifies the disk or snapshot, under whatever name it is registered.
	Storage string
	Class   string
	// Holder is the claim or snapshot that it is bound to or, without HolderUID, reserved for. It is zero if it is free.
	Holder    Ref
	HolderUID types.UID
	Phase     corev1.PersistentVolumePhase
	// Retained says that the data outlives the holder.
	Retained bool
	Deleting bool
	// Shared says that several objects may point to its storage.
	Shared bool
	// Fixed says that it can never be bound to a second holder.
	Fixed bool
}

// BackingKind returns the ID of the kind that backs claims or snapshots, and "" for any other.
func BackingKind(holder string) string {
	switch holder {
	case Claims:
		return Volumes
	case Snapshots:
		return SnapshotContents
	}
	return ""
}

// IsBacking reports whether the kind is PersistentVolume or VolumeSnapshotContent.
func IsBacking(id string) bool { return id == Volumes || id == SnapshotContents }

// backingKeys names the fields of a volume's or a content's spec that hold its holder and its policy.
func backingKeys(id string) (holder, policy string) {
	if id == Volumes {
		return "claimRef", "persistentVolumeReclaimPolicy"
	}
	return "volumeSnapshotRef", "deletionPolicy"
}

// AsBacking reads a volume or a content.
func AsBacking(item Item) Backing {
	spec, status := item.spec(), item.status()
	holderKey, policyKey := backingKeys(item.Type.ID())
	b := Backing{
		Name: item.GetName(), ResourceVersion: item.GetResourceVersion(), Class: ClassOf(item), Deleting: kube.Deleting(item),
		Retained: cmp.Or(text(spec, policyKey), retain) == retain, Phase: corev1.PersistentVolumePhase(text(status, "phase")),
	}
	holderKind := Claims
	if item.Type.ID() == Volumes {
		modes, _ := spec["accessModes"].([]any)
		b.Storage, b.Shared = diskOf(spec), slices.Contains(modes, any("ReadWriteMany")) || slices.Contains(modes, any("ReadOnlyMany"))
	} else {
		holderKind = Snapshots
		b.Storage, b.Shared, b.Fixed = text(spec, "driver")+"/"+snapshotHandle(item), true, at(spec, "source")["snapshotHandle"] == nil
	}
	if holder := at(spec, holderKey); holder != nil {
		b.Holder, b.HolderUID = Ref{holderKind, text(holder, "namespace"), text(holder, "name")}, types.UID(text(holder, "uid"))
	}
	return b
}

// diskOf goes by the volume's source, which is the one field of its spec that no other kind of volume has.
func diskOf(spec fields) string {
	if csi := at(spec, "csi"); csi != nil {
		return text(csi, "driver") + "/" + text(csi, "volumeHandle")
	}
	source := maps.Clone(spec)
	drop(source, "accessModes", "capacity", "claimRef", "mountOptions", "persistentVolumeReclaimPolicy", "storageClassName", "volumeAttributesClassName", "volumeMode")
	encoded, _ := json.Marshal(source) //nolint:errchkjson // it was decoded from JSON
	return string(encoded)
}

func snapshotHandle(content Item) string {
	return cmp.Or(text(at(content.spec(), "source"), "snapshotHandle"), text(content.status(), "snapshotHandle"))
}

// ClassOf names the storage class of a claim or a volume.
func ClassOf(item Item) string { return text(item.spec(), "storageClassName") }

// BackingOf names the volume of a claim or the content of a snapshot, or returns "".
func BackingOf(holder Item) string {
	switch holder.Type.ID() {
	case Claims:
		return text(holder.spec(), "volumeName")
	case Snapshots:
		return cmp.Or(text(holder.status(), "boundVolumeSnapshotContentName"), text(at(holder.spec(), "source"), "volumeSnapshotContentName"))
	}
	return ""
}

// SetBacking makes a claim ask for a volume, or for a new one if the name is empty, and a snapshot for a content.
// The data is there or lost, so neither names its source any more: that may be gone, or hold other data by now.
func SetBacking(holder Item, name string) {
	if holder.Type.ID() == Snapshots {
		set(holder.Object, fields{"volumeSnapshotContentName": name}, "spec", "source")
		return
	}
	drop(holder.spec(), "volumeName", "dataSource", "dataSourceRef")
	if name != "" {
		set(holder.Object, name, "spec", "volumeName")
	}
}

// Phase is that of a claim, a volume or a pod.
func Phase(item Item) string { return text(item.status(), "phase") }

// Reservation is the merge patch that gives a volume or a content to a holder that is yet to be created.
func Reservation(id string, b Backing, holder Ref) ([]byte, error) {
	holderKey, policyKey := backingKeys(id)
	spec := fields{holderKey: fields{"namespace": holder.Namespace, "name": holder.Name, "uid": nil, "resourceVersion": nil}}
	if b.Phase == corev1.VolumeFailed {
		// Only luck has kept its policy from being carried out.
		spec[policyKey] = retain
	}
	return json.Marshal(fields{"metadata": fields{"resourceVersion": b.ResourceVersion}, "spec": spec})
}

// Retain changes a portable volume or content so that deleting it, or what it is bound to, leaves the data alone.
// It returns the policy that it replaced, or "".
func Retain(item, saved Item) string {
	holderKey, policyKey := backingKeys(item.Type.ID())
	if b := AsBacking(saved); b.Phase == corev1.VolumeReleased || b.Phase == corev1.VolumeFailed {
		// Without the UID, a later claim of that name would get the earlier one's data.
		set(item.Object, string(b.HolderUID), "spec", holderKey, "uid")
	}
	policy := cmp.Or(text(item.spec(), policyKey), retain)
	if policy == retain {
		return ""
	}
	set(item.Object, retain, "spec", policyKey)
	set(item.Object, policy, "metadata", "annotations", annotationPolicy)
	return policy
}

func stripBacking(item Item) {
	spec := item.spec()
	holderKey, policyKey := backingKeys(item.Type.ID())
	if policy := text(item.annotations(), annotationPolicy); policy != "" && spec[policyKey] == retain {
		spec[policyKey] = policy
	}
	if handle := snapshotHandle(item); handle != "" {
		// With a volume for its source, it would take a new snapshot.
		set(item.Object, fields{"snapshotHandle": handle}, "spec", "source")
	}
	drop(at(spec, holderKey), "uid", "resourceVersion", "apiVersion", "kind")
	drop(item.annotations(), annotationBoundByController, annotationPolicy)
	// One of them has the provisioner delete the disk. Controllers add again those that apply.
	drop(at(item.Object, "metadata"), "finalizers")
}

func stripHolder(item Item) {
	if name := BackingOf(item); name != "" {
		SetBacking(item, name)
	}
	drop(item.annotations(), "pv.kubernetes.io/bind-completed", annotationBoundByController, "volume.kubernetes.io/selected-node",
		"volume.kubernetes.io/storage-provisioner", "volume.beta.kubernetes.io/storage-provisioner")
}

// untaken reports whether the object is a snapshot that a restore could only take anew, of other data.
func untaken(item Item) bool {
	switch item.Type.ID() {
	case Snapshots:
		return BackingOf(item) == ""
	case SnapshotContents:
		return snapshotHandle(item) == ""
	}
	// The members of a group come back one by one.
	return item.Type.Group == "groupsnapshot.storage.k8s.io" && item.Type.Kind != "VolumeGroupSnapshotClass"
}

// DataVolumeOf names the DataVolume that makes and fills a claim, or returns "".
func DataVolumeOf(claim Item) string {
	if owner := metav1.GetControllerOf(claim); owner != nil && owner.Kind == "DataVolume" && GroupOf(owner.APIVersion) == "cdi.kubevirt.io" {
		return owner.Name
	}
	return ""
}

// MarkPopulated tells CDI that a claim has its data, if it had when it was saved.
func MarkPopulated(claim, saved Item) {
	transfer := cmp.Or(text(saved.annotations(), "cdi.kubevirt.io/storage.pod.phase"), "Succeeded")
	if name := DataVolumeOf(saved); name != "" && transfer == "Succeeded" {
		set(claim.Object, name, "metadata", "annotations", annotationPopulatedFor)
	}
}
