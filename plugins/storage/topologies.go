package storage

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/storage/api"
	"github.com/kubectl-grove/grove/plugins/storage/backend"
	"github.com/kubectl-grove/grove/plugins/storage/plan"
)

// topologyReconciler creates, fills and deletes ResourceTopologies. Its key is a
// volume handle, so that two PersistentVolumes of one handle never race to get one each.
type topologyReconciler struct {
	cluster
	backendsAbsent atomic.Bool
}

func topologyController(c cluster) engine.Controller {
	r := &topologyReconciler{cluster: c}
	return engine.Controller{
		Name:    "storage-topology",
		Workers: workers,
		Watches: []engine.Watch{
			c.watch(&api.ResourceTopology{}, r.topologyKeys, map[string]client.IndexerFunc{byHandle: handleOf}),
			c.backendWatch(handleKeys),
			c.watch(&corev1.PersistentVolume{}, handleKeys, map[string]client.IndexerFunc{byHandle: handleOf, byBackend: backendOf, byTopology: topologyOf}),
			c.watch(&corev1.PersistentVolumeClaim{}, r.claimKeys, nil),
			{
				Object: &corev1.Pod{}, Keys: r.podKeys, Keep: keepMounts, Indexes: map[string]client.IndexerFunc{byClaim: claimsOf},
				Changed: func(before, after client.Object) bool { return !slices.Equal(claimsOf(before), claimsOf(after)) },
			},
		},
		Reconcile: c.withinRights(r.reconcile),
	}
}

func handleKeys(_ context.Context, obj client.Object) (keys []engine.Key) {
	for _, handle := range handleOf(obj) {
		keys = append(keys, engine.Key{Name: handle})
	}
	return keys
}

// topologyKeys adds the volume that waits for the object's name, having replaced one of another handle.
func (r *topologyReconciler) topologyKeys(ctx context.Context, rt client.Object) []engine.Key {
	keys := handleKeys(ctx, rt)
	namesakes, _ := r.volumes(ctx, byTopology, rt.GetName()) // a cache that cannot answer yet will announce every volume
	for _, volume := range namesakes {
		keys = append(keys, handleKeys(ctx, volume)...)
	}
	return keys
}

// podKeys may give up at a missing claim, and claimKeys at a missing volume: its coming or going is an event too.
func (r *topologyReconciler) podKeys(ctx context.Context, pod client.Object) (keys []engine.Key) {
	for _, name := range claimsOf(pod) {
		var claim corev1.PersistentVolumeClaim
		if r.Client.Get(ctx, client.ObjectKey{Namespace: pod.GetNamespace(), Name: name}, &claim) == nil {
			keys = append(keys, r.claimKeys(ctx, &claim)...)
		}
	}
	return keys
}

func (r *topologyReconciler) claimKeys(ctx context.Context, obj client.Object) []engine.Key {
	var volume corev1.PersistentVolume
	if claim, ok := obj.(*corev1.PersistentVolumeClaim); !ok || r.Client.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, &volume) != nil {
		return nil
	}
	return handleKeys(ctx, &volume)
}

func (r *topologyReconciler) reconcile(ctx context.Context, key engine.Key) (engine.Result, error) {
	handle, err := r.observe(ctx, key.Name)
	if err != nil {
		return engine.Result{}, err
	}
	changes := plan.Topology(handle)
	if changes.Live == nil && changes.Wanted != nil {
		if err := r.checkBackendsVisible(ctx); err != nil {
			return engine.Result{}, err
		}
	}
	return engine.Result{}, r.apply(ctx, changes)
}

// checkBackendsVisible fails if StorageBackendClaims go unwatched because the user may not
// list them. That must not pass for a cluster without the kind, where every backend takes labels.
func (r *topologyReconciler) checkBackendsVisible(ctx context.Context) error {
	if !r.OnDemand || r.backendNamespace == noBackendClaims || r.Watches(&backend.Claim{}) || r.backendsAbsent.Load() {
		return nil
	}
	probe := &metav1.PartialObjectMetadataList{}
	probe.SetGroupVersionKind(api.GroupVersion().WithKind("StorageBackendClaimList"))
	if err := r.Live.List(ctx, probe, client.Limit(1)); err != nil && !kube.Absent(err) {
		return fmt.Errorf("list StorageBackendClaims: %w", err)
	}
	r.backendsAbsent.Store(true)
	return nil
}

func (r *topologyReconciler) observe(ctx context.Context, handle string) (plan.Handle, error) {
	h := plan.Handle{Driver: r.driver, Provisioner: r.provisioner}
	var topologies api.ResourceTopologyList
	if err := r.Client.List(ctx, &topologies, client.MatchingFields{byHandle: handle}); err != nil {
		return h, fmt.Errorf("list ResourceTopologies: %w", err)
	}
	h.Topologies = kube.Pointers(topologies.Items)
	volumes, err := r.volumes(ctx, byHandle, handle)
	if err != nil {
		return h, err
	}
	for _, volume := range volumes {
		pods, err := r.users(ctx, volume)
		if err != nil {
			return h, err
		}
		h.Volumes = append(h.Volumes, plan.Volume{PersistentVolume: volume, Pods: pods})
	}
	claim, required, err := r.backendClaim(ctx, handle)
	h.TakesLabels = !required || claim.TakesLabels()
	return h, err
}

func (r *topologyReconciler) apply(ctx context.Context, changes plan.Changes) error {
	for _, rt := range changes.Delete {
		if err := kube.Delete(ctx, r.Client, rt); err != nil {
			return err
		}
	}
	switch live, wanted := changes.Live, changes.Wanted; {
	case wanted == nil || equality.Semantic.DeepEqual(live, wanted):
		return nil
	case live == nil:
		// If an object of another handle still has the name, its going brings the next pass.
		return kube.Refused("create", wanted, client.IgnoreAlreadyExists(r.Client.Create(ctx, wanted)))
	default:
		patch := client.MergeFromWithOptions(live, client.MergeFromWithOptimisticLock{})
		return kube.Refused("update", wanted, client.IgnoreNotFound(r.Client.Patch(ctx, wanted, patch)))
	}
}
