package gang

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
)

// untrack keeps Jobs from counting as failures the pods that are about to go.
// All are untracked before any goes, since the others may fail as soon as they lose a peer.
func (r *reconciler) untrack(ctx context.Context, pods []*corev1.Pod) error {
	tracked := kube.Filter(pods, func(pod *corev1.Pod) bool { return kube.Bears(pod, batchv1.JobTrackingFinalizer) })
	return kube.Each(tracked, func(pod *corev1.Pod) error {
		// A pod failure policy also judges pods without the finalizer, and tells a disruption by this.
		if err := r.markDisrupted(ctx, pod, "grove: deleted so that its gang can be requeued"); err != nil {
			return err
		}
		return workload.Untrack(ctx, r.env.Client, pod)
	})
}
