package admission

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// racks puts each node in the rack named by its letter.
func (w *world) racks(letters string) {
	for i, node := range w.Nodes {
		node.Labels = map[string]string{"rack": letters[i : i+1]}
	}
}

func oneRack() *api.TopologyConstraint {
	return &api.TopologyConstraint{PackConstraint: &api.PackConstraint{Required: "rack"}}
}

func (j *job) packed() *job {
	j.Spec.TopologyConstraint = oneRack()
	return j
}

func (j *job) withItsReplica() *job {
	j.Spec.ReplicaTopologyConstraint = oneRack()
	return j
}

func TestPacking(t *testing.T) {
	scenes := map[string]struct {
		build func(*world)
		want  outcomes
	}{
		"the tightest rack": {func(w *world) { w.gang("a", 2, 2, 8).packed() }, outcomes{"a": "Released +0@n4 +1@n5"}},
		"that has room for the extras": {func(w *world) {
			w.gang("a", 1, 2, 8).packed()
		}, outcomes{"a": "Released +0@n4 +1@n5"}},
		"and for the scaled gangs": {func(w *world) {
			w.gang("a", 1, 1, 8).withItsReplica()
			w.gang("b", 2, 2, 8).withItsReplica().after("a")
		}, outcomes{"a": "Released +0@n1", "b": "WaitingForBaseGang"}},
		"a scaled gang follows its base": {func(w *world) {
			w.gang("a", 1, 1, 8).withItsReplica().bound(0, "n1", 0)
			w.gang("b", 1, 1, 8).withItsReplica().after("a")
		}, outcomes{"a": "Placed", "b": "Released +0@n2"}},
		"and waits if the rack is full": {func(w *world) {
			w.gang("a", 1, 1, 8).withItsReplica().bound(0, "n0", 0)
			w.gang("b", 1, 1, 8).withItsReplica().after("a")
			w.gang("c", 1, 1, 8).packed()
		}, outcomes{"a": "Placed", "b": "WaitingForCapacity", "c": "Released +0@n4"}},
		"a base that starts again follows its scaled gangs": {func(w *world) {
			w.gang("a", 1, 1, 8).withItsReplica()
			w.gang("b", 1, 1, 8).withItsReplica().after("a").bound(0, "n1", 0)
		}, outcomes{"a": "Released +0@n2", "b": "Placed"}},
		"a replacement follows a promise": {func(w *world) {
			w.gang("a", 2, 2, 8).packed().released(0, "n1", 0)
		}, outcomes{"a": "Released +1@n2"}},
		"extras stop at the rack's edge": {func(w *world) {
			w.gang("a", 1, 5, 8).packed()
		}, outcomes{"a": "Released +0@n1 +1@n2 +2@n3"}},
		"groups are packed apart": {func(w *world) {
			a := w.gang("a", 1, 1, 8).role(1, 1, 8).role(3, 3, 8)
			a.Spec.TopologyConstraintGroupConfigs = []api.TopologyConstraintGroupConfig{{PodGroupNames: []string{"role0", "role1"}, TopologyConstraint: oneRack()}}
			a.Spec.PodGroups[2].TopologyConstraint = oneRack()
		}, outcomes{"a": "Released +0@n4 +1@n5 +2@n1 +3@n2 +4@n3"}},
		"no rack is large enough, which does not stop a like gang without the constraint": {func(w *world) {
			w.gang("a", 4, 4, 8).packed()
			w.gang("b", 4, 4, 8)
		}, outcomes{"a": "NeverFits", "b": "Released +0@n0 +1@n1 +2@n2 +3@n3"}},
		"a hold is within one rack": {func(w *world) {
			w.nonGang("n1", 8, corev1.RestartPolicyNever)
			w.gang("a", 3, 3, 8).packed().waited(ReserveAfter)
			w.gang("b", 3, 3, 8)
		}, outcomes{"a": "WaitingForCapacity", "b": "Released +0@n0 +1@n4 +2@n5"}},
		"and for pods that are yet to be created": {func(w *world) {
			w.gang("a", 1, 1, 8).withItsReplica()
			w.gang("b", 2, 2, 8).withItsReplica().after("a").described().without()
		}, outcomes{"a": "Released +0@n1", "b": "PodsMissing"}},
		"extras fill the preferred rack before they leave it": {func(w *world) {
			a := w.gang("a", 1, 4, 8).bound(0, "n4", 0)
			a.Spec.TopologyConstraint = &api.TopologyConstraint{PackConstraint: &api.PackConstraint{Preferred: "rack"}}
		}, outcomes{"a": "Released +1@n5 +2@n1 +3@n2"}},
	}
	for name, tc := range scenes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(8, 8, 8, 8, 8, 8)
			w.racks("xyyyzz")
			tc.build(w)
			expect(t, tc.want, summarise(w.plan()))
		})
	}
}
