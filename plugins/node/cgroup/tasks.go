package cgroup

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// scopePrefix is what a runtime puts before a container's id under systemd. It is empty for an unknown one.
func scopePrefix(runtime string) string {
	return map[string]string{"containerd": "cri-containerd-", "docker": "docker-", "cri-o": "crio-", "pouch": "pouch-"}[runtime]
}

// containerDir names the one among the children of a pod's directory for an id such as containerd://4f2a.
func (l Layout) containerDir(containerID string, children []string) string {
	runtime, id, _ := strings.Cut(containerID, "://")
	if l.Driver == Systemd {
		return scopePrefix(runtime) + id + ".scope"
	}
	if prefixed := scopePrefix(runtime) + id; slices.Contains(children, prefixed) {
		// CRI-O keeps its prefix under cgroupfs too.
		return prefixed
	}
	return id
}

// TaskIDs lists the threads of a pod's containers, sidecars and sandbox, by full container id. What
// cannot be read is left out, as are the threads of another PID namespace, which the kernel shows as 0.
func (t *Tree) TaskIDs(l Layout, pod *corev1.Pod) map[string][]int32 {
	podDir := l.PodDir(pod)
	unclaimed := children(t.cpuset, podDir)
	tasks := map[string][]int32{}
	add := func(containerID, dir string) {
		if ids, err := t.threads(podDir + "/" + dir); err == nil {
			tasks[containerID] = ids
		}
	}
	runtime := ""
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses) {
		if status.ContainerID == "" {
			continue
		}
		runtime, _, _ = strings.Cut(status.ContainerID, "://")
		dir := l.containerDir(status.ContainerID, unclaimed)
		unclaimed = slices.DeleteFunc(unclaimed, func(name string) bool { return name == dir })
		add(status.ContainerID, dir)
	}
	// No status names the sandbox, so it is known by being left over. CRI-O leaves its monitors' cgroups there instead.
	unclaimed = slices.DeleteFunc(unclaimed, func(name string) bool { return strings.HasPrefix(name, "crio-") })
	if len(unclaimed) == 1 && runtime != "" {
		add(runtime+"://"+strings.TrimSuffix(strings.TrimPrefix(unclaimed[0], scopePrefix(runtime)), ".scope"), unclaimed[0])
	}
	return tasks
}

func (t *Tree) threads(dir string) ([]int32, error) {
	name := dir + "/tasks"
	if t.unified {
		name = dir + "/cgroup.threads"
	}
	data, err := t.cpu.ReadFile(name)
	if err != nil {
		return nil, err
	}
	ids := []int32{}
	for field := range strings.FieldsSeq(string(data)) {
		id, err := strconv.ParseInt(field, 10, 32)
		if err != nil {
			return nil, err
		}
		if id != 0 {
			ids = append(ids, int32(id))
		}
	}
	return ids, nil
}
