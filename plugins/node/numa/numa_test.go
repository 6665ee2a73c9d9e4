package numa

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"
	"pgregory.net/rapid"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
	"github.com/kubectl-grove/grove/plugins/node/cgroup"
	"github.com/kubectl-grove/grove/plugins/node/host"
	"github.com/kubectl-grove/grove/plugins/node/kubelet"
)

// twoSockets has CPUs 0-3 and 8-11 in one socket and NUMA node, and 4-7 and 12-15 in the other. CPUs n and n+8 share a core.
func twoSockets() Inputs {
	in := Inputs{
		Node:    &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1", Labels: map[string]string{}, Annotations: map[string]string{}}},
		Kubelet: kubelet.Config{CPUManagerPolicy: "static", ReservedSystemCPUs: "0"},
		Pinning: cgroup.Pinning{CPUs: map[types.UID]cpuset.CPUSet{}, Memory: map[types.UID]cpuset.CPUSet{}},
	}
	for id := range 16 {
		in.Machine.CPUs = append(in.Machine.CPUs, topology.CPU{ID: id, Core: id % 8, Socket: id % 8 / 4, NUMANode: id % 8 / 4})
	}
	in.Machine.NUMANodes = []host.NUMANode{
		{ID: 0, CPUs: cpuset.New(0, 1, 2, 3, 8, 9, 10, 11), Memory: 16 << 30, HugePages2Mi: 1 << 30, HugePages1Gi: 3 << 30},
		{ID: 1, CPUs: cpuset.New(4, 5, 6, 7, 12, 13, 14, 15), Memory: 8 << 30},
	}
	return in
}

func (in *Inputs) addPod(name string, class api.QoS, annotated string, pinned ...int) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name), Labels: map[string]string{api.LabelQoS: string(class)}}}
	if annotated != "" {
		pod.Annotations = map[string]string{topology.AnnotationResourceStatus: `{"cpuset":"` + annotated + `"}`}
	}
	if len(pinned) > 0 {
		in.Pinning.CPUs[pod.UID] = cpuset.New(pinned...)
	}
	in.Pods = append(in.Pods, pod)
	return pod
}

func build(t rapid.TB, in Inputs) *topology.NodeResourceTopology {
	t.Helper()
	built, err := Build(in)
	if err != nil {
		t.Fatal(err)
	}
	return built
}

