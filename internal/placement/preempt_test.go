package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func victimOf(pod *Pod) Victim {
	return Victim{list(Occupant{Pod: pod, Node: pod.Object.Spec.NodeName})}
}

func (s packedScene) less(gone func(*Pod) bool) packedScene {
	s.occupants = slices.DeleteFunc(slices.Clone(s.occupants), gone)
	return s
}

// losses are the work and the number of the pods at priority 2, then 1, then 0.
func losses(pods []Occupant) []int64 {
	sums := make([]int64, 6)
	for _, o := range pods {
		at := 2 * (2 - *o.Object.Spec.Priority)
		sums[at] += o.Work
		sums[at+1]++
	}
	return sums
}

// leastLosses tries every set of victims, and returns nil if none helps.
func (s packedScene) leastLosses(victims []Victim, budget *Budget) (least []int64) {
	for set := range 1 << len(victims) {
		var evicted []Occupant
		gone, spent := map[*Pod]bool{}, 0
		for i, v := range victims {
			for _, o := range v.Pods {
				if set>>i&1 == 1 && !gone[o.Pod] {
					if gone[o.Pod], evicted = true, append(evicted, o); o.Budget != nil {
						spent++
					}
				}
			}
		}
		if least != nil && slices.Compare(losses(evicted), least) >= 0 || spent > budget.Allowed {
			continue
		}
		if rest := s.less(func(pod *Pod) bool { return gone[pod] }); rest.packable(nil, rest.bindings()) {
			least = losses(evicted)
		}
	}
	return least
}

func TestPreemptAgreesWithBruteForce(t *testing.T) {
	type crowd struct {
		packedScene
		victims []Victim
		budget  *Budget
	}
	crowds := rapid.Custom(func(t *rapid.T) crowd {
		s := crowd{packedScene: drawPacked(t), budget: &Budget{Allowed: between(t, 0, 2)}}
		for i := range between(t, 2, 3) {
			var whole Victim
			budget := oneOf(t, nil, nil, s.budget)
			for range between(t, 1, 2) {
				node := oneOf(t, s.nodes...).Name
				rules := append(oneOf(t, nil, nil, list(avoiding("rack", "role=a"))), on(node), withPriority(int32(between(t, 0, 2))))
				pod := testPod(fmt.Sprint("v", i), oneOf(t, "gpu=4", "gpu=2", "cpu=6"), rules...)
				s.occupants, whole.Pods = append(s.occupants, pod), append(whole.Pods, Occupant{pod, node, budget, int64(between(t, 0, 3))})
			}
			s.victims = append(s.victims, whole, Victim{whole.Pods[len(whole.Pods)-1:]})
		}
		return s
	})
	evicting := 0
	for seed := range seeds {
		s := crowds.Example(seed)
		var got []int64
		c := s.cluster()
		if plan := c.Preempt(Request{Pods: s.gang, Packs: s.packs}, s.victims); plan != nil {
			got = losses(plan.Evict)
			evicting += min(len(plan.Evict), 1)
			rest := s.less(func(pod *Pod) bool {
				return slices.ContainsFunc(plan.Evict, func(o Occupant) bool { return o.Pod == pod })
			})
			if !rest.allows(plan.Nodes) || !rest.holds(plan.Nodes) {
				t.Fatalf("seed %d: %v is no placement after the evictions", seed, plan.Nodes)
			}
		}
		if want := s.leastLosses(s.victims, s.budget); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got losses %v, want %v", seed, got, want)
		}
		if c.Fingerprint() != s.cluster().Fingerprint() {
			t.Fatalf("seed %d: the cluster has changed", seed)
		}
	}
	if evicting < seeds/10 {
		t.Errorf("only %d scenes needed an eviction", evicting)
	}
}

