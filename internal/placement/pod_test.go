package placement

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
)

func withInit(requests string, sidecar bool, ports ...corev1.ContainerPort) podOption {
	c := container("init", requests)
	c.Ports = ports
	if sidecar {
		c.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	}
	return func(p *corev1.Pod) { p.Spec.InitContainers = append(p.Spec.InitContainers, c) }
}

func TestRequests(t *testing.T) {
	tests := map[string]struct {
		option   podOption
		milliCPU int64
	}{
		"an init container counts if larger": {withInit("cpu=3", false), 3000},
		"a sidecar adds":                     {withInit("cpu=3", true), 4000},
		"overhead adds":                      {func(p *corev1.Pod) { p.Spec.Overhead = resources("cpu=250m") }, 1250},
		"the pod's own requests win": {func(p *corev1.Pod) {
			p.Spec.Resources = &corev1.ResourceRequirements{Requests: resources("cpu=5")}
		}, 5000},
		"a larger allocation counts": {func(p *corev1.Pod) {
			p.Status.ContainerStatuses = list(corev1.ContainerStatus{Name: "main", AllocatedResources: resources("cpu=2")})
		}, 2000},
		"a second container adds": {func(p *corev1.Pod) { p.Spec.Containers = append(p.Spec.Containers, container("second", "cpu=2")) }, 3000},
		"a shrinking pod keeps its old size": {func(p *corev1.Pod) {
			p.Status.ContainerStatuses = list(corev1.ContainerStatus{
				Name: "main", Resources: &corev1.ResourceRequirements{Requests: resources("cpu=2")},
			})
		}, 2000},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			want := requests{{corev1.ResourceCPU, tc.milliCPU}, {corev1.ResourcePods, 1}}
			if diff := cmp.Diff(want, testPod("p", "cpu=1 gpu=0", tc.option).requests, cmp.AllowUnexported(request{})); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestAPodWithTooManyPortsHasAProblemAndStillHoldsThem(t *testing.T) {
	listening := func(count int32) *Pod {
		return testPod("p", "cpu=1", func(p *corev1.Pod) {
			for port := range count {
				p.Spec.Containers[0].Ports = append(p.Spec.Containers[0].Ports, corev1.ContainerPort{HostPort: port + 1})
			}
		})
	}
	most, more := listening(maxTerms), listening(maxTerms+1)
	if most.Problem() != "" || more.Problem() == "" || len(more.terms) != 0 {
		t.Errorf("the problem at the limit: %q, and past it: %q", most.Problem(), more.Problem())
	}
	if !listening(1).terms[0].matches(more) {
		t.Error("another pod could have one of its ports")
	}
}

func TestShape(t *testing.T) {
	tests := map[string]struct {
		pod  *Pod
		same bool
	}{
		"labels":        {testPod("q", "cpu=1", labelled("index=1")), true},
		"notation":      {testPod("q", "cpu=1000m gpu=0"), true},
		"bound":         {testPod("q", "cpu=1", on("n")), true},
		"size":          {testPod("q", "cpu=2"), false},
		"selector":      {testPod("q", "cpu=1", selecting("a=b")), false},
		"node affinity": {testPod("q", "cpu=1", requiringZone("a")), false},
		"toleration":    {testPod("q", "cpu=1", tolerating("a")), false},
		"volume":        {testPod("q", "cpu=1", claiming("in-a")), false},
		"filter":        {testPod("q", "cpu=1", claiming("disk")), false},
		"shared claim":  {testPod("q", "cpu=1", claiming("node-a")), false},
		"port":          {testPod("q", "cpu=1", listening("", "", 80)), false},
		"anti-affinity": {testPod("q", "cpu=1", avoiding("zone", "a=b")), false},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			if same := tc.pod.Shape() == testPod("p", "cpu=1").Shape(); same != tc.same {
				t.Errorf("same shape: got %t, want %t", same, tc.same)
			}
		})
	}
}

func TestNamed(t *testing.T) {
	template := testPod("template", "cpu=1", avoiding("zone", "a=b"))
	named := template.Named("p")
	if named.Object.Name != "p" || template.Object.Name != "template" || named.Shape() != template.Shape() {
		t.Errorf("got %s from %s, or another shape", named.Object.Name, template.Object.Name)
	}
}