func TestAnnotations(t *testing.T) {
	pools := func(first, second string) string {
		return `[{"socket":0,"node":0,"cpuset":"` + first + `"},{"socket":1,"node":1,"cpuset":"` + second + `"}]`
	}
	for name, tc := range map[string]struct {
		change func(*Inputs)
		want   map[string]string
	}{
		"the kubelet's reserved CPUs stay shared": {func(*Inputs) {}, map[string]string{
			topology.AnnotationPinned: "null", topology.AnnotationPools: pools("0-3,8-11", "4-7,12-15"),
			topology.AnnotationCPUManager: `{"policy":"static","reservedCPUs":"0"}`, topology.AnnotationReservation: "",
		}},
		"reserved amounts are added and rounded up": {func(in *Inputs) {
			in.Kubelet = kubelet.Config{
				CPUManagerPolicy: "static", CPUManagerPolicyOptions: map[string]string{"full-pcpus-only": "true"},
				KubeReserved: map[string]string{"cpu": "1500m"}, SystemReserved: map[string]string{"cpu": "0.6"},
			}
		}, map[string]string{topology.AnnotationCPUManager: `{"policy":"static","options":{"full-pcpus-only":"true"},"reservedCPUs":"0-1,8"}`}},
		"no other policy reserves": {func(in *Inputs) { in.Kubelet.CPUManagerPolicy = "" }, map[string]string{topology.AnnotationCPUManager: `{"policy":"none"}`}},
		"pinned pods": {func(in *Inputs) {
			in.addPod("b", "", "", 4, 12)
			in.addPod("moved", api.LS, "", 5)
			in.addPod("annotated", api.LSR, "2", 6)
			in.addPod("exclusive", api.LSE, "3")
			in.Pinning.CPUs["a-gone"] = cpuset.New(1)
		}, map[string]string{
			topology.AnnotationPinned:  `[{"uid":"a-gone","cpuset":"1","managedByKubelet":true},{"namespace":"ns","name":"b","uid":"b","cpuset":"4,12","managedByKubelet":true}]`,
			topology.AnnotationPools:   pools("0,8-11", "5-7,13-15"),
			topology.AnnotationBEPools: pools("0,2,8-11", "5-7,13-15"),
		}},
		"senseless and finished claims count for nothing": {func(in *Inputs) {
			in.addPod("huge", api.LSE, "0-2000000000")
			in.addPod("broken", api.LSE, `"`)
			in.addPod("done", api.LSE, "1").Status.Phase = corev1.PodSucceeded
		}, map[string]string{topology.AnnotationPools: pools("0-3,8-11", "4-7,12-15")}},
		"the node's reservation and system CPUs": {func(in *Inputs) {
			in.Node.Annotations[topology.AnnotationReservation] = `{"resources":{"cpu":"1200m"},"applyPolicy":"Default"}`
			in.Node.Annotations[topology.AnnotationSystemCPUs] = `{"cpuset":"7"}`
		}, map[string]string{
			topology.AnnotationReservation: `{"resources":{"cpu":"1200m"},"reservedCPUs":"0,8","applyPolicy":"Default"}`,
			topology.AnnotationSystemCPUs:  `{"cpuset":"7"}`, topology.AnnotationBEPools: pools("1-3,9-11", "4-6,12-15"),
		}},
		"named CPUs win, and system CPUs may be shared": {func(in *Inputs) {
			in.Node.Annotations[topology.AnnotationReservation] = `{"resources":{"cpu":"4"},"reservedCPUs":"15"}`
			in.Node.Annotations[topology.AnnotationSystemCPUs] = `{"cpuset":"7","cpusetExclusive":false}`
		}, map[string]string{topology.AnnotationPools: pools("0-3,8-11", "4-7,12-14")}},
	} {
		t.Run(name, func(t *testing.T) {
			in := twoSockets()
			tc.change(&in)
			built := build(t, in)
			for key, want := range tc.want {
				if got := built.Annotations[key]; got != want {
					t.Errorf("%s:\ngot  %s\nwant %s", key, got, want)
				}
			}
		})
	}
}

func TestADamagedNodeAnnotationIsNamed(t *testing.T) {
	for _, key := range []string{topology.AnnotationReservation, topology.AnnotationSystemCPUs} {
		for _, value := range []string{"{", `{"reservedCPUs":"x","cpuset":"x"}`} {
			in := twoSockets()
			in.Node.Annotations[key] = value
			if _, err := Build(in); err == nil || !strings.Contains(err.Error(), key) {
				t.Errorf("%s=%s: got %v", key, value, err)
			}
		}
	}
}

func TestPolicy(t *testing.T) {
	for given, want := range map[[2]string]string{
		{"", ""}: "None", {"none", "pod"}: "None", {"single-numa-node", "container"}: "SingleNUMANodeContainerLevel",
		{"restricted", "pod"}: "RestrictedPodLevel", {"best-effort", ""}: "BestEffortContainerLevel",
	} {
		if got := policy(kubelet.Config{TopologyManagerPolicy: given[0], TopologyManagerScope: given[1]}); got != want {
			t.Errorf("%q: got %s", given, got)
		}
	}
}

func describe(zones []topology.Zone) string {
	var words []string
	for _, zone := range zones {
		words = append(words, zone.Name)
		for _, r := range zone.Resources {
			if words = append(words, r.Name+"="+r.Capacity.String()); !r.Capacity.Equal(r.Allocatable) {
				words = append(words, "(uneven)")
			}
		}
	}
	return strings.Join(words, " ")
}

