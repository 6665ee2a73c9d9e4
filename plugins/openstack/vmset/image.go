package vmset

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/foreign"
)

const succeeded = "Succeeded"

// CheckImage is the obstacle of a set whose base image cannot be cloned yet. An import or an upload leaves
// the phase of its pod on the claim. A clone by the storage itself has no pod, and is judged by what else there is.
func CheckImage(ctx context.Context, p *director.Pass, set *api.OpenStackVMSet) error {
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: p.Meta(set.Spec.Root().BaseImageVolumeName)}
	volume, err := foreign.DataVolume().Read(ctx, p.Live, claim.Namespace, claim.Name)
	if err == nil {
		err = p.Need(ctx, claim)
	}
	if err != nil {
		return err
	}
	podPhase, clonePhase, volumePhase := claim.Annotations[foreign.AnnotationImportPhase], claim.Annotations[foreign.AnnotationClonePhase], foreign.Text(volume, "status", "phase")
	switch {
	case kube.Deleting(claim):
		return director.Missing("BaseImageNotReady", "PersistentVolumeClaim %s is being deleted", claim.Name)
	case podPhase == succeeded || clonePhase == succeeded || volumePhase == succeeded:
		return nil
	case director.Exists(volume):
		return director.Missing("BaseImageNotReady", "CDI has not finished filling PersistentVolumeClaim %s: its DataVolume's phase is %q", claim.Name, volumePhase)
	case podPhase+clonePhase == "" && claim.Spec.DataSourceRef != nil && claim.Status.Phase == corev1.ClaimBound:
		return nil
	}
	return director.Missing("BaseImageNotReady", "CDI has not finished importing PersistentVolumeClaim %s: its %s is %q", claim.Name, foreign.AnnotationImportPhase, podPhase)
}
