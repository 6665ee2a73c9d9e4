package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/members"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/volumes"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// storage is the cluster's volumes, and whose demands were made from which of them.
type storage struct {
	*volumes.Store
	readers map[volumes.Input]sets.Set[reader]
	inputs  map[reader][]volumes.Input
	// outdated readers have an input that has changed since the last pass.
	outdated sets.Set[reader]
}

// A reader is a pod, or a gang for its templates.
type reader struct {
	pod  *pod
	gang *gang
}

func newStorage() storage {
	return storage{
		Store: volumes.NewStore(), readers: map[volumes.Input]sets.Set[reader]{},
		inputs: map[reader][]volumes.Input{}, outdated: sets.New[reader](),
	}
}

func (s *storage) observe(obj client.Object, deleted bool) {
	for _, input := range s.Observe(obj, deleted) {
		for r := range s.readers[input] {
			s.forget(r)
			s.outdated.Insert(r)
		}
	}
}

// demands returns what the pod's volumes ask of a node, if it has any that can.
func (s *storage) demands(r reader, object *corev1.Pod) []placement.Demand {
	if !slices.ContainsFunc(object.Spec.Volumes, podspec.Constrains) || kube.PodFinished(object) {
		return nil
	}
	demand, inputs := s.Demand(object)
	for _, input := range inputs {
		if s.readers[input] == nil {
			s.readers[input] = sets.New[reader]()
		}
		if !s.readers[input].Has(r) {
			s.readers[input].Insert(r)
			s.inputs[r] = append(s.inputs[r], input)
		}
	}
	return []placement.Demand{demand}
}

func (s *storage) forget(r reader) {
	for _, input := range s.inputs[r] {
		if s.readers[input].Delete(r).Len() == 0 {
			delete(s.readers, input)
		}
	}
	delete(s.inputs, r)
	s.outdated.Delete(r)
}

// refreshVolumes has the demands made again whose inputs have changed.
func (m *Model) refreshVolumes() {
	for r := range m.storage.outdated {
		if m.storage.outdated.Delete(r); r.pod != nil {
			m.Set(r.pod.Object)
		} else {
			m.dirty.Insert(r.gang)
		}
	}
}

// awaitsSharedVolume reports whether the scheduler has refused a pod only until a claim that it shares has its volume.
func awaitsSharedVolume(p *pod) bool {
	refusal := kube.PodUnschedulable(p.Object)
	return refusal != nil && volumes.RefusedUntilProvisioned(p.Pod, refusal.Message)
}

// AwaitsVolumes reports whether some gang's pod that has no node, or does not exist yet, has volumes
// that bear on its node. If none has, no decision depends on the cluster's storage.
func (m *Model) AwaitsVolumes() bool {
	mounts := func(spec *corev1.PodSpec) bool { return slices.ContainsFunc(spec.Volumes, podspec.Constrains) }
	for _, p := range m.pods {
		if p.Object.Spec.NodeName == "" && len(m.namedBy[client.ObjectKeyFromObject(p.Object)]) > 0 && mounts(&p.Object.Spec) {
			return true
		}
	}
	for _, g := range m.gangs {
		if !slices.ContainsFunc(g.object.Spec.PodTemplates, func(t api.PodTemplate) bool { return mounts(&t.Spec) }) {
			continue
		}
		for name := range members.Named(g.object) {
			if p := m.pods[name]; p == nil || kube.Deleting(p.Object) || failed(p) {
				return true
			}
		}
	}
	return false
}

// dirtyTemplates has the gangs evaluated anew that lack pods of such a template.
func (m *Model) dirtyTemplates(concerned func(*corev1.PodSpec) bool) {
	for _, g := range m.gangs {
		if g.absent > 0 && slices.ContainsFunc(g.object.Spec.PodTemplates, func(t api.PodTemplate) bool { return concerned(&t.Spec) }) {
			m.dirty.Insert(g)
		}
	}
}
