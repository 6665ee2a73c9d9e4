package placement

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func selectingDevices(expression string) []resourcev1.DeviceSelector {
	return list(resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: expression}})
}

// twoAndFour has so many devices of class "gpu" on n0 and n1, and a template and a claim "two" for two of them.
func twoAndFour() Devices {
	spec := resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: list(resourcev1.DeviceRequest{
		Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu", Count: 2},
	})}}
	two := metav1.ObjectMeta{Namespace: "default", Name: "two"}
	d := Devices{
		Classes: list(resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}, Spec: resourcev1.DeviceClassSpec{
			Selectors: selectingDevices(`device.driver == 'x.example' && device.attributes['x.example'].type == 'gpu'`), ExtendedResourceName: ptr.To(gpu),
		}}),
		Claims:    list(resourcev1.ResourceClaim{ObjectMeta: two, Spec: spec}),
		Templates: list(resourcev1.ResourceClaimTemplate{ObjectMeta: two, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: spec}}),
	}
	for node, count := range map[string]int{"n0": 2, "n1": 4} {
		slice := resourcev1.ResourceSliceSpec{Driver: "x.example", NodeName: &node, Pool: resourcev1.ResourcePool{Name: node}, Devices: list(resourcev1.Device{Name: "nic"})}
		for i := range count {
			slice.Devices = append(slice.Devices, resourcev1.Device{
				Name: fmt.Sprint(i), Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"type": {StringValue: ptr.To("gpu")}},
			})
		}
		d.Slices = append(d.Slices, resourcev1.ResourceSlice{Spec: slice})
	}
	return d
}

func allocate(d *Devices, node string) {
	d.Claims[0].Status.Allocation = &resourcev1.AllocationResult{
		Devices:      resourcev1.DeviceAllocationResult{Results: list(resourcev1.DeviceRequestAllocationResult{Driver: "x.example", Pool: node, Device: "0"})},
		NodeSelector: inZone(node),
	}
}

func TestDevices(t *testing.T) {
	templated := func(p *corev1.Pod) {
		p.Spec.ResourceClaims = list(corev1.PodResourceClaim{ResourceClaimTemplateName: ptr.To("two")})
	}
	named := func(p *corev1.Pod) {
		p.Spec.ResourceClaims = list(corev1.PodResourceClaim{ResourceClaimName: ptr.To("two")})
	}
	opaque := func(d *Devices) { d.Classes[0].Spec.Selectors = selectingDevices(`device.driver != "y"`) }
	asIs := func(*Devices) {}
	tests := map[string]struct {
		change func(*Devices)
		gang   []*Pod
		want   string
	}{
		"templates":                       {asIs, role("w", 3, "", templated), "n0 n1 n1"},
		"too many":                        {asIs, role("w", 4, "", templated), "needs 8 nvidia.com/gpu, and 6 are free on the 2 usable nodes"},
		"an extended resource":            {asIs, role("w", 1, "gpu=3"), "n1"},
		"one pod's unallocated claim":     {asIs, role("w", 1, "", named), "n0"},
		"a shared one is not judged":      {asIs, role("w", 2, "", named), "a resource claim"},
		"until it is allocated":           {func(d *Devices) { allocate(d, "n1") }, role("w", 2, "", named), "n1 n1"},
		"allocated devices are not free":  {func(d *Devices) { allocate(d, "n0") }, role("w", 1, "", templated), "n1"},
		"another selector is not judged":  {opaque, role("w", 1, "", templated), "a resource claim"},
		"nor is the resource that it has": {opaque, role("w", 1, "gpu=1"), "the device class gpu"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			devices := twoAndFour()
			tc.change(&devices)
			nodes := list(testNode("n0", "", nodeLabel("zone", "n0")), testNode("n1", "", nodeLabel("zone", "n1")))
			ledger := NewLedger(devices, nodes, tc.gang)
			var gang []*Pod
			for _, pod := range tc.gang {
				gang = append(gang, ledger.Pod(pod))
			}
			got, short := NewCluster(list(ledger.Node(nodes[0]), ledger.Node(nodes[1]))).Place(Request{Pods: gang})
			if short != nil {
				got = list(short.String())
			} else if rules := gang[0].Unjudged(); len(rules) > 0 {
				got = rules
			}
			if got := strings.Join(got, " "); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestLedgerReturnsWhatItDoesNotChange(t *testing.T) {
	plugged, bare, pod := testNode("n0", "gpu=2"), testNode("bare", "cpu=1"), testPod("p", "cpu=1 gpu=1")
	ledger := NewLedger(twoAndFour(), list(plugged, bare), nil)
	if ledger.Node(plugged) != plugged || ledger.Node(bare) != bare || ledger.Pod(pod) != pod {
		t.Error("got a copy")
	}
}

func TestUsage(t *testing.T) {
	devices := twoAndFour()
	allocate(&devices, "n1")
	if offered, allocated := devices.Usage(); offered["n1"][gpu] != 4 || allocated["n1"][gpu] != 1 || allocated["n0"][gpu] != 0 {
		t.Errorf("got %v allocated of %v, want one of the four on n1", allocated, offered)
	}
}
