//go:build e2e && unix

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/plugins/node/api"
	nodecli "github.com/kubectl-grove/grove/plugins/node/cli"
	"github.com/kubectl-grove/grove/plugins/node/daemon"
	"github.com/kubectl-grove/grove/test/e2e/node"
)

const (
	nodeAgentName = "grove-node"
	metricPath    = "/apis/slo.koordinator.sh/v1alpha1/nodemetrics/" + node.Name
	averageOver   = time.Minute
	// heldMemory is what testdata/busy.yaml asks its program to hold.
	heldMemory = 48 << 20
)

// testNode compares what the node's agent reports with what another pod reads from the guest's files.
func testNode(ctx context.Context, t *testing.T, c *cluster) {
	t.Helper()
	if c.agentImage != localImage {
		t.Skip("it needs the guest's two NUMA nodes and static CPU policy")
	}
	// Pods reach the kubelet at the guest's own address, and not at the API server's forwarded port.
	c.mustGrove(ctx, t, "install", "--enable", "node", "--set", "node.kubelet-address-type=ExternalIP", "--wait", "--timeout", patience.String())
	eventually(ctx, t, "the agent has made its NodeMetric", func() error {
		return c.Discovery().RESTClient().Patch(types.MergePatchType).AbsPath(metricPath).
			Body([]byte(`{"spec":{"metricCollectPolicy":{"reportIntervalSeconds":30,"aggregateDurationSeconds":60,"nodeAggregatePolicy":{"durations":["1m"]}}}}`)).Do(ctx).Error()
	})
	namespace := c.newNamespace(ctx, t)
	c.mustGrove(ctx, t, "job", "create", "-f", "testdata/busy.yaml", "-n", namespace, "--wait", "--timeout", patience.String())
	pods, err := c.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{})
	must(t, err)
	busy := &pods.Items[0]
	w := c.startWitness(ctx, t, busy)

	var (
		report nodecli.Report
		seen   []sight
	)
	eventually(ctx, t, "the witness has seen all of a report's window", func() error {
		printed, err := c.grove(ctx, "topology", "node", node.Name, "-o", "json")
		if report = (nodecli.Report{}); err == nil {
			err = json.Unmarshal([]byte(printed), &report)
		}
		if seen = w.sights(ctx); err == nil && (len(seen) == 0 || report.ReportedAt.Sub(seen[0].Time) < averageOver+15*time.Second) {
			time.Sleep(4 * time.Second)
			return fmt.Errorf("the report is of %s, and the witness has looked %d times", report.ReportedAt, len(seen))
		}
		return err
	})
	text, err := c.grove(ctx, "topology", "node", node.Name)
	must(t, err)
	t.Logf("topology node %s:\n%s", node.Name, text)
	from, to := nearest(seen, report.ReportedAt.Add(-averageOver)), nearest(seen, report.ReportedAt)
	checkHardware(t, &report, to)
	checkBusyPod(t, &report, busy, w, from, to)
	c.checkRoleUsage(ctx, t, namespace)
	// An emulated guest can hardly start another pod while that one spins.
	c.mustGrove(ctx, t, "job", "delete", "busy", "--yes", "-n", namespace)
	c.checkTaskIDs(ctx, t, w)

	eventually(ctx, t, "check passes", func() error {
		printed, err := c.grove(ctx, "check")
		if err == nil && !strings.Contains(printed, "DaemonSet grove-node is ready on 1 of 1 nodes") {
			return errors.New(printed)
		}
		return err
	})
	c.checkNodeAgentIsConfined(ctx, t)
}

func same[T comparable](t *testing.T, what string, reported, actual T) {
	t.Helper()
	if t.Logf("%s: reported %v, actual %v", what, reported, actual); reported != actual {
		t.Errorf("%s differs", what)
	}
}

func near(t *testing.T, what string, reported int64, actual, tolerance float64) {
	t.Helper()
	if t.Logf("%s: reported %d, actual %.0f", what, reported, actual); math.Abs(float64(reported)-actual) > tolerance*actual {
		t.Errorf("%s is off by more than %.0f%%", what, 100*tolerance)
	}
}