func TestZones(t *testing.T) {
	in := twoSockets()
	in.addPod("a", "", "", 1, 9)
	in.Node.Status.Capacity = corev1.ResourceList{"cpu": resource.MustParse("16"), "memory": resource.MustParse("24Gi")}
	in.Node.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("15"), "memory": resource.MustParse("18Gi")}
	for label, want := range map[string]string{
		"":     "node-0 cpu=8 hugepages-1Gi=3Gi hugepages-2Mi=1Gi memory=12Gi node-1 cpu=8 hugepages-1Gi=0 hugepages-2Mi=0 memory=8Gi",
		"true": "node-0 cpu=7500m hugepages-1Gi=3Gi hugepages-2Mi=1Gi memory=11Gi node-1 cpu=7500m hugepages-1Gi=0 hugepages-2Mi=0 memory=7Gi",
	} {
		in.Node.Labels[topology.LabelNUMAReservation] = label
		if got := describe(build(t, in).Zones); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAvailable(t *testing.T) {
	asks := func(pod *corev1.Pod, requests ...string) *corev1.Pod {
		list := corev1.ResourceList{}
		for _, request := range requests {
			name, amount, _ := strings.Cut(request, "=")
			list[corev1.ResourceName(name)] = resource.MustParse(amount)
		}
		pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: list}}}
		return pod
	}
	for name, tc := range map[string]struct {
		change func(*Inputs)
		// want has each zone's CPU, large huge pages and memory.
		want string
	}{
		"idle, but for the kubelet's CPU": {func(*Inputs) {}, "7 3Gi 12Gi; 8 0 8Gi"},
		"a full NUMA node": {func(in *Inputs) {
			asks(in.addPod("a", "", "", 4, 5, 6, 7, 12, 13, 14, 15), "cpu=8", "memory=9Gi")
		}, "7 3Gi 12Gi; 0 0 0"},
		"a pod on both": {func(in *Inputs) { asks(in.addPod("a", "", "", 1, 4), "cpu=2", "memory=2Gi") }, "6 3Gi 11Gi; 7 0 7Gi"},
		"memory that is confined elsewhere": {func(in *Inputs) {
			asks(in.addPod("a", "", "", 4), "cpu=1", "memory=2Gi", "hugepages-1Gi=1Gi")
			in.Pinning.Memory["a"] = cpuset.New(0)
		}, "7 2Gi 10Gi; 7 0 8Gi"},
		"CPUs of a pod that is still pulling its image": {func(in *Inputs) { in.Pinning.Shared = cpuset.New(1, 2, 3, 8, 9, 10, 11, 15) }, "7 3Gi 12Gi; 1 0 8Gi"},
		"CPUs from Koordinator's scheduler":             {func(in *Inputs) { in.addPod("a", api.LSR, "2-3") }, "5 3Gi 12Gi; 8 0 8Gi"},
		"a node that is nearly full of shared pods": {func(in *Inputs) {
			in.Node.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("15"), "memory": resource.MustParse("19Gi")}
			asks(in.addPod("a", "", ""), "cpu=14500m", "memory=10Gi")
			asks(in.addPod("done", "", ""), "cpu=1").Status.Phase = corev1.PodSucceeded
		}, "500m 3Gi 9Gi; 500m 0 8Gi"},
	} {
		in := twoSockets()
		tc.change(&in)
		var got []string
		for _, zone := range build(t, in).Zones {
			got = append(got, fmt.Sprint(&zone.Resources[0].Available, &zone.Resources[1].Available, &zone.Resources[3].Available))
		}
		if got := strings.Join(got, "; "); got != tc.want {
			t.Errorf("%s: got %s, want %s", name, got, tc.want)
		}
	}
}

