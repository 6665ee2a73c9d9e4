package quota

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, manifest string) T {
	t.Helper()
	var obj T
	if err := yaml.UnmarshalStrict([]byte(manifest), &obj); err != nil {
		t.Fatal(err)
	}
	return obj
}

// costOf charges three copies of a pod to a quota named q.
func costOf(t *testing.T, quotaSpec, pod string) Cost {
	t.Helper()
	cost := Cost{}
	cost.Add(parse[[]corev1.ResourceQuota](t, "[{metadata: {name: q}, spec: "+quotaSpec+"}]"), parse[*corev1.Pod](t, pod), 3)
	return cost
}

func TestCost(t *testing.T) {
	const pod = `spec:
  initContainers: [{resources: {requests: {memory: 2Gi}}}]
  containers: [{resources: {requests: {cpu: 500m, memory: 1Gi}, limits: {cpu: 1, nvidia.com/gpu: 2}}}]`
	tests := map[string]struct{ hard, want string }{
		"pods, by both names":               {"{pods: 9, count/pods: 9}", "q: {pods: 3, count/pods: 3}"},
		"requests, by both names":           {"{cpu: 9, requests.cpu: 9}", "q: {cpu: 1500m, requests.cpu: 1500m}"},
		"limits":                            {"{limits.cpu: 9}", "q: {limits.cpu: 3}"},
		"the largest init container":        {"{memory: 9Gi}", "q: {memory: 6Gi}"},
		"a limit that stands for a request": {"{requests.nvidia.com/gpu: 9}", "q: {requests.nvidia.com/gpu: 6}"},
		"no device under other names":       {"{nvidia.com/gpu: 9, limits.nvidia.com/gpu: 9}", "{}"},
		"nothing that pods do not use":      {"{services: 9}", "{}"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(parse[Cost](t, tc.want), costOf(t, "{hard: "+tc.hard+"}", pod)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestCostsOfRolesAddUp(t *testing.T) {
	quotas := parse[[]corev1.ResourceQuota](t, "[{metadata: {name: a}, spec: {hard: {pods: 9}}}, {metadata: {name: b}, spec: {hard: {pods: 9}}}]")
	cost := Cost{}
	cost.Add(quotas, &corev1.Pod{}, 2)
	cost.Add(quotas, &corev1.Pod{}, 3)
	if diff := cmp.Diff(parse[Cost](t, "{a: {pods: 5}, b: {pods: 5}}"), cost); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestScopes(t *testing.T) {
	class := func(operator string) string {
		return "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: " + operator + ", values: [high]}]}"
	}
	const high, timed, plain = "spec: {priorityClassName: high}", "spec: {activeDeadlineSeconds: 1}", "{}"
	tests := map[string]struct{ scope, inside, outside string }{
		"terminating":     {"scopes: [Terminating]", timed, plain},
		"not terminating": {"scopes: [NotTerminating]", plain, timed},
		"best effort":     {"scopes: [BestEffort]", "status: {qosClass: BestEffort}", "status: {qosClass: Burstable}"},
		"not best effort": {"scopes: [NotBestEffort]", "status: {qosClass: Burstable}", plain},
		"in a class":      {class("In"), high, plain},
		"not in a class":  {class("NotIn"), plain, high},
		"with any class":  {class("Exists"), high, plain},
		"without a class": {class("DoesNotExist"), plain, high},
		"all must hold":   {"scopes: [Terminating], " + class("In"), "spec: {activeDeadlineSeconds: 1, priorityClassName: high}", high},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			for pod, want := range map[string]int{tc.inside: 1, tc.outside: 0} {
				if cost := costOf(t, "{hard: {pods: 9}, "+tc.scope+"}", pod); len(cost) != want {
					t.Errorf("%s costs %s", pod, cost)
				}
			}
		})
	}
}
