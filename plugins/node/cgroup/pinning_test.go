package cgroup_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/cgroup"
	"github.com/kubectl-grove/grove/plugins/node/nodetest"
)

func TestPinning(t *testing.T) {
	cpu := func(amount string) corev1.ResourceList { return corev1.ResourceList{"cpu": resource.MustParse(amount)} }
	for version, memsDir := range map[int]string{1: "/cpuset/", 2: "/"} {
		files, layout := nodetest.NewFiles(t, version), cgroup.Layout{Driver: cgroup.Cgroupfs}
		var pods []*corev1.Pod
		// Each container is given as REQUEST=CPUSET, where one without a cpuset has no cgroup.
		add := func(name string, class corev1.PodQOSClass, containers ...string) *corev1.Pod {
			pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: types.UID(name)}, Status: corev1.PodStatus{QOSClass: class}}
			for i, container := range containers {
				id := fmt.Sprint(name, i)
				request, cpus, runs := strings.Cut(container, "=")
				pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: id, Resources: corev1.ResourceRequirements{Requests: cpu(request)}})
				pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, corev1.ContainerStatus{Name: id, ContainerID: "cri-o://" + id})
				if runs {
					files.CPUSet(layout.PodDir(pod)+"/crio-"+id, cpus)
				}
			}
			pods = append(pods, pod)
			return pod
		}
		const shared = "0,10-15"
		add("classed", corev1.PodQOSBurstable, "1=15").Labels = map[string]string{api.LabelQoS: "LS"}
		add("ended", corev1.PodQOSBurstable, "1")
		add("agent", corev1.PodQOSBurstable, "1="+shared)
		add("fraction", corev1.PodQOSGuaranteed, "6500m="+shared)
		add("crashed", corev1.PodQOSGuaranteed, "2")
		add("done", corev1.PodQOSGuaranteed, "1=9").Status.Phase = corev1.PodSucceeded
		mixed := add("mixed", corev1.PodQOSGuaranteed, "2=1-2", "500m="+shared, "1=3")
		files.Write(nodetest.CgroupDir+memsDir+layout.PodDir(mixed)+"/crio-mixed0/cpuset.mems", "1\n")
		add("resizing", corev1.PodQOSGuaranteed, "4=4").Status.ContainerStatuses[0].AllocatedResources = cpu("1")
		whole := add("whole", corev1.PodQOSGuaranteed, "0=5-7")
		whole.Spec.Resources = &corev1.ResourceRequirements{Requests: cpu("3")}
		files.CPUSet(layout.PodDir(whole), "5-7")

		tree, err := cgroup.Open(files.Path(nodetest.CgroupDir))
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(tree.Close)
		for static, want := range map[bool]string{true: "map[mixed:1-3 resizing:4 whole:5-7] map[mixed:1] " + shared, false: "map[] map[] "} {
			if p, err := tree.Pinning(layout, pods, static, static); err != nil || fmt.Sprintf("%v %v %v", p.CPUs, p.Memory, p.Shared) != want {
				t.Errorf("cgroup v%d, static %t: got %v, %v", version, static, p, err)
			}
		}
		add("damaged", corev1.PodQOSGuaranteed, "1=seven")
		if _, err := tree.Pinning(layout, pods, true, false); !strings.Contains(fmt.Sprint(err), "crio-damaged0/cpuset.cpus") {
			t.Errorf("a damaged cpuset: got %v", err)
		}
	}
}
