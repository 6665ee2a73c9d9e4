package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

// Pinning is what the kubelet's static policies have given to pods. It is read from the containers' cpusets,
// which anybody may read. The kubelet's own checkpoints are root's, and lie beside its keys.
type Pinning struct {
	// CPUs has each pod's exclusive CPUs, and Memory the NUMA nodes to which its memory is confined.
	CPUs, Memory map[types.UID]cpuset.CPUSet
	// Shared is the CPUs that are left to the other pods, or empty if that is not known.
	// It also lacks those of a pod that is admitted and has no container yet, as while its image is pulled.
	Shared cpuset.CPUSet
}

// Pinning reads the CPUs, the memory or both, whichever the kubelet pins.
func (t *Tree) Pinning(l Layout, pods []*corev1.Pod, cpus, memory bool) (Pinning, error) {
	p, r := Pinning{CPUs: map[types.UID]cpuset.CPUSet{}, Memory: map[types.UID]cpuset.CPUSet{}}, cpusetReader{Tree: t, layout: l}
	keep := func(in map[types.UID]cpuset.CPUSet, pod *corev1.Pod, set cpuset.CPUSet) {
		if !set.IsEmpty() {
			in[pod.UID] = set
		}
	}
	for _, pod := range pods {
		switch class := api.KubernetesQoS(pod); {
		case kube.PodFinished(pod):
		case class == corev1.PodQOSGuaranteed:
			if cpus {
				keep(p.CPUs, pod, r.exclusive(pod))
			}
			if memory {
				keep(p.Memory, pod, r.union(pod, "cpuset.mems"))
			}
		// There is always one such pod, the agent's own. Koordinator gives those that it has classed other CPUs.
		case cpus && class == corev1.PodQOSBurstable && p.Shared.IsEmpty() && pod.Labels[api.LabelQoS] == "":
			p.Shared = r.union(pod, "cpuset.cpus")
		}
	}
	return p, r.err
}

// cpusetReader keeps its first error.
type cpusetReader struct {
	*Tree
	layout Layout
	err    error
}

// exclusive takes a cpuset for a pod's or a container's own if it has just as many CPUs as that asks for.
func (r *cpusetReader) exclusive(pod *corev1.Pod) cpuset.CPUSet {
	own := func(requests corev1.ResourceList, read func() cpuset.CPUSet) (none cpuset.CPUSet) {
		if milli := requests.Cpu().MilliValue(); milli > 0 && milli%1000 == 0 {
			if cpus := read(); int64(cpus.Size()) == milli/1000 {
				return cpus
			}
		}
		return none
	}
	var all cpuset.CPUSet
	if whole := pod.Spec.Resources; whole != nil {
		all = own(whole.Requests, func() cpuset.CPUSet { return r.read(r.layout.PodDir(pod) + "/cpuset.cpus") })
	}
	for status := range started(pod) {
		all = all.Union(own(granted(pod, status), func() cpuset.CPUSet { return r.container(pod, status.ContainerID, "cpuset.cpus") }))
	}
	return all
}

// granted prefers the status, since the spec may ask for a resize that the kubelet has refused.
func granted(pod *corev1.Pod, status *corev1.ContainerStatus) corev1.ResourceList {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			if status.AllocatedResources == nil && containers[i].Name == status.Name {
				return containers[i].Resources.Requests
			}
		}
	}
	return status.AllocatedResources
}

func (r *cpusetReader) union(pod *corev1.Pod, file string) (all cpuset.CPUSet) {
	for status := range started(pod) {
		all = all.Union(r.container(pod, status.ContainerID, file))
	}
	return all
}

// started leaves out the containers that have never been made.
func started(pod *corev1.Pod) iter.Seq[*corev1.ContainerStatus] {
	return func(yield func(*corev1.ContainerStatus) bool) {
		for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
			for i := range statuses {
				if statuses[i].ContainerID != "" && !yield(&statuses[i]) {
					return
				}
			}
		}
	}
}

func (r *cpusetReader) container(pod *corev1.Pod, id, file string) cpuset.CPUSet {
	podDir := r.layout.PodDir(pod)
	var siblings []string
	if r.layout.Driver == Cgroupfs { // only there do they decide the name
		siblings = children(r.cpuset, podDir)
	}
	return r.read(podDir + "/" + r.layout.containerDir(id, siblings) + "/" + file)
}

// read gives nothing for a container that has just ended.
func (r *cpusetReader) read(name string) (set cpuset.CPUSet) {
	data, err := r.cpuset.ReadFile(name)
	if err == nil {
		set, err = topology.ParseCPUs(strings.TrimSpace(string(data)))
	}
	if err != nil && r.err == nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENODEV) {
		r.err = fmt.Errorf("read %s: %w", name, err)
	}
	return set
}
