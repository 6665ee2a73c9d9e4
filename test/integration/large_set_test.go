package integration

import (
	"errors"
	"fmt"
	"testing"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// A set of more pods than one pass takes on is reconciled in parts, of which its status must show nothing.
func TestASetLargerThanAPass(t *testing.T) {
	const replicas, size = 30, 10
	w := withAgent(t)
	w.addNodes(3)
	set := newSet("s", w.clique("w", size, size-2, 0))
	set.Spec.Replicas = replicas
	w.create(set)
	available := func(count int32) {
		w.Helper()
		w.runs("s", int(count*size), 0)
		w.eventually("the status counts every replica", func() error {
			status := get[api.PodCliqueSet](w, "s").Status
			return errors.Join(want("replicas", status.Replicas, count), want("available", status.AvailableReplicas, count), want("updated", status.UpdatedReplicas, count))
		})
	}
	available(replicas)

	before := w.pods("s")
	lost := before["s-29-w-3"]
	w.lose(lost)
	w.eventually("only the lost pod is replaced", func() error {
		return want("replaced", fmt.Sprint(replaced(before, w.pods("s"))), "[s-29-w-3]")
	})
	available(replicas)

	w.scale(&api.PodCliqueSet{}, "s", 2)
	available(2)
	w.eventually("the other replicas' gangs are gone", func() error {
		var gangs gangapi.PodGangList
		w.list(&gangs)
		return want("gangs", len(gangs.Items), 2)
	})
}
