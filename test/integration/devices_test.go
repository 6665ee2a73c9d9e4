package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func TestGangsCountClaimedDevices(t *testing.T) {
	w := withAgent(t)
	driver := w.ns + ".example.com"
	extended := driver + "/gpu"
	class := &resourcev1.DeviceClass{
		ObjectMeta: metav1.ObjectMeta{Name: driver},
		Spec: resourcev1.DeviceClassSpec{ExtendedResourceName: &extended, Selectors: []resourcev1.DeviceSelector{
			{CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf("device.driver == %q", driver)}},
		}},
	}
	w.must(w.Client.Create(w.Context(), class))
	for _, node := range w.addNodes(3) {
		w.must(w.Client.Create(w.Context(), &resourcev1.ResourceSlice{
			ObjectMeta: metav1.ObjectMeta{Name: node},
			Spec: resourcev1.ResourceSliceSpec{
				Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1},
				Devices: []resourcev1.Device{{Name: "first"}, {Name: "second"}},
			},
		}))
	}
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "pair"}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{
		{Name: "pair", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: driver, Count: 2}},
	}

	first := newSet("first", w.clique("w", 2, 2, 0))
	first.Spec.Template.Cliques[0].Spec.PodSpec.ResourceClaims = []corev1.PodResourceClaim{{Name: "pair", ResourceClaimTemplateName: &template.Name}}
	w.create(template, first)
	w.runs("first", 2, 0)
	// The second asks for the same devices as an extended resource.
	second := newSet("second", w.clique("w", 2, 2, 0))
	second.Spec.Template.Cliques[0].Spec.PodSpec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceName(extended): resource.MustParse("2")}
	lacks := []string{"needs 4 " + extended + ", and 2 are free"}
	// Kubernetes 1.34 drops that field of the class, so there it claims them as the first does.
	if get[resourcev1.DeviceClass](w, driver).Spec.ExtendedResourceName == nil {
		second.Spec.Template.Cliques[0].Spec.PodSpec = first.Spec.Template.Cliques[0].Spec.PodSpec
		lacks = []string{"needs 4 ", driver, ", and 2 are free"}
	}
	w.create(second)
	w.gangWaits("second-0", gangapi.ReasonWaitingForCapacity, lacks...)
	w.runs("second", 0, 2)

	w.must(w.Client.Delete(w.Context(), first))
	w.runs("second", 2, 0)
	for _, pod := range w.pods("second") {
		w.must(want("pinned to", pod.Annotations[gangapi.AnnotationPromisedNode], pod.Spec.NodeName))
	}
}