func checkHardware(t *testing.T, r *nodecli.Report, s sight) {
	t.Helper()
	if len(r.NUMANodes) != 2 || r.Used == nil {
		t.Fatalf("want two NUMA nodes and their usage, got %+v", r)
	}
	same(t, "CPUs", r.CPUs, len(s.matching("/physical_package_id")))
	same(t, "CPU policy", r.CPUManager.Policy, "static")
	for _, n := range r.NUMANodes {
		dir := fmt.Sprintf("/host/sys/devices/system/node/node%d/", n.ID)
		firstCPU, _, _ := strings.Cut(s.Files[dir+"cpulist"], "-")
		same(t, fmt.Sprintf("CPUs of NUMA node %d", n.ID), n.CPUs, s.Files[dir+"cpulist"])
		same(t, fmt.Sprintf("socket of NUMA node %d", n.ID), n.Sockets, s.Files["/host/sys/devices/system/cpu/cpu"+firstCPU+"/topology/physical_package_id"])
		same(t, fmt.Sprintf("memory of NUMA node %d", n.ID), n.MemoryBytes+n.HugeBytes, int64(s.number(t, dir+"meminfo", "MemTotal:"))<<10)
		same(t, fmt.Sprintf("huge pages of NUMA node %d", n.ID), n.HugeBytes, int64(s.number(t, dir+"meminfo", "HugePages_Total:"))<<21)
	}
	near(t, "the node's memory in use", r.Used.MemoryBytes, 1024*(s.number(t, "/proc/meminfo", "MemTotal:")-s.number(t, "/proc/meminfo", "MemAvailable:")), 0.1)
}

func checkBusyPod(t *testing.T, r *nodecli.Report, busy *corev1.Pod, w *witness, from, to sight) {
	t.Helper()
	i := slices.IndexFunc(r.Pods, func(p nodecli.Pod) bool { return p.Name == busy.Name })
	if i < 0 || r.Pods[i].Used == nil {
		t.Fatalf("%s is not measured: %+v", busy.Name, r.Pods)
	}
	pod := r.Pods[i]
	same(t, "the busy pod's CPUs", pod.Pinned, to.Files[w.containerDir+"/cpuset.cpus.effective"])
	numa := slices.IndexFunc(r.NUMANodes, func(n nodecli.NUMANode) bool { return n.Pinned == pod.Pinned })
	if numa < 0 || pod.NUMANodes != strconv.Itoa(numa) || pod.Pinned == r.CPUManager.ReservedCPUs {
		t.Errorf("CPU %s is on NUMA node %s, of %+v, with CPUs %s reserved", pod.Pinned, pod.NUMANodes, r.NUMANodes, r.CPUManager.ReservedCPUs)
	}
	shared := strings.Trim(r.NUMANodes[0].Shared+","+r.NUMANodes[1].Shared, ",")
	same(t, "the shared CPUs", normalCPUs(t, shared), to.Files["/sys/fs/cgroup/cpuset.cpus.effective"])

	usec := to.number(t, w.podDir+"/cpu.stat", "usage_usec") - from.number(t, w.podDir+"/cpu.stat", "usage_usec")
	near(t, "the busy pod's millicores", pod.Used.MilliCPU, usec/1000/to.Time.Sub(from.Time).Seconds(), 0.15)
	stat := w.podDir + "/memory.stat"
	near(t, "the busy pod's memory", pod.Used.MemoryBytes, to.number(t, stat, "active_anon")+to.number(t, stat, "inactive_anon")+to.number(t, stat, "unevictable"), 0.05)
	if pod.Used.MilliCPU < 300 || pod.Used.MemoryBytes < heldMemory {
		t.Errorf("a pod that spins over %d bytes is said to use %+v", heldMemory, pod.Used)
	}
	if len(r.Windows) != 1 || r.Windows[0].Used[api.P99].MilliCPU < pod.Used.MilliCPU*9/10 {
		t.Errorf("the node's percentiles do not cover the pod: %+v", r.Windows)
	}
}

