package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// storage is the volumes that may tie a waiting pod to some nodes.
type storage struct {
	claims  map[key]*corev1.PersistentVolumeClaim
	volumes map[key]*corev1.PersistentVolume
	// mounting holds the pods without a node whose digests depend on these.
	mounting sets.Set[*pod]
	changed  bool
}

func newStorage() storage {
	return storage{claims: map[key]*corev1.PersistentVolumeClaim{}, volumes: map[key]*corev1.PersistentVolume{}, mounting: sets.New[*pod]()}
}

func (s *storage) observe(obj client.Object, deleted bool) {
	switch obj := obj.(type) {
	case *corev1.PersistentVolumeClaim:
		store(s.claims, obj, deleted || kube.Deleting(obj))
		s.changed = true
	case *corev1.PersistentVolume:
		store(s.volumes, obj, deleted)
		s.changed = true
	}
}

// demands returns none unless all of the pod's claims are bound.
func (s *storage) demands(object *corev1.Pod) []placement.Demand {
	if !slices.ContainsFunc(object.Spec.Volumes, podspec.Claimed) {
		return nil
	}
	demand := placement.Demand{Reason: placement.VolumeClaim}
	for _, source := range kube.Filter(object.Spec.Volumes, podspec.Claimed) {
		if source.PersistentVolumeClaim == nil {
			return nil
		}
		claim := s.claims[key{Namespace: object.Namespace, Name: source.PersistentVolumeClaim.ClaimName}]
		if claim == nil || s.volumes[key{Name: claim.Spec.VolumeName}] == nil {
			return nil
		}
		if affinity := s.volumes[key{Name: claim.Spec.VolumeName}].Spec.NodeAffinity; affinity != nil && affinity.Required != nil {
			demand.Selectors = append(demand.Selectors, affinity.Required)
		}
	}
	return []placement.Demand{demand}
}

// missingClaim names a claim that the pod mounts and that does not exist, or returns "".
func (s *storage) missingClaim(object *corev1.Pod) string {
	for _, volume := range object.Spec.Volumes {
		if claim := volume.PersistentVolumeClaim; claim != nil && s.claims[key{Namespace: object.Namespace, Name: claim.ClaimName}] == nil {
			return claim.ClaimName
		}
	}
	return ""
}

// refreshVolumes digests again what mounts a claim.
func (m *Model) refreshVolumes() {
	if !m.storage.changed {
		return
	}
	m.storage.changed = false
	for _, p := range m.storage.mounting.UnsortedList() {
		m.Set(p.Object)
	}
	m.dirtyTemplates(func(spec *corev1.PodSpec) bool { return len(spec.Volumes) > 0 })
}

// dirtyTemplates has the gangs evaluated anew that lack pods of such a template.
func (m *Model) dirtyTemplates(concerned func(*corev1.PodSpec) bool) {
	for _, g := range m.gangs {
		if g.absent > 0 && slices.ContainsFunc(g.object.Spec.PodTemplates, func(t api.PodTemplate) bool { return concerned(&t.Spec) }) {
			m.dirty.Insert(g)
		}
	}
}
