package placement

import (
	"fmt"
	"slices"
	"testing"
)

const workerSize = "cpu=8 memory=64Gi gpu=2"

// busyCluster has GPU nodes in three zones, each with ten unevenly sized pods.
func busyCluster(nodes int) scene {
	s := scene{nodes: testNodes("n", nodes, "cpu=96 memory=1Ti gpu=8")}
	for i, n := range s.nodes {
		n.Labels["zone"], n.Labels["slots"] = fmt.Sprint(i%3), "xx"
		s.occupants = append(s.occupants, role("o", 10, fmt.Sprintf("cpu=%dm memory=1Gi", 100+i%900), on(n.Name))...)
	}
	return s
}

func BenchmarkPlace(b *testing.B) {
	small, large := busyCluster(1000).cluster(), busyCluster(5000).cluster()
	sizes := func(count, each int) (gang []*Pod) {
		for i := range count {
			gang = append(gang, role(fmt.Sprint("r", i, "-"), each, fmt.Sprintf("cpu=%dm gpu=2", 1000+i))...)
		}
		return gang
	}
	hard := hardPacking()
	benchmarks := []struct {
		name    string
		cluster *Cluster
		gang    []*Pod
		fits    bool
	}{
		{"small", small, slices.Concat(role("leader", 1, "cpu=1"), role("w", 8, workerSize)), true},
		{"small with anti-affinity", small, role("w", 8, workerSize, avoiding(hostname, "role=w")), true},
		{"small that does not fit", small, role("w", 8, "gpu=16"), false},
		{"8 pods on 5000 nodes", large, role("w", 8, workerSize), true},
		{"1024 pods", large, role("w", 1024, workerSize), true},
		{"1024 pods with affinity", large, role("w", 1024, workerSize, near("zone", "role=w")), true},
		{"1024 pods that follow two leaders", large, slices.Concat(role("l", 2, "cpu=1"), role("w", 1024, workerSize, near("zone", "role=l"))), true},
		{"1024 pods with spread", large, role("w", 1024, workerSize, spreading("zone", "role=w"), spreading(hostname, "role=w")), true},
		{"1024 pods with preferred spread", large, role("w", 1024, workerSize, spreading("zone", "role=w", anyway)), true},
		{"1024 pods with a filter", large, role("w", 1024, workerSize, claiming("disk")), true},
		{"10000 pods", large, role("w", 10000, workerSize), true},
		{"10000 pods with anti-affinity", large, slices.Concat(
			role("a", 5000, workerSize, avoiding(hostname, "role=a")), role("b", 5000, "cpu=1", ratherAvoiding("zone", "role=b"))), true},
		{"10000 pods of 100 sizes", large, sizes(100, 100), true},
		{"10000 pods of 10000 sizes", large, sizes(10000, 1), true},
		{"10000 pods that do not fit together", large, slices.Concat(role("a", 5000, "gpu=5"), role("b", 100, "gpu=4"), role("c", 4900, "cpu=1")), false},
		{"out of steps", hard.cluster(), hard.gang, false},
	}
	for _, bench := range benchmarks {
		b.Run(bench.name, func(b *testing.B) {
			for b.Loop() {
				if _, short := bench.cluster.Place(Request{Pods: bench.gang}); (short == nil) != bench.fits {
					b.Fatalf("got shortfall %v", short)
				}
			}
		})
	}
}

func BenchmarkNewPod(b *testing.B) {
	for name, node := range map[string]string{"bound": "n", "unbound": ""} {
		pod := testPod("p", workerSize, tolerating("k"), on(node)).Object
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				NewPod(pod)
			}
		})
	}
}

func BenchmarkAddAndRemove(b *testing.B) {
	cluster, pod := busyCluster(5000).cluster(), testPod("p", workerSize)
	for b.Loop() {
		cluster.Add(pod, "n2500")
		cluster.Remove(pod, "n2500")
	}
}

func BenchmarkPreempt(b *testing.B) {
	s := scene{nodes: testNodes("n", 1000, "cpu=96 memory=1Ti gpu=8")}
	var victims []Victim
	for i, n := range s.nodes {
		for _, pod := range role("o", 4, workerSize, on(n.Name), withPriority(int32(i%3))) {
			s.occupants, victims = append(s.occupants, pod), append(victims, victimOf(pod))
		}
	}
	cluster, req := s.cluster(), Request{Pods: role("w", 8, "gpu=8")}
	for b.Loop() {
		if cluster.Preempt(req, victims) == nil {
			b.Fatal("found no victims")
		}
	}
}

func BenchmarkSnapshot(b *testing.B) {
	s := busyCluster(1000)
	for b.Loop() {
		s.cluster()
	}
}
