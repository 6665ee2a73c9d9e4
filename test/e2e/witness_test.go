//go:build e2e && unix

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/cpuset"

	"github.com/kubectl-grove/grove/test/e2e/node"
)

// witness is a pod that prints the guest's own files, and shares no code with the agent.
type witness struct {
	*cluster
	pod *corev1.Pod
	// podDir and containerDir are the cgroups of the pod that it watches.
	podDir, containerDir string
}

// sight is what the witness read at one time, by path.
type sight struct {
	Time  time.Time
	Files map[string]string
}

func (c *cluster) startWitness(ctx context.Context, t *testing.T, watched *corev1.Pod) *witness {
	t.Helper()
	w := &witness{cluster: c, podDir: "/host/sys/fs/cgroup/kubepods/pod" + string(watched.UID)}
	w.containerDir = w.podDir + "/" + strings.TrimPrefix(watched.Status.ContainerStatuses[0].ContainerID, "containerd://")
	patterns := []string{
		"/host/sys/devices/system/node/node*/cpulist", "/host/sys/devices/system/node/node*/meminfo", "/host/sys/devices/system/cpu/cpu*/topology/physical_package_id",
		w.podDir + "/cpu.stat", w.podDir + "/memory.stat", w.containerDir + "/cpuset.cpus.effective",
		"/host/sys/fs/cgroup/kubepods/besteffort/pod*/*/cgroup.threads",
		// The last is its own, and so the shared pool.
		"/proc/meminfo", "/sys/fs/cgroup/cpuset.cpus.effective",
	}
	w.pod = c.startOnGuest(ctx, t, "witness", corev1.PodSpec{
		HostPID: true,
		Volumes: []corev1.Volume{{Name: "sys", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/sys"}}}},
		Containers: []corev1.Container{{
			Name: "main", Image: c.workloadImage, Args: []string{"--show=" + strings.Join(patterns, ",")},
			VolumeMounts: []corev1.VolumeMount{{Name: "sys", MountPath: "/host/sys", ReadOnly: true}},
		}},
	})
	return w
}

// startOnGuest runs a pod in Grove's namespace, which allows hostPath volumes, until the test ends.
func (c *cluster) startOnGuest(ctx context.Context, t *testing.T, name string, spec corev1.PodSpec) *corev1.Pod {
	t.Helper()
	spec.NodeName = node.Name
	pods := c.CoreV1().Pods(systemNamespace)
	pod, err := pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
	must(t, err)
	cleanup(ctx, t, func(ctx context.Context) { must(t, pods.Delete(ctx, name, *metav1.NewDeleteOptions(0))) })
	return pod
}

// sights is empty until the pod has started.
func (w *witness) sights(ctx context.Context) []sight {
	log, _ := w.logs(ctx, w.pod, "main")
	var all []sight
	for line := range strings.Lines(log) {
		var s sight
		if json.Unmarshal([]byte(line), &s) == nil {
			all = append(all, s)
		}
	}
	return all
}

func nearest(all []sight, to time.Time) sight {
	return slices.MinFunc(all, func(a, b sight) int { return cmp.Compare(a.Time.Sub(to).Abs(), b.Time.Sub(to).Abs()) })
}

// threadsSeen returns the ids that a file held at every sight, and at the last.
func threadsSeen(all []sight, file string) (always, last sets.Set[string]) {
	for i, s := range all {
		if last = sets.New(strings.Fields(s.Files[file])...); i == 0 {
			always = last
		}
		always = always.Intersection(last)
	}
	return always, last
}

func (s sight) matching(suffix string) map[string]string {
	files := maps.Clone(s.Files)
	maps.DeleteFunc(files, func(name, _ string) bool { return !strings.HasSuffix(name, suffix) })
	return files
}

// number is the one that follows a word in a file.
func (s sight) number(t *testing.T, file, word string) float64 {
	t.Helper()
	words := strings.Fields(s.Files[file])
	i := slices.Index(words, word)
	if i < 0 {
		t.Fatalf("%s has no %s: %q", file, word, s.Files[file])
	}
	n, err := strconv.ParseFloat(words[i+1], 64)
	must(t, err)
	return n
}

// normalCPUs writes a list of CPUs as the kernel does.
func normalCPUs(t *testing.T, list string) string {
	t.Helper()
	cpus, err := cpuset.Parse(list)
	must(t, err)
	return cpus.String()
}
