package cli

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/node/api"
	"github.com/kubectl-grove/grove/plugins/node/api/topology"
)

func decode[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), value); err != nil {
		t.Fatal(err)
	}
	return value
}

func example(t *testing.T) (s sources, now time.Time) {
	s.topology = decode[topology.NodeResourceTopology](t, `
metadata:
  annotations:
    node.koordinator.sh/cpu-topology: '{"detail":[{"id":0},{"id":1,"core":1,"socket":1,"node":1},{"id":2},{"id":3,"core":1,"socket":1,"node":1}]}'
    node.koordinator.sh/cpu-basic-info: '{"cpuModel":"Example\u001b[2J"}'
    kubelet.koordinator.sh/cpu-manager-policy: '{"policy":"static","reservedCPUs":"0"}'
    node.koordinator.sh/pod-cpu-allocs: '[{"namespace":"ml","name":"w-0","cpuset":"1,3"}]'
    node.koordinator.sh/cpu-shared-pools: '[{"cpuset":"0,2"}]'
topologyPolicies: [None]
zones:
- {name: node-10, type: Node}
- {name: node-1, type: Node, resources: [{name: memory, capacity: 1536Mi}, {name: hugepages-1Gi, capacity: 2Gi}]}
- {name: node-0, type: Node, resources: [{name: memory, capacity: 8Gi}]}
`)
	s.metric = decode[api.NodeMetric](t, `
status:
  updateTime: "2030-01-01T00:00:00Z"
  nodeMetric:
    nodeUsage: {resources: {cpu: 2, memory: 3Gi}}
    systemUsage: {resources: {cpu: 100m, memory: 1Gi}}
    numaUsages: [{numaNodeID: 1, nodeUsage: {resources: {cpu: 1600m, memory: 1Gi}}}]
    aggregatedNodeUsages: [{duration: 5m, usage: {avg: {resources: {cpu: 2}}, p99: {resources: {cpu: 3, memory: 4Gi}}}}, {duration: 30m}]
  podsMetric:
  - {namespace: ml, name: w-0, podUsage: {resources: {cpu: 1500m, memory: 512Mi}}}
  - {namespace: ml, name: w-1, podUsage: {resources: {cpu: 9}}}
  - {namespace: ml, name: gone, podUsage: {resources: {cpu: 1}}}
  hostApplicationMetric: [{name: sshd, usage: {resources: {cpu: 1m, memory: 900Ki}}}]
`)
	// The second was made after the report, which is thus of its forerunner.
	for i, year := range []int{2029, 2031} {
		s.pods = append(s.pods, decode[corev1.Pod](t, fmt.Sprintf(`
metadata: {namespace: ml, name: w-%d, creationTimestamp: "%d-01-01T00:00:00Z", labels: {app.kubernetes.io/managed-by: grove-operator, app.kubernetes.io/part-of: llm}}
spec: {nodeName: n1, containers: [{resources: {requests: {cpu: 2, memory: 2Gi}}}]}`, i, year)))
	}
	s.podsKnown = true
	return s, s.metric.Status.UpdateTime.Add(20 * time.Second)
}

func TestDraw(t *testing.T) {
	s, now := example(t)
	r := newReport("n1", s, now)
	got, err := r.draw(now)
	const want = `Node:      n1
Hardware:  2 sockets, 3 NUMA nodes, 2 cores, 4 CPUs (Example\x1b[2J)
Kubelet:   CPU policy static, reserved CPUs 0, topology policy None
Used:      CPU 2, memory 3Gi; outside pods and host applications, 100m and 1Gi
Reported:  20s ago, as averages over up to 5m

SOCKET   NUMA   CPUS   PINNED   SHARED   CPU-USED   MEMORY   MEMORY-USED   HUGE-PAGES
0        0      0,2    -        0,2      -          8Gi      -             0
1        1      1,3    1,3      -        1600m      1.5Gi    1Gi           2Gi
-        10     -      -        -        -          0        -             0

NAMESPACE   POD   JOB   PINNED   NUMA   CPU-USED   CPU-REQUEST   MEMORY-USED   MEMORY-REQUEST
ml          w-0   llm   1,3      1      1500m      2             512Mi         2Gi
ml          w-1   llm   -        -      -          2             -             2Gi

HOST-APPLICATION   CPU-USED   MEMORY-USED
sshd               1m         900Ki

LAST   RESOURCE   AVERAGE   P50   P90   P95   P99
5m     cpu        2         -     -     -     3
5m     memory     0         -     -     -     4Gi
`
	if diff := cmp.Diff(want, got); diff != "" || err != nil || len(r.Notes) > 0 {
		t.Error(diff, err, r.Notes)
	}
}

func TestWhatIsMissingIsSaid(t *testing.T) {
	for want, change := range map[string]func(*sources){
		"not reported its topology":  func(s *sources) { s.topology = nil },
		"not reported its usage":     func(s *sources) { s.metric.Status = api.NodeMetricStatus{} },
		"last reported 60m ago":      func(s *sources) { s.metric.Status.UpdateTime.Time = s.metric.Status.UpdateTime.Add(-time.Hour) },
		"cpu-topology of : unexpect": func(s *sources) { s.topology.Annotations[topology.AnnotationCPUs] = "{" },
	} {
		s, now := example(t)
		change(&s)
		r := newReport("n1", s, now)
		if text, err := r.draw(now); err != nil || !strings.Contains(text, "w-0") || len(r.Notes) != 1 || !strings.Contains(r.Notes[0], want) {
			t.Errorf("want a note with %q, got %q, %v, below:\n%s", want, r.Notes, err, text)
		}
	}
}

func TestRolesPage(t *testing.T) {
	s, now := example(t)
	waiting := s.pods[0].DeepCopy()
	waiting.Name, waiting.Spec.NodeName = "ps-0", ""
	j := &view.Job{Roles: []view.Role{{Name: "w"}, {Name: "ps"}, {Name: "idle"}}, RoleOf: func(pod *corev1.Pod) string { return strings.Split(pod.Name, "-")[0] }}
	for age, want := range map[time.Duration]string{
		0:         "[w 1/2 1500m 4 75% 512Mi 4Gi 25%][ps 0/1 - 2 - - 2Gi -][idle 0/0 - - - - - -]1",
		time.Hour: "[w 0/2 - 4 - - 4Gi -][ps 0/1 - 2 - - 2Gi -][idle 0/0 - - - - - -]2",
	} {
		page, unmeasured := rolesPage(j, append(s.pods, waiting), map[string]*api.NodeMetric{"n1": s.metric}, now.Add(age))
		got := ""
		for _, row := range page.Rows {
			got += fmt.Sprint(row.Cells)
		}
		if got += fmt.Sprint(unmeasured); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}