func TestAReservationComesOffTheZonesThatHaveTheResource(t *testing.T) {
	node := twoSockets().Node
	node.Labels[topology.LabelNUMAReservation] = "true"
	node.Status.Capacity = corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("16Gi")}
	node.Status.Allocatable = corev1.ResourceList{"cpu": resource.MustParse("3"), "memory": resource.MustParse("14Gi")}
	all := zones(node, []host.NUMANode{{ID: 0, CPUs: cpuset.New(0, 1), Memory: 8 << 30}, {ID: 1, CPUs: cpuset.New(2, 3)}, {ID: 2, Memory: 8 << 30}})
	got := strings.ReplaceAll(describe(all), " hugepages-1Gi=0 hugepages-2Mi=0", "")
	if want := "node-0 cpu=1500m memory=7Gi node-1 cpu=1500m memory=0 node-2 cpu=0 memory=7Gi"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPick(t *testing.T) {
	for count, want := range map[int64]string{-1: "", 0: "", 1: "0", 2: "0,8", 5: "0-2,8-9", 8: "0-3,8-11", 11: "0-5,8-12", 99: "0-15"} {
		if got := pick(twoSockets().Machine.CPUs, count).String(); got != want {
			t.Errorf("%d: got %s, want %s", count, got, want)
		}
	}
}

func TestOverlay(t *testing.T) {
	built, one := build(t, twoSockets()), resource.MustParse("1")
	stored := &topology.NodeResourceTopology{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"other": "kept", topology.AnnotationReservation: "{}"}},
		Zones: []topology.Zone{{Name: "node-7"}, {Name: "node-1", Costs: []topology.Cost{{Name: "node-0", Value: 21}}, Resources: []topology.ZoneResource{
			{Name: "gpu", Capacity: one, Allocatable: one, Available: one}, {Name: "cpu", Capacity: one},
		}}},
	}
	merged := Overlay(stored, built)
	if got, want := describe(merged.Zones), "node-0 cpu=8 hugepages-1Gi=3Gi hugepages-2Mi=1Gi memory=12Gi node-1 cpu=8 gpu=1 hugepages-1Gi=0 hugepages-2Mi=0 memory=8Gi"; got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	if a := merged.Annotations; a["other"] != "kept" || a[topology.AnnotationReservation] != "" || a[topology.AnnotationPools] == "" || len(merged.Zones[1].Costs) != 1 {
		t.Errorf("got %+v", merged)
	}
	if !equality.Semantic.DeepEqual(Overlay(merged, built), merged) {
		t.Error("a second overlay would be written too")
	}
}

func TestEveryCPUIsPinnedOrSharedWhateverTheOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		in := twoSockets()
		for i, cpu := range rapid.SliceOfDistinct(rapid.IntRange(0, 15), rapid.ID).Draw(t, "pinned") {
			in.addPod(fmt.Sprint("p", i), rapid.SampledFrom([]api.QoS{"", api.LSR, api.LS, api.BE}).Draw(t, "class"), "", cpu)
		}
		built := build(t, in)
		in.Pods = rapid.Permutation(in.Pods).Draw(t, "order")
		if diff := cmp.Diff(built.Annotations, build(t, in).Annotations); diff != "" {
			t.Fatal(diff)
		}
		pinned, _ := topology.Annotation[[]topology.PinnedPod](built, topology.AnnotationPinned)
		shared, _ := topology.Annotation[[]topology.Pool](built, topology.AnnotationPools)
		all, total := cpuset.New(), 0
		count := func(list string) {
			cpus, _ := cpuset.Parse(list)
			all, total = all.Union(cpus), total+cpus.Size()
		}
		for _, pod := range pinned {
			count(pod.CPUSet)
		}
		for _, pool := range shared {
			count(pool.CPUSet)
		}
		if all.Size() != 16 || total != 16 {
			t.Fatalf("pinned %v, shared %v", pinned, shared)
		}
	})
}
