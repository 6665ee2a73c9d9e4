package cli

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/storage/api"
)

// snapshot is what could be read of a namespace, or of all if that is empty.
type snapshot struct {
	namespace string
	jobKinds  workload.Kinds
	pods      []*corev1.Pod
	claims    map[client.ObjectKey]*corev1.PersistentVolumeClaim
	volumes   map[string]*corev1.PersistentVolume
	// records is keyed by driver and handle, since volumes that share those share their labels.
	records map[source]*record
	// Both kinds are cluster-wide, so a user of one namespace may well not list them.
	volumesDenied, topologiesDenied bool
}

func read(ctx context.Context, reader client.Reader, namespace string, jobKinds workload.Kinds) (*snapshot, error) {
	var (
		pods       corev1.PodList
		claims     corev1.PersistentVolumeClaimList
		volumes    corev1.PersistentVolumeList
		topologies api.ResourceTopologyList
	)
	if err := reader.List(ctx, &pods, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list pods: %w", err)
	}
	if err := reader.List(ctx, &claims, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list volume claims: %w", err)
	}
	volumesErr := reader.List(ctx, &volumes)
	if volumesErr != nil && !kube.Denied(volumesErr) {
		return nil, fmt.Errorf("list volumes: %w", volumesErr)
	}
	err := reader.List(ctx, &topologies)
	if err != nil && !kube.Unavailable(err) {
		return nil, fmt.Errorf("list ResourceTopologies: %w", err)
	}
	s := newSnapshot(namespace, pods.Items, claims.Items, volumes.Items, topologies.Items)
	s.jobKinds, s.volumesDenied, s.topologiesDenied = jobKinds, volumesErr != nil, kube.Denied(err)
	return s, nil
}

func newSnapshot(namespace string, pods []corev1.Pod, claims []corev1.PersistentVolumeClaim, volumes []corev1.PersistentVolume, topologies []api.ResourceTopology) *snapshot {
	s := &snapshot{
		namespace: namespace, pods: kube.Pointers(pods), claims: map[client.ObjectKey]*corev1.PersistentVolumeClaim{},
		volumes: map[string]*corev1.PersistentVolume{}, records: map[source]*record{},
	}
	for _, claim := range kube.Pointers(claims) {
		s.claims[client.ObjectKeyFromObject(claim)] = claim
	}
	byName := map[string]*api.ResourceTopology{}
	for _, rt := range kube.Pointers(topologies) {
		byName[rt.Name] = rt
	}
	for _, pv := range kube.Pointers(volumes) {
		s.volumes[pv.Name] = pv
		if src, rt := describe(pv), byName[api.NameFor(pv.Name)]; rt != nil && rt.Spec.VolumeHandle == src.Handle {
			s.records[onArray(src)] = newRecord(rt)
		}
	}
	return s
}

// onArray drops the cluster's name for a volume.
func onArray(src source) source { return source{Driver: src.Driver, Handle: src.Handle} }

func (s *snapshot) claim(namespace, name string) *corev1.PersistentVolumeClaim {
	return s.claims[client.ObjectKey{Namespace: namespace, Name: name}]
}

// gaps says what the user's rights hide.
func (s *snapshot) gaps() []string {
	switch {
	case s.volumesDenied:
		return []string{"you do not have permission to list persistentvolumes, so drivers, handles and labels are not shown"}
	case s.topologiesDenied:
		return []string{"you do not have permission to list resourcetopologies, so labels are not shown"}
	default:
		return nil
	}
}
