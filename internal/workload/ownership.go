package workload

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Ownership sorts the objects that are labelled as part of a job by their owner
// references, since anybody can copy a label, and jobs of two kinds may share a name.
type Ownership struct {
	// Orphans have no controller.
	Orphans []client.Object
	// Leftovers belonged to an earlier owner of the same name, and still hold names that the
	// job needs. The garbage collector would get to them, but later.
	Leftovers []client.Object

	owners map[owner]types.UID
}

// An owner with no name stands for every owner of its kind.
type owner struct{ apiVersion, kind, name string }

// NewOwnership knows only the job as an owner.
func NewOwnership(job client.Object, kind schema.GroupVersionKind) *Ownership {
	return &Ownership{owners: map[owner]types.UID{{kind.GroupVersion().String(), kind.Kind, job.GetName()}: job.GetUID()}}
}

// AddOwners names the job's children of a kind that have children of their own.
func AddOwners[T client.Object](o *Ownership, kind schema.GroupVersionKind, children map[string]T) {
	version := kind.GroupVersion().String()
	o.owners[owner{version, kind.Kind, ""}] = ""
	for name, child := range children {
		o.owners[owner{version, kind.Kind, name}] = child.GetUID()
	}
}

// Owned returns the objects that a known owner controls, by name, and notes the orphans and leftovers.
func Owned[T client.Object](o *Ownership, objects []T) map[string]T {
	owned := map[string]T{}
	for _, obj := range objects {
		ref := metav1.GetControllerOfNoCopy(obj)
		if ref == nil {
			o.Orphans = append(o.Orphans, obj)
			continue
		}
		uid, known := o.owners[owner{ref.APIVersion, ref.Kind, ref.Name}]
		_, kindKnown := o.owners[owner{ref.APIVersion, ref.Kind, ""}]
		if known && uid == ref.UID {
			owned[obj.GetName()] = obj
		} else if known || kindKnown {
			o.Leftovers = append(o.Leftovers, obj)
		}
	}
	return owned
}
