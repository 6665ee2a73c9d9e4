package provision

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// siteOf has two groups of two pods, labelled role=a and role=b. Those of a have the spec.
func siteOf(t *testing.T, spec string) *site {
	t.Helper()
	g, _ := twoRoles()
	sample := func(role string, spec corev1.PodSpec) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"role": role}}, Spec: spec}
	}
	return &site{gang: g, need: need{
		{sample: sample("a", decode[corev1.PodSpec](t, spec)), count: 2}, {sample: sample("b", corev1.PodSpec{}), count: 2, group: 1},
	}}
}

func TestAPlaceholderHasOnlyWhatDecidesItsNode(t *testing.T) {
	s := siteOf(t, `{schedulerName: profile, serviceAccountName: theirs, hostNetwork: true, priorityClassName: high, schedulingGates: [{name: g}],
		nodeSelector: {pool: gpu}, tolerations: [{key: gpu, operator: Exists}], overhead: {cpu: 1}, volumes: [{name: v, hostPath: {path: /}}],
		initContainers: [{name: sidecar, restartPolicy: Always, resources: {requests: {cpu: 2}}}],
		containers: [{name: c, image: theirs, command: [sh], resources: {requests: {cpu: 4, memory: 1Gi}, limits: {memory: 2Gi, nvidia.com/gpu: 8, hugepages-2Mi: 4Mi}}}]}`)
	all, err := s.blueprints()
	if err != nil {
		t.Fatal(err)
	}
	pod := all[0].newPod("p", "agent", nil, &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: placeholderName}})
	want := decode[corev1.PodSpec](t, `{schedulerName: profile, priorityClassName: grove-placeholder, terminationGracePeriodSeconds: 0, activeDeadlineSeconds: 3600,
		automountServiceAccountToken: false, enableServiceLinks: false, nodeSelector: {pool: gpu}, tolerations: [{key: gpu, operator: Exists}], affinity: {},
		containers: [{name: pause, image: agent, args: [pause], resources: {
			requests: {cpu: 7, memory: 1Gi, nvidia.com/gpu: 8, hugepages-2Mi: 4Mi}, limits: {nvidia.com/gpu: 8, hugepages-2Mi: 4Mi}}}]}`)
	want.Containers[0].SecurityContext = podspec.RestrictedContext()
	expect(t, want, pod.Spec)
	expect(t, "", pod.Labels["role"])
	expect(t, true, podspec.IsPlaceholder(pod))
	expect(t, engine.Key{Namespace: "ns", Name: "g"}, gangOf(pod))
}

func TestRules(t *testing.T) {
	const (
		required = "requiredDuringSchedulingIgnoredDuringExecution"
		host     = "topologyKey: kubernetes.io/hostname"
	)
	among := func(groups string) string {
		return `labelSelector: {matchLabels: {grove.io/placeholder-for: uid}, matchExpressions: [{key: grove.io/placeholder-group, operator: In, values: [` + groups + `]}]}`
	}
	rule := func(kind, terms string) string {
		return `{affinity: {` + kind + `: {` + required + `: [` + terms + `]}}}`
	}
	role := func(name string) string { return `labelSelector: {matchLabels: {role: ` + name + `}}` }
	packed := func(key string, placed ...placedPod) func(*site) {
		return func(s *site) {
			s.nodeLabels, s.placed = sets.New("rack"), placed
			s.gang.Spec.ReplicaTopologyConstraint = &api.TopologyConstraint{PackConstraint: &api.PackConstraint{Required: key}}
		}
	}
	running := func(s *site) { s.placed = []placedPod{{group: 1, labels: map[string]string{"role": "b"}}} }
	port := host + `, labelSelector: {matchLabels: {grove.io/placeholder-port-TCP-80: "true"}}`
	tests := map[string]struct {
		spec   string
		change func(*site)
		want   string
	}{
		"a pack":                         {`{}`, packed("rack"), rule("podAffinity", `{topologyKey: rack, `+among(`"0", "1"`)+`}`)},
		"one by a label that none has":   {`{}`, packed("block"), `{affinity: {}}`},
		"one that the base gang anchors": {`{}`, packed("rack", placedPod{group: ofBase, nodeLabels: map[string]string{"rack": "r1"}}), `{nodeSelector: {rack: r1}, affinity: {}}`},
		"affinity to a waiting role, in place of the pack": {
			rule("podAffinity", `{topologyKey: zone, `+role("b")+`}`), packed("rack"), rule("podAffinity", `{topologyKey: zone, `+among(`"1"`)+`}`),
		},
		"affinity to pods that run":                  {rule("podAffinity", `{topologyKey: zone, `+role("b")+`}`), running, rule("podAffinity", `{topologyKey: zone, namespaces: [ns], `+role("b")+`}`)},
		"anti-affinity on a node":                    {rule("podAntiAffinity", `{`+host+`, `+role("a")+`}`), nil, rule("podAntiAffinity", `{`+host+`, `+among(`"0"`)+`}, {`+host+`, namespaces: [ns], `+role("a")+`}`)},
		"none that would keep real pods from a zone": {rule("podAntiAffinity", `{topologyKey: zone, namespaces: [other], `+role("a")+`}`), nil, `{affinity: {}}`},
		"a required spread": {
			`{topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, ` + role("a") + `}, {whenUnsatisfiable: ScheduleAnyway, ` + role("a") + `}]}`, nil,
			`{affinity: {}, topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, ` + among(`"0"`) + `}]}`,
		},
		"a host port": {
			`{containers: [{ports: [{hostPort: 80}, {containerPort: 81}]}]}`, running,
			rule("podAntiAffinity", `{`+port+`}, {`+host+`, namespaces: [ns], labelSelector: {matchLabels: {grove.io/podgang: g}}}`),
		},
		"a volume's zones": {
			`{volumes: [{persistentVolumeClaim: {claimName: data}}], affinity: {nodeAffinity: {` + required + `: {nodeSelectorTerms: [{matchExpressions: [{key: own}]}]}}}}`,
			func(s *site) {
				s.volumes = decode[map[string]*corev1.NodeSelector](t, `data: {nodeSelectorTerms: [{matchExpressions: [{key: east}]}, {matchExpressions: [{key: west}]}]}`)
			},
			`{affinity: {nodeAffinity: {` + required + `: {nodeSelectorTerms: [{matchExpressions: [{key: own}, {key: east}]}, {matchExpressions: [{key: own}, {key: west}]}]}}}}`,
		},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			s := siteOf(t, tc.spec)
			if tc.change != nil {
				tc.change(s)
			}
			got := s.blueprint(s.need[0]).Spec
			got.Containers = nil
			expect(t, decode[corev1.PodSpec](t, tc.want), got)
			expect(t, decode[corev1.PodSpec](t, tc.spec), s.need[0].sample.Spec)
		})
	}
}

