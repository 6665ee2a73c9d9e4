//go:build unix

package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/storage/ephemeral"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

// A grant is a volume that the provisioner has made.
type grant struct {
	volume *corev1.PersistentVolume
	// pool is nil if the driver publishes no capacity.
	pool *storagev1.CSIStorageCapacity
}

// provision does what a CSI driver would for the claims that have a selected node: it makes
// a volume in that node's domain and publishes what is left, or sends the pod back to the scheduler.
func (t *trial) provision(ctx context.Context) error {
	for _, namespace := range t.namespaces() {
		var claims corev1.PersistentVolumeClaimList
		if err := t.cache.List(ctx, &claims, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		for _, claim := range kube.Pointers(claims.Items) {
			if _, done := t.grants[claim.UID]; !done && claim.Annotations[volumehelpers.AnnSelectedNode] != "" {
				if err := t.provisionFor(ctx, claim); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (t *trial) provisionFor(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	node, class := t.node(claim.Annotations[volumehelpers.AnnSelectedNode]), *claim.Spec.StorageClassName
	var key string
	for _, driver := range find[*storagev1.CSINode](t.scenario, node.Name).Spec.Drivers {
		if driver.Name == class && len(driver.TopologyKeys) > 0 {
			key = driver.TopologyKeys[0]
		}
	}
	g := grant{volume: volumeFor(t.own(string(claim.UID)), claim.Spec, key, node)}
	if pool := find[*storagev1.CSIStorageCapacity](t.scenario, node.Labels[key]); pool != nil && pool.StorageClassName == class {
		g.pool = pool
		if t.left(pool) < claim.Spec.Resources.Requests.Storage().Value() {
			return client.IgnoreNotFound(t.client.Patch(ctx, claim.DeepCopy(), mergePatch(`{"metadata":{"annotations":{%q:null}}}`, volumehelpers.AnnSelectedNode)))
		}
	}
	t.grants[claim.UID] = g
	return errors.Join(t.publishCapacity(ctx, g.pool), t.client.Create(ctx, claimedBy(g.volume, claim)))
}

func claimedBy(volume *corev1.PersistentVolume, claim *corev1.PersistentVolumeClaim) *corev1.PersistentVolume {
	volume = volume.DeepCopy()
	volume.Spec.ClaimRef = &corev1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name, UID: claim.UID}
	return volume
}

func (t *trial) left(pool *storagev1.CSIStorageCapacity) int64 {
	bytes := pool.Capacity.Value()
	for _, g := range t.grants {
		if g.pool == pool {
			bytes -= g.volume.Spec.Capacity.Storage().Value()
		}
	}
	return bytes
}

func (t *trial) publishCapacity(ctx context.Context, pool *storagev1.CSIStorageCapacity) error {
	if pool == nil {
		return nil
	}
	return t.client.Patch(ctx, pool.DeepCopy(), mergePatch(`{"capacity":"%d"}`, t.left(pool)))
}

// bindVolumes gives their volumes to the claims that have one from the start, and waits for the cache.
func (t *trial) bindVolumes(ctx context.Context) error {
	for key, volume := range t.prebound {
		claim := &corev1.PersistentVolumeClaim{}
		if err := t.cache.Get(ctx, key, claim); err != nil {
			return err
		}
		if err := t.client.Create(ctx, claimedBy(volume, claim)); err != nil {
			return err
		}
		if err := t.await(ctx, func() error { return t.volumeBound(ctx, key) }); err != nil {
			return err
		}
	}
	return nil
}

// volumeBound returns nil once the cache shows the claim, its volume and the capacity that is left.
func (t *trial) volumeBound(ctx context.Context, key client.ObjectKey) error {
	claim, volume := &corev1.PersistentVolumeClaim{}, &corev1.PersistentVolume{}
	if err := errors.Join(t.cache.Get(ctx, key, claim), t.cache.Get(ctx, client.ObjectKey{Name: claim.Spec.VolumeName}, volume)); err != nil {
		return err
	}
	return errors.Join(unless(claim.Status.Phase == corev1.ClaimBound && volume.Status.Phase == corev1.VolumeBound, "claim %s is not bound", key.Name),
		t.capacityShown(ctx, t.grants[claim.UID].pool))
}

func (t *trial) capacityShown(ctx context.Context, pool *storagev1.CSIStorageCapacity) error {
	if pool == nil {
		return nil
	}
	cached := pool.DeepCopy()
	return errors.Join(t.cache.Get(ctx, client.ObjectKeyFromObject(pool), cached), unless(cached.Capacity.Value() == t.left(pool), "the capacity of %s is out of date", pool.Name))
}

// unbind takes back what the scheduler or the provisioner did for the claim of a pod that is gone.
func (t *trial) unbind(ctx context.Context, claim *corev1.PersistentVolumeClaim) error {
	key := client.ObjectKeyFromObject(claim)
	g, provisioned := t.grants[claim.UID]
	if !provisioned && claim.Spec.VolumeName == "" {
		return nil
	}
	if err := client.IgnoreNotFound(t.client.Delete(ctx, claim)); err != nil {
		return err
	}
	if err := t.await(ctx, func() error { return t.gone(ctx, claim) }); err != nil {
		return err
	}
	var err error
	if provisioned {
		delete(t.grants, claim.UID)
		err = errors.Join(t.client.Delete(ctx, g.volume.DeepCopy()), t.publishCapacity(ctx, g.pool),
			t.await(ctx, func() error { return t.capacityShown(ctx, g.pool) }))
	} else {
		err = t.recycle(ctx, find[*corev1.PersistentVolume](t.scenario, claim.Spec.VolumeName).DeepCopy())
	}
	if i := slices.IndexFunc(t.objects, func(obj client.Object) bool { return client.ObjectKeyFromObject(obj) == key }); i >= 0 {
		err = errors.Join(err, t.create(ctx, t.objects[i]))
	}
	return err
}

// recycle makes a static volume available again.
func (t *trial) recycle(ctx context.Context, volume *corev1.PersistentVolume) error {
	reaches := func(phase corev1.PersistentVolumePhase) error {
		return t.await(ctx, func() error {
			return errors.Join(t.cache.Get(ctx, client.ObjectKeyFromObject(volume), volume), unless(volume.Status.Phase == phase, "volume %s is not %s", volume.Name, phase))
		})
	}
	return errors.Join(reaches(corev1.VolumeReleased), t.client.Patch(ctx, volume, mergePatch(`{"spec":{"claimRef":null}}`)), reaches(corev1.VolumeAvailable))
}

func volumeClaims(pod *corev1.Pod) (keys []client.ObjectKey) {
	for _, volume := range kube.Pointers(pod.Spec.Volumes) {
		switch {
		case volume.PersistentVolumeClaim != nil:
			keys = append(keys, client.ObjectKey{Namespace: pod.Namespace, Name: volume.PersistentVolumeClaim.ClaimName})
		case volume.Ephemeral != nil:
			keys = append(keys, client.ObjectKey{Namespace: pod.Namespace, Name: ephemeral.VolumeClaimName(pod, volume)})
		}
	}
	return keys
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}
