// Package workload describes what a job of any kind asks of the cluster: gangs of
// pod sets. It stores that description as PodGangs, and creates the pods that admission allows.
package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Workload is a job's gangs at one moment.
type Workload struct {
	// Job owns the gangs, which inherit its labels and annotations.
	Job  client.Object
	Kind schema.GroupVersionKind
	// Gangs is empty for a job that should have no pods. A base gang comes before its scaled gangs.
	Gangs []Gang
	// Stored holds the job's PodGangs as they exist, by name.
	Stored map[string]*gangapi.PodGang
	// BaseMinimumsOnly leaves all other pods for later, while further base gangs are yet to be described.
	BaseMinimumsOnly bool
	// Finite says that the job ends, even if some of its pods would not by themselves.
	Finite bool
	// Adopted says that another controller makes the pods. With CreatedOnAdmission it is kept from that until their turn.
	Adopted, CreatedOnAdmission bool
	// RunRecord is what the job has stored of its time: in status.runTime, or if it is adopted, in an annotation.
	RunRecord gangapi.RunRecord
	// Suspended says that the job has no gangs only until its user resumes it.
	Suspended bool
	// SuspendField is set for an adopted job that is to be suspended at its time limit.
	SuspendField []string
	// ReadOnly says that an adopted job cannot be annotated, so that only its gangs know how long it has run.
	ReadOnly bool
	// NeverRecreated says that nothing would replace a pod that is deleted.
	NeverRecreated bool
	// Topology gives the levels of the packs their node labels.
	Topology Topology
	// Handover names the back end that places the gangs, if Grove does not.
	Handover          podspec.Handover
	SchedulerName     string
	PriorityClassName string
	// Annotations are the kind's own for each PodGang.
	Annotations map[string]string
}

// Gang is pod sets whose minimums get their nodes together or not at all.
type Gang struct {
	Name string
	// Base names the gang that must have nodes first, or is empty.
	Base    string
	PodSets []PodSet
	// Pack applies to this gang, and ReplicaPack to a base gang and its scaled gangs as a whole.
	Pack, ReplicaPack Pack
	Groups            []Group
	// Held says that its pods are not created until its turn, or are about to be deleted for that.
	Held bool
}

// Group is pod sets of one gang that are packed together.
type Group struct {
	Name    string
	PodSets []string
	Pack    Pack
}

// Pack names the levels of a topology, such as rack, within which pods must or should stay.
type Pack struct {
	Required, Preferred string
	// ByLabel says that they are node labels instead, and so need no topology.
	ByLabel bool
}

// Slice packs each run of consecutive ranks by itself.
type Slice struct {
	Size int32
	Pack Pack
}

// PodSet is pods that are made from one template.
type PodSet struct {
	Name string
	// Role is the user's name for the template, which several pod sets may share.
	Role    string
	Minimum int32
	Pack    Pack
	Rank    *gangapi.Rank
	Slices  []Slice
	// Selection is set if the pods' names are not known beforehand. Those of Missing are then made up.
	Selection *gangapi.PodSelection

	// Pods exist, and stay.
	Pods []*corev1.Pod
	// Missing are to be created, those of the minimum first.
	Missing []Slot
	// Blocked cannot be created yet, as when a terminating pod still has the name.
	Blocked []Slot
	// NewPod builds the gated pod of a slot, or an example for the zero Slot. It is nil while the pod set may not get pods.
	NewPod func(Slot) *corev1.Pod
	// Spec, if set, has the requests and the priority of those pods, and spares a view the building of one.
	Spec *corev1.PodSpec
}

// Slot is the place of a pod that does not exist.
type Slot struct {
	Name  string
	Index int
}

// lacks is how many more pods must exist for the minimum.
func (s *PodSet) lacks() int { return max(int(s.Minimum)-len(s.Pods), 0) }

// HasMinimum reports whether the pods of the gang's minimum exist.
func (g *Gang) HasMinimum() bool {
	return !slices.ContainsFunc(g.PodSets, func(s PodSet) bool { return s.lacks() > 0 })
}

// AddPack packs some of the gang's pod sets together, in addition to the packs that they have.
func (g *Gang) AddPack(name string, podSets []string, pack Pack) {
	if len(podSets) == len(g.PodSets) && g.Pack == (Pack{}) {
		g.Pack = pack
	} else {
		g.Groups = append(slices.Clip(g.Groups), Group{Name: name, PodSets: podSets, Pack: pack})
	}
}

// Packs yields all that the job asks for, and empty ones.
func (w Workload) Packs(yield func(Pack) bool) {
	for _, g := range w.Gangs {
		packs := []Pack{g.Pack, g.ReplicaPack}
		for _, group := range g.Groups {
			packs = append(packs, group.Pack)
		}
		for _, set := range g.PodSets {
			packs = append(packs, set.Pack)
			for _, slice := range set.Slices {
				packs = append(packs, slice.Pack)
			}
		}
		for _, pack := range packs {
			if !yield(pack) {
				return
			}
		}
	}
}

// Levels are those of a topology that the job's packs name.
func (w Workload) Levels() sets.Set[string] {
	levels := sets.New[string]()
	for pack := range w.Packs {
		if !pack.ByLabel {
			levels.Insert(pack.Required, pack.Preferred)
		}
	}
	return levels.Delete("")
}
