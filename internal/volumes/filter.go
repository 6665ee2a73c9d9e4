package volumes

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"iter"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/placement"
)

// needs is what the filter knows of a pod.
type needs struct {
	attachments []attachment
	// unbound has the claims that not every node can provide for, smallest first.
	unbound []unboundClaim
	disks   []disk
}

// key leaves out the names of ephemeral volumes, so that the pods of one template are alike.
// It is a hash, since any number of small pods may mount the same large claims.
func (n *needs) key() string {
	sum := sha256.New()
	for _, a := range n.attachments {
		if a.private {
			a.handle = ""
		}
		sum.Write(fmt.Appendf(nil, "%q %q;", a.driver, a.handle))
	}
	for _, claim := range n.unbound {
		spec, _ := claim.Spec.Marshal() // It cannot fail on this type.
		sum.Write(fmt.Appendf(nil, "%q %x;", claim.id, sha256.Sum256(spec)))
	}
	for _, d := range n.disks {
		sum.Write(fmt.Appendf(nil, "%q %q %t;", d.id, d.monitor, d.readOnly))
	}
	return string(sum.Sum(nil))
}

// needsOf yields nothing for the many pods without such volumes.
func needsOf(pods ...*placement.Pod) iter.Seq[*needs] {
	return func(yield func(*needs) bool) {
		for _, pod := range pods {
			if demand := pod.Demand(placement.VolumeClaim); demand != nil {
				if n, found := demand.Data.(*needs); found && !yield(n) {
					return
				}
			}
		}
	}
}

// filter is the [placement.Picker] of all volumes.
type filter struct {
	*Store
	// ideal takes every volume for unclaimed and detached, and all space for free. Others' pods may
	// hold them, but no view without those pods may count on that: a volume outlasts its pod.
	ideal bool
}

func (f filter) Version() uint64 { return f.version }

func (f filter) Ideal() placement.Filter { return filter{Store: f.Store, ideal: true} }

func (f filter) Admits(node *corev1.Node, occupants, members []*placement.Pod) (ok bool, why string) {
	why = cmp.Or(diskConflict(occupants, members), f.overLimit(node, occupants, members))
	return why == "", why
}