func TestDevicesAreAskedForAndNeverHeld(t *testing.T) {
	const claims, gpus = `resourceClaims: [{resourceClaimTemplateName: gpu}, {resourceClaimName: shared}]`, `containers: [{resources: {limits: {example.com/gpu: 1}}}]`
	tests := map[string]struct {
		spec       string
		backed     corev1.ResourceName
		neverBound bool
		claims     string
	}{
		"by a claim":                 {claims, "", true, `[{requests: [{name: r, exactly: {deviceClassName: gpu}}]}]`},
		"by a resource beside links": {claims + ", " + gpus, "", false, ``},
		"by a resource of a class":   {gpus, "example.com/gpu", true, ``},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			s := siteOf(t, "{"+tc.spec+"}")
			s.devices = decode[map[string]resourcev1.DeviceClaim](t, `gpu: {requests: [{name: r, exactly: {deviceClassName: gpu, adminAccess: true}}], config: [{opaque: {driver: d}}]}`)
			s.deviceResources = sets.New(tc.backed)
			b := s.blueprint(s.need[0])
			pod := b.newPod("p", "agent", nil, &schedulingv1.PriorityClass{})
			expect(t, tc.neverBound, neverBound(pod))
			var got []resourcev1.DeviceClaim
			for _, claim := range b.newClaims(pod) {
				got = append(got, claim.Spec.Devices)
			}
			expect(t, decode[[]resourcev1.DeviceClaim](t, tc.claims), got)

			s.unattended = true
			_, err := s.blueprints()
			expect(t, tc.neverBound, err != nil)
		})
	}
}

func TestHugeRulesAreRefused(t *testing.T) {
	_, err := siteOf(t, `{tolerations: [`+strings.Repeat(`{key: some-taint, operator: Exists},`, 1000)+`]}`).blueprints()
	if err == nil || !strings.Contains(err.Error(), "rules of a take more than 16 KiB") {
		t.Errorf("got %v", err)
	}
}

func TestNodeFor(t *testing.T) {
	var nodes []*corev1.Node
	for _, name := range []string{"busy", "held", "no-placeholder"} {
		nodes = append(nodes, decode[*corev1.Node](t, `{metadata: {name: `+name+`}, status: {allocatable: {cpu: 8, pods: 9}}}`))
	}
	pod := func(metadata, node string, cpus int) *corev1.Pod {
		return decode[*corev1.Pod](t, fmt.Sprintf(`{metadata: {%s}, spec: {nodeName: %q, containers: [{resources: {requests: {cpu: %d}}}]}}`, metadata, node, cpus))
	}
	const marks = `namespace: grove-system, labels: {grove.io/placeholder-for: uid}`
	pods := []*corev1.Pod{pod(marks, "busy", 4), pod("", "busy", 4), pod(marks, "held", 6), pod("", "held", 2)}
	expect(t, "held", nodeFor(pod("", "", 6), nodes, pods))
	expect(t, "", nodeFor(pod("", "", 7), nodes, pods))
}
