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
	return Cost{}.Plus(Of(parse[*corev1.Pod](t, pod), parse[[]*corev1.ResourceQuota](t, "[{metadata: {name: q}, spec: "+quotaSpec+"}]")), 3)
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
	quotas := parse[[]*corev1.ResourceQuota](t, "[{metadata: {name: a}, spec: {hard: {pods: 9}}}, {metadata: {name: b}, spec: {hard: {pods: 9}}}]")
	one := Of(&corev1.Pod{}, quotas)
	cost := one.Plus(one, 6).Plus(one, -2)
	if diff := cmp.Diff(parse[Cost](t, "{a: {pods: 5}, b: {pods: 5}}"), cost); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestScopes(t *testing.T) {
	class := func(operator string) string {
		return "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: " + operator + ", values: [high]}]}"
	}
	const burstable = "spec: {containers: [{resources: {limits: {memory: 1Gi}}}]}"
	const high, timed, plain = "spec: {priorityClassName: high}", "spec: {activeDeadlineSeconds: 1}", "{}"
	tests := map[string]struct{ scope, inside, outside string }{
		"terminating":     {"scopes: [Terminating]", timed, plain},
		"not terminating": {"scopes: [NotTerminating]", plain, timed},
		"best effort":     {"scopes: [BestEffort]", plain, burstable},
		"not best effort": {"scopes: [NotBestEffort]", burstable, plain},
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
					t.Errorf("%s costs %v", pod, cost)
				}
			}
		})
	}
}

func TestWhatIsLeft(t *testing.T) {
	const stored = "[{metadata: {name: q}, spec: {hard: {pods: 10, cpu: 2}}, status: {used: {pods: 4, cpu: 3}}}]"
	tests := map[string]struct {
		cost, want string
		times      int
	}{
		"exactly what is left":  {"q: {pods: 6}", "", 1},
		"a part of it":          {"q: {pods: 2}", "", 3},
		"a quota that has gone": {"gone: {pods: 99}", "", 5},
		"more than is left":     {"q: {pods: 10}", "needs 10 pods from ResourceQuota q, which has 6 left", 0},
		"an overdrawn quota":    {"q: {cpu: 1}", "needs 1 CPU core from ResourceQuota q, which has 0 left", 0},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			quotas, cost, got := parse[[]*corev1.ResourceQuota](t, stored), parse[Cost](t, tc.cost), ""
			if shortage := cost.Exceeds(Unused(quotas)); shortage != nil {
				got = shortage.Error()
			}
			if times := Unused(quotas).Holds(cost, 5); got != tc.want || times != tc.times {
				t.Errorf("got %q and %d times, want %q and %d", got, times, tc.want, tc.times)
			}
			if diff := cmp.Diff(parse[[]*corev1.ResourceQuota](t, stored), quotas); diff != "" {
				t.Errorf("the quotas, which may be the cache's, were changed:\n%s", diff)
			}
		})
	}
}

func TestLimitsPods(t *testing.T) {
	for name, want := range map[corev1.ResourceName]bool{
		"pods": true, "count/pods": true, "limits.cpu": true, "memory": true, "hugepages-2Mi": true, "requests.nvidia.com/gpu": true,
		"services": false, "requests.storage": false, "count/jobs.batch": false, "fast.storageclass.storage.k8s.io/requests.storage": false,
	} {
		if got := LimitsPods(&corev1.ResourceQuota{Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: {}}}}); got != want {
			t.Errorf("%s: got %t, want %t", name, got, want)
		}
	}
}
