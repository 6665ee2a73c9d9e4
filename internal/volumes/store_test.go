package volumes

import (
	"math/rand/v2"
	"reflect"
	"testing"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/placement"
)

// A demand that an event does not report as changed must be the one that would be made afresh.
func TestEveryChangeOfADemandIsReported(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		// The events come from a world of their own.
		w, source := newWorld(), newWorld()
		w.stored(mounting("data"))
		w.stored(scratch("", 1))
		w.gang(1, scratch("disk", 1))
		var seen []client.Object
		for step := range 40 {
			obj, deleted := randomObject(random, source), false
			if seen = append(seen, obj); random.IntN(4) == 0 {
				obj, deleted = seen[random.IntN(len(seen))], true
			}
			var before []placement.Demand
			var inputs [][]Input
			for _, pod := range w.members {
				demand, read := w.Demand(pod)
				before, inputs = append(before, demand), append(inputs, read)
			}
			changed := sets.New(w.Observe(obj, deleted)...)
			for i, pod := range w.members {
				if after, _ := w.Demand(pod); !changed.HasAny(inputs[i]...) && !reflect.DeepEqual(before[i], after) {
					t.Fatalf("seed %d, step %d: %T %s changed the demand of %s from %+v to %+v", seed, step, obj, obj.GetName(), pod.Name, before[i], after)
				}
			}
		}
		for _, obj := range seen {
			w.Observe(obj, true)
		}
		if w.version = 0; !reflect.DeepEqual(w.Store, NewStore()) {
			t.Fatalf("seed %d: with every object deleted, the store is %+v", seed, w.Store)
		}
	}
}

func randomObject(random *rand.Rand, w *world) client.Object {
	name := oneOf(random, "disk", "other")
	switch random.IntN(7) {
	case 0:
		return w.class(name, oneOf(random, static, immediate, byDefault, inZoneB))
	case 1:
		return w.volume(name, oneOf(random, "disk", ""), oneOf(random, "", "a", "b1"), 1, csi, oneOf(random, forMany, claimedBy("data"), claimedBy("p1-v0")))
	case 2:
		claim := oneOf(random, "data", "p1-v0")
		w.claim(claim, oneOf(random, "disk", ""), ownedBy("p1", "p1"), oneOf(random, boundTo(name), selected("a0"), mode(corev1.ReadWriteMany)))
		return w.claims[key{Namespace: "team", Name: claim}]
	case 3:
		on := ptr.To(random.IntN(2) == 0)
		w.driver(name, oneOf(random, storagev1.CSIDriverSpec{AttachRequired: on, StorageCapacity: on}, storagev1.CSIDriverSpec{PreventPodSchedulingIfMissing: on}))
		return w.drivers[key{Name: name}]
	case 4:
		node := oneOf(random, "a0", "a1")
		w.limit(name, 1, node)
		return w.Store.nodes[key{Name: node}]
	case 5:
		w.attachment(name, "a0")
		return w.attachments[key{Name: name + "a0"}]
	default:
		w.capacity("a0", 1)
		return w.capacities[key{Name: "a0"}]
	}
}

func oneOf[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }
