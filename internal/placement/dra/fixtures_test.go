package dra

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/placement"
)

const (
	gpuDriver     = "gpu.nvidia.com"
	channelDriver = "compute-domain.nvidia.com"
	channelClass  = "compute-domain-default-channel.nvidia.com"
	gpuResource   = corev1.ResourceName("nvidia.com/gpu")
)

// world is a cluster with the classes of NVIDIA's driver, and a class "nic".
type world struct {
	*Inventory
	t       testing.TB
	nodes   map[string]*corev1.Node
	others  map[*corev1.Pod]string
	members []*corev1.Pod
}

func newWorld(t testing.TB) *world {
	w := &world{t: t, nodes: map[string]*corev1.Node{}, others: map[*corev1.Pod]string{}}
	w.Inventory = NewInventory(func(name key, _ types.UID) (string, bool) {
		for pod, node := range w.others {
			if pod.Name == name.Name {
				return node, true
			}
		}
		return "", false
	})
	w.class(gpuDriver, `device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'`).Spec.ExtendedResourceName = new(string(gpuResource))
	w.class("mig.nvidia.com", `device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'`)
	w.class(channelClass, `device.driver == 'compute-domain.nvidia.com' && device.attributes['compute-domain.nvidia.com'].type == 'channel' && `+
		`device.attributes['compute-domain.nvidia.com'].id == 0`)
	w.class("nic", `device.driver == 'nic'`)
	return w
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// add returns an object that the test may still change, until it places pods.
func add[T client.Object](w *world, obj T) T {
	w.Observe(obj, false)
	return obj
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "team", Name: name} }

func (w *world) class(name, expression string) *resourcev1.DeviceClass {
	return add(w, &resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: resourcev1.DeviceClassSpec{
		Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: expression}}},
	}})
}

func (w *world) node(name string) *corev1.Node {
	if w.nodes[name] == nil {
		w.nodes[name] = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{}}}
		w.nodes[name].Status.Allocatable = corev1.ResourceList{corev1.ResourcePods: resource.MustParse("110")}
	}
	return w.nodes[name]
}

// slice publishes a pool that has the name of its node.
func (w *world) slice(node, driver string, devices ...resourcev1.Device) *resourcev1.ResourceSlice {
	w.node(node)
	return add(w, &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(node, "-", len(w.slices))}, Spec: resourcev1.ResourceSliceSpec{
		Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1}, Devices: devices,
	}})
}

func (w *world) devices(node, driver, list string) *resourcev1.ResourceSlice {
	return w.slice(node, driver, parse[[]resourcev1.Device](w.t, list)...)
}

// gpus are named gpu-0 and so on. Each two share a PCIe root.
func (w *world) gpus(node, product string, count int) *resourcev1.ResourceSlice {
	var devices []resourcev1.Device
	for i := range count {
		devices = append(devices, resourcev1.Device{
			Name: fmt.Sprint("gpu-", i),
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{
				"type": {StringValue: new("gpu")}, "productName": {StringValue: &product}, "uuid": {StringValue: new(fmt.Sprint(node, "/", i))},
				"index": {IntValue: new(int64(i))}, "resource.kubernetes.io/pcieRoot": {StringValue: new(fmt.Sprint("pci", i/2))},
			},
			Capacity: map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: resource.MustParse("80Gi")}},
		})
	}
	return w.slice(node, gpuDriver, devices...)
}

func (w *world) channel(node string) {
	w.devices(node, channelDriver, `[{name: channel-0, attributes: {type: {string: channel}, id: {int: 0}}}, {name: daemon-0, attributes: {type: {string: daemon}, id: {int: 0}}}]`)
}

// spec has the defaults of the API server.
func (w *world) spec(text string) resourcev1.ResourceClaimSpec {
	spec := parse[resourcev1.DeviceClaim](w.t, text)
	setDefaults := func(mode *resourcev1.DeviceAllocationMode, count *int64) {
		if *mode == "" {
			*mode, *count = resourcev1.DeviceAllocationModeExactCount, max(*count, 1)
		}
	}
	for _, r := range spec.Requests {
		if r.Exactly != nil {
			setDefaults(&r.Exactly.AllocationMode, &r.Exactly.Count)
		}
		for i := range r.FirstAvailable {
			setDefaults(&r.FirstAvailable[i].AllocationMode, &r.FirstAvailable[i].Count)
		}
	}
	return resourcev1.ResourceClaimSpec{Devices: spec}
}

func exactly(class, more string) string {
	return fmt.Sprintf("requests: [{name: r, exactly: {deviceClassName: %s, %s}}]", class, more)
}

func where(expression string) string {
	return fmt.Sprintf("selectors: [{cel: {expression: %q}}]", expression)
}

type podOption func(*corev1.Pod)

// claiming gives each pod a claim of its own.
func (w *world) claiming(spec string) podOption {
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: named(fmt.Sprint("t", len(w.templates)))}
	template.Spec.Spec = w.spec(spec)
	return fromTemplate(add(w, template).Name)
}

