package placement

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func victimOf(budget *Budget, pods ...*Pod) (v Victim) {
	for _, pod := range pods {
		v.Pods = append(v.Pods, Occupant{pod, pod.Object.Spec.NodeName, budget})
	}
	return v
}

func (s packedScene) less(gone func(*Pod) bool) packedScene {
	s.occupants = slices.DeleteFunc(slices.Clone(s.occupants), gone)
	return s
}

// fewestEvictions tries every set of victims.
func (s packedScene) fewestEvictions(victims []Victim, budget *Budget) int {
	fewest := math.MaxInt
	for set := range 1 << len(victims) {
		gone, spent := map[*Pod]bool{}, 0
		for i, v := range victims {
			for _, o := range v.Pods {
				if set>>i&1 == 1 && !gone[o.Pod] {
					if gone[o.Pod] = true; o.Budget != nil {
						spent++
					}
				}
			}
		}
		if rest := s.less(func(pod *Pod) bool { return gone[pod] }); len(gone) < fewest && spent <= budget.Allowed && rest.packable(nil, rest.bindings()) {
			fewest = len(gone)
		}
	}
	return fewest
}

func TestPreemptEvictsTheFewestAndThenFits(t *testing.T) {
	type crowd struct {
		packedScene
		victims []Victim
		budget  *Budget
	}
	crowds := rapid.Custom(func(t *rapid.T) crowd {
		s := crowd{packedScene: drawPacked(t), budget: &Budget{Allowed: between(t, 0, 2)}}
		for i := range between(t, 2, 3) {
			var pods []*Pod
			for range between(t, 1, 2) {
				rules := append(oneOf(t, nil, nil, list(avoiding("rack", "role=a"))), on(oneOf(t, s.nodes...).Name))
				pods = append(pods, testPod(fmt.Sprint("v", i), oneOf(t, "gpu=4", "gpu=2", "cpu=6"), rules...))
			}
			budget := oneOf(t, nil, nil, s.budget)
			s.occupants, s.victims = append(s.occupants, pods...), append(s.victims, victimOf(budget, pods...), victimOf(budget, pods[len(pods)-1]))
		}
		return s
	})
	evicting := 0
	for seed := range seeds / 3 {
		s := crowds.Example(seed)
		want, got := s.fewestEvictions(s.victims, s.budget), math.MaxInt
		if plan := s.cluster().Preempt(Request{Pods: s.gang, Packs: s.packs}, s.victims); plan != nil {
			got = len(plan.Evict)
			evicting += min(got, 1)
			rest := s.less(func(pod *Pod) bool {
				return slices.ContainsFunc(plan.Evict, func(o Occupant) bool { return o.Pod == pod })
			})
			if !rest.allows(plan.Nodes) || !rest.holds(plan.Nodes) {
				t.Fatalf("seed %d: %v is no placement after the evictions", seed, plan.Nodes)
			}
		}
		if got != want {
			t.Fatalf("seed %d: got %d evictions, want %d", seed, got, want)
		}
	}
	if evicting < seeds/30 {
		t.Errorf("only %d scenes needed an eviction", evicting)
	}
}

func TestPreemptFindsTheCheapNodesAmongMany(t *testing.T) {
	s := scene{nodes: testNodes("n", 200, "gpu=8")}
	var victims []Victim
	for i, n := range s.nodes {
		pods := role("small", 4, "gpu=2", on(n.Name))
		if i%50 == 49 {
			pods = role("large", 1, "gpu=8", on(n.Name))
		}
		for _, pod := range pods {
			s.occupants, victims = append(s.occupants, pod), append(victims, victimOf(nil, pod))
		}
	}
	if plan := s.cluster().Preempt(Request{Pods: role("w", 5, "gpu=8")}, victims); plan == nil || len(plan.Evict) != 8 {
		t.Errorf("got %+v, want the four large pods and four small ones", plan)
	}
}
