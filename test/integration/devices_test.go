package integration

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// driver stands in for NVIDIA's, with a class of GPUs and one of ComputeDomain channels that are selected as its are.
type driver struct {
	*world
	name, gpus, channels string
}

func (w *world) newDriver() driver {
	d := driver{w, w.ns + ".example.com", "gpu." + w.ns, "channel." + w.ns}
	w.createClusterWide(&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: d.gpus}, Spec: resourcev1.DeviceClassSpec{
		ExtendedResourceName: new(d.name + "/gpu"), Selectors: d.selecting("device.driver == '%[1]s' && device.attributes['%[1]s'].type == 'gpu'"),
	}})
	w.createClusterWide(&resourcev1.DeviceClass{ObjectMeta: metav1.ObjectMeta{Name: d.channels}, Spec: resourcev1.DeviceClassSpec{
		Selectors: d.selecting("device.driver == '%[1]s' && device.attributes['%[1]s'].type == 'channel' && device.attributes['%[1]s'].id == 0"),
	}})
	return d
}

// selecting puts the driver's name into an expression.
func (d driver) selecting(format string) []resourcev1.DeviceSelector {
	return []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf(format, d.name)}}}
}

// publish gives a node a channel and four GPUs.
func (d driver) publish(node, product string) {
	type attributes = map[resourcev1.QualifiedName]resourcev1.DeviceAttribute
	devices := []resourcev1.Device{{Name: "channel-0", Attributes: attributes{"type": {StringValue: new("channel")}, "id": {IntValue: new(int64(0))}}}}
	for i := range 4 {
		devices = append(devices, resourcev1.Device{Name: fmt.Sprint("gpu-", i), Attributes: attributes{
			"type": {StringValue: new("gpu")}, "productName": {StringValue: &product},
		}})
	}
	d.createClusterWide(&resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: resourcev1.ResourceSliceSpec{
		Driver: d.name, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1}, Devices: devices,
	}})
}

func (d driver) request(product string, count int64) resourcev1.DeviceRequest {
	return resourcev1.DeviceRequest{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{
		DeviceClassName: d.gpus, Count: count, Selectors: d.selecting("device.attributes['%s'].productName == '" + product + "'"),
	}}
}

// claiming returns a set whose pods each have a claim of these requests.
func (d driver) claiming(name string, pods int32, requests ...resourcev1.DeviceRequest) *api.PodCliqueSet {
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: name}}
	template.Spec.Spec.Devices.Requests = requests
	d.create(template)
	set := newSet(name, d.clique("w", pods, pods, 0))
	set.Spec.Template.Cliques[0].Spec.PodSpec.ResourceClaims = []corev1.PodResourceClaim{{Name: "devices", ResourceClaimTemplateName: &name}}
	return set
}

// runsOn waits until a set of one gang has a pod on each of the nodes, where the first attempt put it.
func (d driver) runsOn(job string, nodes ...string) {
	d.Helper()
	d.runs(job, len(nodes), 0)
	var got []string
	for _, pod := range d.pods(job) {
		got = append(got, pod.Spec.NodeName)
	}
	slices.Sort(got)
	d.must(errors.Join(same("nodes of "+job, got, nodes), want("rollbacks of "+job, get[gangapi.PodGang](d.world, job+"-0").Status.Rollbacks, 0)))
}

func TestGangsGetTheirDevices(t *testing.T) {
	w := withAgent(t)
	d, nodes := w.newDriver(), w.addNodes(4)
	for i, product := range []string{"H100", "H100", "A100", "A100"} {
		d.publish(nodes[i], product)
	}
	// Kubernetes 1.34 has no such rules, and drops a class's extended resource.
	err := w.Client.Create(w.Context(), &resourcev1.DeviceTaintRule{ObjectMeta: metav1.ObjectMeta{Name: w.ns}, Spec: resourcev1.DeviceTaintRuleSpec{
		DeviceSelector: &resourcev1.DeviceTaintSelector{Pool: &nodes[2], Device: new("gpu-0")},
		Taint:          resourcev1.DeviceTaint{Key: "broken", Effect: resourcev1.DeviceTaintEffectNoSchedule},
	}})
	free := 8
	if !meta.IsNoMatchError(err) {
		w.must(err)
		free = 4
	}
	w.create(d.claiming("too-many", 3, d.request("A100", 4)))
	w.gangWaits("too-many-0", gangapi.ReasonNeverFits, "needs 12 ", fmt.Sprintf(", and %d are allocatable", free), "2 more nodes cannot provide")

	// Both pods would be packed onto one node, but for its one channel.
	channel := resourcev1.DeviceRequest{Name: "channel", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: d.channels}}
	nvlink := d.claiming("nvlink", 2, d.request("H100", 1), channel)
	w.create(nvlink)
	d.runsOn("nvlink", nodes[0], nodes[1])
	w.create(d.claiming("queued", 2, d.request("H100", 4)))
	w.gangWaits("queued-0", gangapi.ReasonWaitingForCapacity, "needs 8 ", ", and 6 are free")
	w.runs("queued", 0, 2)

	// A gang that waits for one model keeps nobody from another. These pods share the claim that their set makes.
	shared := newSet("shared", w.clique("w", 3, 3, 0))
	shared.Spec.Template.ResourceClaimTemplates = []api.ResourceClaimTemplate{{Name: "all"}}
	shared.Spec.Template.ResourceClaimTemplates[0].TemplateSpec.Spec.Devices.Requests = []resourcev1.DeviceRequest{d.request("A100", 4)}
	shared.Spec.Template.ResourceSharing = []api.SetResourceSharing{{ResourceSharing: api.ResourceSharing{Name: "all", Scope: api.AllReplicas}}}
	w.create(shared)
	w.runs("shared", 3, 0)
	node := w.pods("shared")["shared-0-w-0"].Spec.NodeName
	d.runsOn("shared", node, node, node)

	w.must(w.Client.Delete(w.Context(), nvlink))
	d.runsOn("queued", nodes[0], nodes[1])

	urgent := d.claiming("urgent", 2, d.request("H100", 4))
	urgent.Spec.Template.PriorityClassName = w.priorityClass(1000)
	w.create(urgent)
	w.runs("urgent", 2, 0)
	w.runs("queued", 0, 2)

	if extended := get[resourcev1.DeviceClass](w, d.gpus).Spec.ExtendedResourceName; extended != nil {
		set := newSet("extended", w.clique("w", 1, 1, 0))
		set.Spec.Template.Cliques[0].Spec.PodSpec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceName(*extended): resource.MustParse("3")}
		w.create(set)
		w.runs("extended", 1, 0)
	}

	w.create(d.claiming("mistyped", 1, resourcev1.DeviceRequest{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu.mistyped"}}))
	w.gangWaits("mistyped-0", gangapi.ReasonMisconfigured, "DeviceClass gpu.mistyped, which does not exist")
}
