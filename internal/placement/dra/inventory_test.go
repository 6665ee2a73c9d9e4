package dra

import (
	"fmt"
	"reflect"
	"runtime"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

func TestAnEventOutdatesOnlyWhatItConcerns(t *testing.T) {
	w := newWorld(t)
	slice := w.gpus("n0", "H100", 2)
	w.gpus("n1", "H100", 2)
	w.allocated("there", "n1", gpuDriver, "gpu-0")
	w.Refresh()
	other, here := w.pools[poolID{gpuDriver, "n1"}], []key{{Namespace: "team", Name: "here"}}
	expect := func(after string, want Changes) {
		t.Helper()
		version := w.version
		got := w.Refresh()
		if !reflect.DeepEqual(got, want) || w.pools[other.poolID] != other || got.Pending && w.version == version {
			t.Errorf("after %s got %+v, want %+v, a new version and the other node's pool as it was", after, got, want)
		}
	}
	w.allocated("here", "n0", gpuDriver, "gpu-0")
	expect("an allocation", Changes{Claims: here})

	slice = kube.Copy(slice)
	slice.Spec.Devices[0].Attributes["productName"] = resourcev1.DeviceAttribute{StringValue: new("H200")}
	add(w, slice)
	expect("a new attribute", Changes{Pending: true, Claims: here})

	rule := add(w, taintRule("n0", "gpu-1"))
	expect("a taint", Changes{Pending: true, Offers: true, Claims: here})
	add(w, kube.Copy(rule))
	expect("the rule's status", Changes{})
	w.Observe(slice, true)
	expect("the slice's deletion", Changes{Pending: true, Offers: true, Claims: here})
}

func TestCELWaitsForDevices(t *testing.T) {
	w := newWorld(t)
	w.node("n0")
	w.gang(1)
	if got := w.outcome(); got != "n0" || w.interpreter.cache != nil {
		t.Errorf("got %q and the programs %v, want n0 and none", got, w.interpreter.cache)
	}
}

// fleet has nodes of 8 GPUs and a channel. Each GPU has a serial number of its own.
func fleet(t testing.TB, nodes int) *world {
	w := newWorld(t)
	for i := range nodes {
		w.gpus(fmt.Sprint("n", i), "H100", 8)
		w.channel(fmt.Sprint("n", i))
	}
	return w
}

func TestLikeNodesShareAnswers(t *testing.T) {
	answers := func(nodes int) int {
		w := fleet(t, nodes)
		w.gang(2*nodes, w.claiming(exactly(gpuDriver, "count: 4, "+where(isH100))))
		w.outcome()
		return w.answers.Len()
	}
	if few, many := answers(2), answers(50); few != many {
		t.Errorf("worked out %d answers for 2 nodes, and %d for 50", few, many)
	}
}

// pigeonholes asks for one more device than match, in a way that takes 12! steps to refute, on nodes that are all unlike.
func pigeonholes(t testing.TB, nodes int) *world {
	w, spec := newWorld(t), "requests:\n"
	for i := range nodes {
		w.gpus(fmt.Sprint("n", i), "H100", 16)
	}
	for i := range 13 {
		spec += fmt.Sprintf("- {name: r%d, exactly: {deviceClassName: gpu.nvidia.com, %s}}\n", i,
			where(`device.attributes['gpu.nvidia.com'].index < 12 && device.attributes['gpu.nvidia.com'].uuid != ''`))
	}
	w.gang(1, w.claiming(spec))
	return w
}

func TestAHardClaimUsesUpItsOwnCreditOnly(t *testing.T) {
	w := pigeonholes(t, 10)
	if got, want := w.outcome(), "no node accepts pod w0: 10 cannot provide its devices (the allocator reached its limit)"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	// The first request must give up the GPUs that it took, and then most other choices.
	w.members = nil
	w.gang(1, w.claiming(`requests: [{name: any, exactly: {deviceClassName: gpu.nvidia.com, count: 3}},
		{name: first, exactly: {deviceClassName: gpu.nvidia.com, count: 2, `+where(`device.attributes['gpu.nvidia.com'].index < 2`)+`}}]`))
	if got := w.outcome(); got != "n0" {
		t.Errorf("a claim that needs some backtracking got %q", got)
	}
}

// BenchmarkPlace is the first search for 1,024 pods on 5,000 nodes, when no answer is remembered.
func BenchmarkPlace(b *testing.B) {
	for name, spec := range map[string]string{"fits": "count: 8, " + where(isH100), "does not": "count: 8, " + where("!("+isH100+")")} {
		b.Run(name, func(b *testing.B) {
			w := fleet(b, 5000)
			w.gang(1024, w.claiming(exactly(gpuDriver, spec)), w.claiming(exactly(channelClass, "")))
			cluster, req, _ := w.prepare()
			for b.Loop() {
				w.answers.Clear()
				if _, short := cluster.Place(req); (short == nil) != (name == "fits") {
					b.Fatal(short)
				}
			}
		})
	}
}

// BenchmarkHardClaim is the first search for a claim that the allocator can decide on none of 1,000 nodes.
func BenchmarkHardClaim(b *testing.B) {
	w := pigeonholes(b, 1000)
	cluster, req, _ := w.prepare()
	for b.Loop() {
		w.answers.Clear()
		w.credits.Clear()
		cluster.Place(req)
	}
}

// BenchmarkRefresh is what one event costs on 5,000 nodes.
func BenchmarkRefresh(b *testing.B) {
	w := fleet(b, 5000)
	claim, slice, class := w.allocated("c", "n0", gpuDriver, "gpu-0"), w.gpus("new", "H100", 8), w.class("any", "true")
	w.Refresh()
	for _, obj := range []client.Object{claim, slice, class} {
		b.Run(kube.KindOf(obj), func(b *testing.B) {
			for b.Loop() {
				w.Observe(obj, false)
				w.Refresh()
			}
		})
	}
}

// BenchmarkMemory is the live heap that CEL and 1,000 nodes add. It must run alone, since a process builds CEL's environment once.
func BenchmarkMemory(b *testing.B) {
	heap := func() float64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc) / (1 << 20)
	}
	start := heap()
	first := fleet(b, 1)
	first.Refresh()
	withCEL := heap()
	w := fleet(b, 1000)
	withSlices := heap()
	for b.Loop() {
		w.Refresh()
	}
	b.ReportMetric(heap()-withSlices, "MiB-inventory")
	b.ReportMetric(withSlices-withCEL, "MiB-slices")
	b.ReportMetric(withCEL-start, "MiB-CEL")
	runtime.KeepAlive([]*world{first, w})
}