func (c *cluster) checkRoleUsage(ctx context.Context, t *testing.T, namespace string) {
	t.Helper()
	printed, err := c.grove(ctx, "job", "get", "busy", "-n", namespace, "-o", "wide")
	must(t, err)
	t.Logf("job get -o wide:\n%s", printed)
	if !regexp.MustCompile(`(?m)^spinner +1/1 +(1|\d{3,4}m) +1 +\d+% +\d+Mi +128Mi +\d+%$`).MatchString(printed) {
		t.Error("it has no line of the role's use against its requests")
	}
}

// checkTaskIDs runs the agent's own pod once more, in the host's PID namespace, to print what the informer knows.
func (c *cluster) checkTaskIDs(ctx context.Context, t *testing.T, w *witness) {
	t.Helper()
	ds, err := c.AppsV1().DaemonSets(systemNamespace).Get(ctx, nodeAgentName, metav1.GetOptions{})
	must(t, err)
	spec := ds.Spec.Template.Spec
	// It gives up at the first fault, and an emulated kubelet may be slow to answer.
	spec.HostPID, spec.RestartPolicy = true, corev1.RestartPolicyOnFailure
	agent := &spec.Containers[0]
	agent.Args, agent.LivenessProbe, agent.ReadinessProbe = append(agent.Args, "--print-state"), nil, nil
	pod := c.startOnGuest(ctx, t, "print-state", spec)

	var printed daemon.Printed
	eventually(ctx, t, "the state is printed", func() error {
		log, err := c.logs(ctx, pod, agent.Name)
		if err == nil && json.Unmarshal([]byte(log), &printed) != nil {
			return errors.New(log)
		}
		return err
	})
	entry, dir := printed.Pods[systemNamespace+"/"+w.pod.Name], "/host/sys/fs/cgroup/kubepods/besteffort/pod"+string(w.pod.UID)
	same(t, "the witness's cgroup", "/host/sys/fs/cgroup/"+entry.CgroupDir, dir)
	same(t, "its containers, with the sandbox", len(entry.TaskIDs), 2)
	for container, ids := range entry.TaskIDs {
		// A process gains threads, so the report lies between those that it always had and those that it has now.
		eventually(ctx, t, "the witness has seen those threads", func() error {
			always, now := threadsSeen(w.sights(ctx), dir+"/"+strings.TrimPrefix(container, "containerd://")+"/cgroup.threads")
			reported := sets.New[string]()
			for _, id := range ids {
				reported.Insert(fmt.Sprint(id))
			}
			account := fmt.Sprintf("the threads of %.25s: reported %v, always %v, now %v", container, ids, sets.List(always), sets.List(now))
			if always.Len() == 0 || !reported.IsSuperset(always) || !now.IsSuperset(reported) {
				return errors.New(account)
			}
			t.Log(account)
			return nil
		})
	}
}

// checkNodeAgentIsConfined asks the kubelet what it made of the mounts. That the
// reports have come shows that the narrow rights do, and the real certificate passes.
func (c *cluster) checkNodeAgentIsConfined(ctx context.Context, t *testing.T) {
	t.Helper()
	pods, err := c.CoreV1().Pods(systemNamespace).List(ctx, metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=" + nodeAgentName})
	must(t, err)
	pod := &pods.Items[0]
	checkNoRestarts(t, pod)
	if !slices.Contains(pod.Spec.Containers[0].Args, "--kubelet-verify=true") {
		t.Errorf("the agent runs with %q", pod.Spec.Containers[0].Args)
	}
	mounts := pod.Status.ContainerStatuses[0].VolumeMounts
	if len(mounts) == 0 || slices.ContainsFunc(mounts, func(m corev1.VolumeMountStatus) bool { return !m.ReadOnly }) {
		t.Errorf("the agent's mounts are not all read-only: %v", mounts)
	}
	role, err := c.RbacV1().ClusterRoles().Get(ctx, nodeAgentName, metav1.GetOptions{})
	must(t, err)
	if strings.Contains(role.String(), "nodes/proxy") {
		t.Errorf("the agent has nodes/proxy: %v", role.Rules)
	}
}
