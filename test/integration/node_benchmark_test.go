package integration

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/plugins/node"
	nodeapi "github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/nodetest"
	"github.com/kubectl-grove/grove/test/harness"
)

// BenchmarkNodeAgent measures the binary, as the DaemonSet runs it, on a node of 128 CPUs and 250 pods, of which
// one is replaced every ten seconds. It runs for six minutes, so that the default window of samples is full.
func BenchmarkNodeAgent(b *testing.B) {
	const pods, length, churnEvery = 250, 6 * time.Minute, 10 * time.Second
	must := func(err error) {
		if b.Helper(); err != nil {
			b.Fatal(err)
		}
	}
	c := suite.cluster
	must(node.Plugin().AddToScheme(c.Client.Scheme()))
	if output, err := command(b.Context(), c.Kubeconfig, "kubectl-grove", "install", "--enable", "node").CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, output)
	}
	n := newMockNode(b, c, 2)
	n.files.Hardware(nodetest.Hardware{Sockets: 2, NUMAPerSocket: 2, CoresPerNUMA: 16, Threads: 2})
	n.kubelet.SetConfig(`{"cpuManagerPolicy":"static","kubeReserved":{"cpu":"2"}}`)
	template, err := os.ReadFile("testdata/node/pod.yaml")
	must(err)
	all := make([]*corev1.Pod, pods)
	add := func(i int) {
		pod := &corev1.Pod{}
		must(yaml.UnmarshalStrict([]byte(strings.ReplaceAll(string(template), "NNN", fmt.Sprintf("%03d", i))), pod))
		dir := "kubepods.slice/kubepods-pod" + strings.ReplaceAll(string(pod.UID), "-", "_") + ".slice"
		if status := &pod.Status.ContainerStatuses[0]; i >= pods-60 && i < pods {
			status.AllocatedResources["cpu"] = resource.MustParse("2")
			n.files.CPUSet(dir+"/cri-containerd-"+strings.TrimPrefix(status.ContainerID, "containerd://")+".scope", fmt.Sprintf("%d,%d", pods-i, pods-i+64))
		}
		if all[i%pods] = pod; i >= pods-1 {
			n.kubelet.SetPods(all...)
		}
		n.files.Cgroup(dir, time.Minute, 1<<30)
	}
	for i := range pods {
		add(i)
	}

	cmd := command(b.Context(), n.kubeconfig, "agent", n.agentArgs()...)
	cmd.Env = append(cmd.Env, "GOMAXPROCS=1")
	agent, err := harness.Start(cmd)
	must(err)
	defer agent.Kill()
	for i := range int(length / churnEvery) {
		time.Sleep(churnEvery)
		add(pods + i)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", cmd.Process.Pid))
	must(err)
	must(agent.Stop())

	var metric nodeapi.NodeMetric
	must(c.Client.Get(b.Context(), client.ObjectKey{Name: n.name}, &metric))
	if len(metric.Status.Pods) < pods-3 || metric.Stale(time.Now()) || strings.Contains(agent.Output(), "ERROR") {
		b.Fatalf("the agent reported %d pods at %s, and logged:\n%s", len(metric.Status.Pods), metric.Status.UpdateTime, agent.Output())
	}
	for field, unit := range map[string]string{"VmHWM:": "peak-MiB", "RssAnon:": "own-MiB"} {
		_, rest, _ := strings.Cut(string(status), field)
		kib, err := strconv.ParseFloat(strings.Fields(rest)[0], 64)
		must(err)
		b.ReportMetric(kib/1024, unit)
	}
	b.ReportMetric(100*(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()).Seconds()/length.Seconds(), "%core")
	b.ReportMetric(0, "ns/op")
}