func fromTemplate(name string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: name, ResourceClaimTemplateName: &name})
	}
}

func using(claim string) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = append(pod.Spec.ResourceClaims, corev1.PodResourceClaim{Name: claim, ResourceClaimName: &claim})
	}
}

func requesting(name corev1.ResourceName, amount int64) podOption {
	return func(pod *corev1.Pod) {
		pod.Spec.Containers = []corev1.Container{{Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{name: *resource.NewQuantity(amount, resource.DecimalSI)}}}}
	}
}

func stored(pod *corev1.Pod) { pod.UID, pod.ResourceVersion = types.UID(pod.Name), "1" }

func (w *world) claim(name, spec string) {
	add(w, &resourcev1.ResourceClaim{ObjectMeta: named(name), Spec: w.spec(spec)})
}

// allocated adds a claim that has devices of a node's pool.
func (w *world) allocated(name, node, driver string, devices ...string) *resourcev1.ResourceClaim {
	claim := &resourcev1.ResourceClaim{ObjectMeta: named(name)}
	claim.Status.Allocation = &resourcev1.AllocationResult{NodeSelector: new(parse[corev1.NodeSelector](w.t,
		fmt.Sprintf("nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [%s]}]}]", node)))}
	for _, device := range devices {
		claim.Status.Allocation.Devices.Results = append(claim.Status.Allocation.Devices.Results, resourcev1.DeviceRequestAllocationResult{Driver: driver, Pool: node, Device: device})
	}
	return add(w, claim)
}

func newPod(name string, options ...podOption) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: named(name)}
	for _, option := range options {
		option(pod)
	}
	return pod
}

// assume adds a pod that has been released to a node.
func (w *world) assume(node string, options ...podOption) *corev1.Pod {
	pod := newPod(fmt.Sprint("o", len(w.others)), options...)
	w.others[pod] = node
	return pod
}

// run adds a pod for which the claim is reserved.
func (w *world) run(node string, claim *resourcev1.ResourceClaim) *corev1.Pod {
	pod := w.assume(node, using(claim.Name))
	pod.Spec.NodeName = node
	claim.Status.ReservedFor = append(claim.Status.ReservedFor, resourcev1.ResourceClaimConsumerReference{Resource: "pods", Name: pod.Name})
	return pod
}

func (w *world) gang(pods int, options ...podOption) {
	for range pods {
		w.members = append(w.members, newPod(fmt.Sprint("w", len(w.members)), options...))
	}
}

func (w *world) digest(pod *corev1.Pod) *placement.Pod {
	if demand := w.Demand(pod); demand != nil {
		return placement.NewPod(pod, *demand)
	}
	return placement.NewPod(pod)
}

func (w *world) prepare() (cluster *placement.Cluster, req placement.Request, victims []placement.Victim) {
	w.Refresh()
	var nodes []*corev1.Node
	for _, node := range w.nodes {
		nodes = append(nodes, w.Offer(node))
	}
	cluster = placement.NewCluster(nodes)
	for _, pod := range slices.SortedFunc(maps.Keys(w.others), func(a, b *corev1.Pod) int { return strings.Compare(a.Name, b.Name) }) {
		occupant := placement.Occupant{Pod: w.digest(pod), Node: w.others[pod]}
		cluster.Add(occupant.Pod, occupant.Node)
		victims = append(victims, placement.Victim{Pods: []placement.Occupant{occupant}})
	}
	for _, pod := range w.members {
		req.Pods = append(req.Pods, w.digest(pod))
	}
	return cluster, req, victims
}

// outcome is the nodes of the gang, or why it has none.
func (w *world) outcome() string {
	cluster, req, _ := w.prepare()
	if first := req.Pods[0]; first.Problem() != "" {
		return "problem: " + first.Problem()
	} else if first.Awaits() != "" {
		return first.Awaits()
	}
	nodes, short := cluster.Place(req)
	if short != nil {
		return short.String()
	}
	if slices.Sort(nodes); req.Pods[0].Provisions() {
		nodes = append(nodes, "after provisioning")
	}
	return strings.Join(nodes, " ")
}

type scene struct {
	build func(*world)
	want  string
}

func checkScenes(t *testing.T, scenes map[string]scene) {
	t.Helper()
	for name, s := range scenes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			s.build(w)
			if got := w.outcome(); got != s.want {
				t.Errorf("got  %s\nwant %s", got, s.want)
			}
		})
	}
}

func taintRule(pool, device string) *resourcev1.DeviceTaintRule {
	return &resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: pool + device}, Spec: resourcev1.DeviceTaintRuleSpec{
		DeviceSelector: &resourcev1.DeviceTaintSelector{Pool: ptr.To(pool), Device: ptr.To(device)},
		Taint:          resourcev1.DeviceTaint{Key: "broken", Effect: resourcev1.DeviceTaintEffectNoSchedule},
	}}
}
