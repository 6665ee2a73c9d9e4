package admission

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func matching(expression string) []resourcev1.DeviceSelector {
	return []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}}
}

// deviceObjects has the class gpu, and a slice for each node with the GPUs a to d. The
// templates any and first ask for two of them and for a, and so does the claim shared.
func deviceObjects(nodes []*corev1.Node) []client.Object {
	objects := []client.Object{&resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: new(string(gpu)), Selectors: matching(`device.driver == "d"`)},
	}}
	for _, node := range nodes {
		slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: resourcev1.ResourceSliceSpec{
			Driver: "d", NodeName: &node.Name, Pool: resourcev1.ResourcePool{Name: node.Name, ResourceSliceCount: 1},
		}}
		for _, name := range []string{"a", "b", "c", "d"} {
			slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{
				Name: name, Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"name": {StringValue: &name}},
			})
		}
		objects = append(objects, slice)
	}
	spec := func(count int64, selectors []resourcev1.DeviceSelector) resourcev1.ResourceClaimSpec {
		return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{{Name: "r", Exactly: &resourcev1.ExactDeviceRequest{
			DeviceClassName: "gpu", AllocationMode: resourcev1.DeviceAllocationModeExactCount, Count: count, Selectors: selectors,
		}}}}}
	}
	named := func(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "team", Name: name} }
	first := spec(1, matching(`device.attributes["d"].name == "a"`))
	return append(objects,
		&resourcev1.ResourceClaimTemplate{ObjectMeta: named("any"), Spec: resourcev1.ResourceClaimTemplateSpec{Spec: spec(2, nil)}},
		&resourcev1.ResourceClaimTemplate{ObjectMeta: named("first"), Spec: resourcev1.ResourceClaimTemplateSpec{Spec: first}},
		&resourcev1.ResourceClaim{ObjectMeta: named("shared"), Spec: first})
}

func (j *job) claiming(name string) *job {
	return j.each(func(pod *corev1.Pod) {
		if pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "c", ResourceClaimTemplateName: &name}}; name == "shared" {
			pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "c", ResourceClaimName: &name}}
		}
	})
}

// holding adds a pod of no gang, and returns its claim of one GPU.
func (w *world) holding(node, device string) *resourcev1.ResourceClaim {
	pod := w.nonGang(node, 0, corev1.RestartPolicyAlways)
	pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "c", ResourceClaimName: &pod.Name}}
	return &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name}, Status: resourcev1.ResourceClaimStatus{
		Allocation:  &resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{{Driver: "d", Pool: node, Device: device}}}},
		ReservedFor: []resourcev1.ResourceClaimConsumerReference{{Resource: "pods", Name: pod.Name}},
	}}
}

func TestGangsWithDevices(t *testing.T) {
	with := func(build func(*world), want outcomes) scene {
		return scene{[]int{0, 0}, func(w *world) {
			w.Devices = deviceObjects(w.Nodes)
			build(w)
		}, want}
	}
	checkScenes(t, map[string]scene{
		"one gang's devices are not another's": with(func(w *world) {
			w.gang("a", 1, 1, 0).claiming("first")
			w.gang("b", 1, 1, 0).claiming("first")
		}, outcomes{"a": "Released +0@n0", "b": "Released +0@n1"}),
		"a held device will come free, and a third will not come": with(func(w *world) {
			w.Devices = append(w.Devices, w.holding("n0", "a"))
			w.gang("a", 2, 2, 0).claiming("first")
			w.gang("b", 3, 3, 0).claiming("first")
		}, outcomes{"a": "WaitingForCapacity", "b": "NeverFits"}),
		"more pods than can share a claim": with(func(w *world) { w.gang("a", 257, 257, 0).claiming("shared") }, outcomes{"a": "Misconfigured"}),
	})
}

func TestAGangEvictsThePodThatHoldsItsDevice(t *testing.T) {
	w := newWorld(0)
	w.Devices = append(deviceObjects(w.Nodes), w.holding("n0", "b"), w.holding("n0", "a"))
	w.gang("a", 1, 1, 0).claiming("first").urgent()
	if evict := w.plan()[0].Evict; len(evict) != 1 || evict[0].Pod.Name != "other-1" {
		t.Errorf("got %v, want other-1 alone evicted", evict)
	}
}

// Each pass compares the incremental model with one made from scratch: see world.plan.
func TestDevicesComeAndGo(t *testing.T) {
	reasons := sets.New[string]()
	for seed := range uint64(30) {
		random, w := rand.New(rand.NewPCG(seed, 0)), newWorld(0, 0, 2)
		all := deviceObjects(w.Nodes)
		for _, node := range w.Nodes {
			device := []string{"a", "b"}[random.IntN(2)]
			all = append(all, w.holding(node.Name, device), &resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: node.Name}, Spec: resourcev1.DeviceTaintRuleSpec{
				DeviceSelector: &resourcev1.DeviceTaintSelector{Pool: &node.Name, Device: new("a")}, Taint: resourcev1.DeviceTaint{Effect: resourcev1.DeviceTaintEffectNoSchedule},
			}})
		}
		for i, claim := range []string{"first", "any", "shared"} {
			w.gang(fmt.Sprint("g", i), 2, 2+random.IntN(2), 0).claiming(claim).described()
		}
		w.gang("extended", 3, 3, 1+random.IntN(2))
		w.Devices = slices.Clone(all)
		for range 30 {
			if obj := all[random.IntN(len(all))]; slices.Contains(w.Devices, obj) {
				w.Devices = slices.DeleteFunc(w.Devices, func(other client.Object) bool { return other == obj })
			} else {
				w.Devices = append(w.Devices, obj)
			}
			for _, d := range w.plan() {
				reasons.Insert(string(d.Wait.Reason))
			}
		}
	}
	if !reasons.HasAll("Released", "WaitingForCapacity", "NeverFits") {
		t.Errorf("the runs came only to %v", sets.List(reasons))
	}
}

func TestAGangIsReleasedOnlyOnceKubernetesHasFreedItsDevices(t *testing.T) {
	w := newWorld(0)
	claim := w.holding("n0", "a")
	w.Devices = append(deviceObjects(w.Nodes), claim)
	w.pods[0].Status.Phase = corev1.PodSucceeded
	w.gang("a", 1, 1, 0).claiming("first")
	w.gang("b", 1, 1, 0).claiming("first")
	w.gang("plain", 1, 1, 0)
	expect(t, outcomes{"a": "WaitingForClaims", "b": "WaitingForCapacity", "plain": "Released +0@n0"}, summarise(w.plan()))
	expect(t, true, w.plan()[0].InFlight)

	w.Now = w.Now.Add(BindTimeout)
	expect(t, false, w.plan()[0].InFlight)

	claim.Status = resourcev1.ResourceClaimStatus{}
	expect(t, "Released +0@n0", summarise(w.plan())["a"])
}
