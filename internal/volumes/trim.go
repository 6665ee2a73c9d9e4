package volumes

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

const (
	annotationDefaultClass     = "storageclass.kubernetes.io/is-default-class"
	annotationBetaDefaultClass = "storageclass.beta.kubernetes.io/is-default-class"
)

// Trim drops the bulk of a claim, a volume, a class or an attachment, none of which a [Store]
// reads, and the annotations but for those given. It replaces fields, and changes none in place.
func Trim(obj client.Object, annotations map[string]string) {
	for _, name := range []string{
		volume.AnnBindCompleted, volume.AnnSelectedNode, corev1.BetaStorageClassAnnotation, annotationDefaultClass, annotationBetaDefaultClass,
	} {
		if value, found := obj.GetAnnotations()[name]; found {
			annotations = kube.Merge(annotations, map[string]string{name: value})
		}
	}
	obj.SetAnnotations(annotations)
	switch obj := obj.(type) {
	case *corev1.PersistentVolume:
		obj.Spec.MountOptions = nil
		if csi := obj.Spec.CSI; csi != nil {
			obj.Spec.CSI = &corev1.CSIPersistentVolumeSource{Driver: csi.Driver, VolumeHandle: csi.VolumeHandle}
		}
	case *corev1.PersistentVolumeClaim:
		obj.Spec.DataSource, obj.Spec.DataSourceRef = nil, nil
		obj.Status = corev1.PersistentVolumeClaimStatus{Phase: obj.Status.Phase}
	case *storagev1.StorageClass:
		obj.Parameters, obj.MountOptions = nil, nil
	case *storagev1.VolumeAttachment:
		obj.Spec.Source.InlineVolumeSpec, obj.Status = nil, storagev1.VolumeAttachmentStatus{}
	}
}
