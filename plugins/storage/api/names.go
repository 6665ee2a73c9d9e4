package api

import (
	"crypto/md5"
	"encoding/hex"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	// NamePrefix starts the name of every ResourceTopology that the controllers act on.
	NamePrefix = "rt-"
	// LabelHandle holds the HandleKey of the volume.
	LabelHandle = "volumehandlekey"
	// Finalizer keeps the object until its labels are off the array.
	Finalizer = "resourcetopology.xuanwu.huawei.io/resourcetopology-protection"
	// AnnotationLeftOut counts the pods for which spec.tags has no room.
	AnnotationLeftOut = "grove.io/pods-left-out"
)

// The kinds that become labels.
const (
	KindPod    = "Pod"
	KindVolume = "PersistentVolume"
)

// NameFor names a PersistentVolume's ResourceTopology. A name that would be too long ends in a digest instead.
func NameFor(volume string) string {
	name := NamePrefix + volume
	if len(name) <= validation.DNS1123SubdomainMaxLength {
		return name
	}
	digest := HandleKey(volume)
	return name[:validation.DNS1123SubdomainMaxLength-len(digest)] + digest
}

// HandleKey turns a volume handle into a label value.
func HandleKey(handle string) string {
	sum := md5.Sum([]byte(handle))
	return hex.EncodeToString(sum[:])
}

// Backend is the array in a handle of the form BACKEND.VOLUME, and else empty.
func Backend(handle string) string {
	if backend, _, ok := strings.Cut(handle, "."); ok {
		return backend
	}
	return ""
}

// VolumeTag is the label of a PersistentVolume.
func VolumeTag(name string) Tag {
	return Tag{Reference: Reference{APIVersion: "v1", Kind: KindVolume, Name: name}}
}

// PodTag is the label of a pod.
func PodTag(namespace, name string) Tag {
	return Tag{Reference: Reference{APIVersion: "v1", Kind: KindPod, Namespace: namespace, Name: name}}
}

// IsLabel reports whether the tag is of a kind that the array is told of.
func (r Reference) IsLabel() bool { return r.Kind == KindPod || r.Kind == KindVolume }

func (r Reference) String() string {
	return r.Kind + " " + strings.TrimPrefix(r.Namespace+"/"+r.Name, "/")
}

// Trouble returns ConditionSynced if it reports a fault, and else nil.
func (s *ResourceTopologyStatus) Trouble() *metav1.Condition {
	c := meta.FindStatusCondition(s.Conditions, ConditionSynced)
	if c == nil || c.Reason == ReasonSynced || c.Reason == ReasonUpdating {
		return nil
	}
	return c
}