func TestOrderOfVictims(t *testing.T) {
	// A tenant is the pods on one node, which share its GPUs.
	type tenant struct {
		name     string
		pods     int
		priority int32
		work     int64
		budget   *Budget
	}
	one := &Budget{Allowed: 1}
	tests := map[string]struct {
		tenants []tenant
		want    string
	}{
		"two of -100 rather than one of 1000":  {list(tenant{"a", 1, 1000, 0, nil}, tenant{"b", 2, -100, 9, nil}), "bb"},
		"eight of -100 rather than seven of 0": {list(tenant{"a", 7, 0, 0, nil}, tenant{"b", 8, -100, 0, nil}), "bbbbbbbb"},
		"least work before fewest pods":        {list(tenant{"a", 1, 0, 9, nil}, tenant{"b", 4, 0, 2, nil}), "bbbb"},
		"fewest pods at equal work":            {list(tenant{"a", 4, 0, 1, nil}, tenant{"b", 2, 0, 2, nil}), "bb"},
		"a higher priority as a budget needs":  {list(tenant{"a", 2, 0, 0, one}, tenant{"b", 2, 1, 0, nil}), "bb"},
		"a budget is spent where it helps":     {list(tenant{"a", 2, 0, 0, one}, tenant{"b", 1, 0, 0, one}, tenant{"c", 1, 1, 0, nil}), "b"},
	}
	for name, tc := range tests {
		// With many more tenants like the first, the choice is no longer exact.
		for _, copies := range list(1, 40) {
			t.Run(fmt.Sprint(name, "/", copies), func(t *testing.T) {
				var s scene
				var victims []Victim
				for i, tenant := range append(slices.Repeat(tc.tenants[:1], copies), tc.tenants[1:]...) {
					node := testNode(fmt.Sprint("n", i), "gpu=56")
					s.nodes = append(s.nodes, node)
					for _, pod := range role(tenant.name, tenant.pods, fmt.Sprint("gpu=", 56/tenant.pods), on(node.Name), withPriority(tenant.priority)) {
						s.occupants, victims = append(s.occupants, pod), append(victims, Victim{list(Occupant{pod, node.Name, tenant.budget, tenant.work})})
					}
				}
				plan := s.cluster().Preempt(Request{Pods: role("w", 1, "gpu=56")}, victims)
				if plan == nil {
					t.Fatal("found no victims")
				}
				got := ""
				for _, o := range plan.Evict {
					got += o.Object.Name[:1]
				}
				if got != tc.want {
					t.Errorf("got %q, want %q", got, tc.want)
				}
			})
		}
	}
}

// On nodes that each go whole, the best choice is the cheapest nodes.
func TestPreemptSettlesEveryPriorityAmongMany(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 100 {
		s := scene{nodes: testNodes("n", 30, "gpu=8")}
		var victims []Victim
		var byNode [][]Occupant
		for _, n := range s.nodes {
			var pods []Occupant
			count := 1 << random.IntN(3)
			for _, pod := range role("o", count, fmt.Sprint("gpu=", 8/count), on(n.Name), withPriority(random.Int32N(3))) {
				o := Occupant{Pod: pod, Node: n.Name, Work: random.Int64N(50)}
				s.occupants, victims, pods = append(s.occupants, pod), append(victims, Victim{list(o)}), append(pods, o)
			}
			byNode = append(byNode, pods)
		}
		slices.SortFunc(byNode, func(a, b []Occupant) int { return slices.Compare(losses(a), losses(b)) })
		size := 1 + random.IntN(25)
		plan := s.cluster().Preempt(Request{Pods: role("w", size, "gpu=8")}, shuffled(random, victims))
		if got, want := losses(plan.Evict), losses(slices.Concat(byNode[:size]...)); !slices.Equal(got, want) {
			t.Errorf("round %d: got losses %v, want %v", round, got, want)
		}
	}
}

func TestPreemptDoesNotBringBackAVictimThatIsGone(t *testing.T) {
	gone, there := testPod("gone", "gpu=8", on("n0")), testPod("there", "gpu=8", on("n0"))
	c := scene{nodes: testNodes("n", 1, "gpu=8"), occupants: list(there)}.cluster()
	plan := c.Preempt(Request{Pods: role("w", 1, "gpu=8")}, list(victimOf(gone), victimOf(there)))
	if plan == nil || len(plan.Evict) != 1 || plan.Evict[0].Pod != there {
		t.Errorf("got %+v, want only the pod that is there", plan)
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
			s.occupants, victims = append(s.occupants, pod), append(victims, victimOf(pod))
		}
	}
	if plan := s.cluster().Preempt(Request{Pods: role("w", 5, "gpu=8")}, victims); plan == nil || len(plan.Evict) != 8 {
		t.Errorf("got %+v, want the four large pods and four small ones", plan)
	}
}
