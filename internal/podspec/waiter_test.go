package podspec

import (
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/kube"
)

func TestTheWaiterRunsLastWithItsOwnToken(t *testing.T) {
	spec := &corev1.PodSpec{InitContainers: []corev1.Container{{Name: "own"}}}
	AddWaiter(spec, "agent:1", []string{"--dns=master"})
	waiter := spec.InitContainers[1]
	expect(t, []string{Waiter, "agent:1", "wait", "--dns=master"}, append([]string{waiter.Name, waiter.Image}, waiter.Args...))
	expect(t, waiter.Resources.Requests, waiter.Resources.Limits)
	expect(t, spec.Volumes[0].Name, waiter.VolumeMounts[0].Name)
	expect(t, "token", spec.Volumes[0].Projected.Sources[0].ServiceAccountToken.Path)
}

func TestTheWaiterNamesItsUserOnlyInAPodOfRoot(t *testing.T) {
	tests := map[string]struct {
		pod  *corev1.PodSecurityContext
		want *int64
	}{
		"no context":   {},
		"no user":      {pod: &corev1.PodSecurityContext{}},
		"another user": {pod: &corev1.PodSecurityContext{RunAsUser: ptr.To[int64](1000)}},
		"root":         {&corev1.PodSecurityContext{RunAsUser: ptr.To[int64](0)}, ptr.To[int64](AgentUser)},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			spec := &corev1.PodSpec{SecurityContext: tc.pod}
			AddWaiter(spec, "agent:1", nil)
			expect(t, tc.want, spec.InitContainers[0].SecurityContext.RunAsUser)
		})
	}
}

func TestAwaitsParents(t *testing.T) {
	exited := func(code int32) []corev1.ContainerStatus {
		return []corev1.ContainerStatus{{Name: Waiter, State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code}}}}
	}
	tests := map[string]struct {
		container string
		phase     corev1.PodPhase
		statuses  []corev1.ContainerStatus
		want      bool
	}{
		"before the kubelet reports": {Waiter, corev1.PodPending, nil, true},
		"while the waiter runs":      {Waiter, corev1.PodPending, []corev1.ContainerStatus{{Name: Waiter}}, true},
		"after it has failed":        {Waiter, corev1.PodPending, exited(1), true},
		"not once it is through":     {Waiter, corev1.PodPending, exited(0), false},
		"not once the pod runs":      {Waiter, corev1.PodRunning, nil, false},
		"not without a waiter":       {"own", corev1.PodPending, nil, false},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			expect(t, tc.want, AwaitsParents(&corev1.Pod{
				Spec:   corev1.PodSpec{InitContainers: []corev1.Container{{Name: tc.container}}},
				Status: corev1.PodStatus{Phase: tc.phase, InitContainerStatuses: tc.statuses},
			}))
		})
	}
}

func specOf(t *testing.T, manifest string) *corev1.PodSpec {
	t.Helper()
	var spec corev1.PodSpec
	if err := yaml.UnmarshalStrict([]byte(manifest), &spec); err != nil {
		t.Fatal(err)
	}
	return &spec
}

func TestTheWaiterHasASeccompProfileOnlyWhereTheOtherContainersNeedOne(t *testing.T) {
	for manifest, want := range map[string]bool{
		`{securityContext: {runAsUser: 0}, containers: [{}]}`:                           false,
		`{securityContext: {seccompProfile: {type: RuntimeDefault}}, containers: [{}]}`: false,
		`{containers: [{securityContext: {seccompProfile: {type: RuntimeDefault}}}]}`:   true,
	} {
		spec := specOf(t, manifest)
		AddNameWaiter(spec, "agent:1", "master")
		if got := spec.InitContainers[0].SecurityContext.SeccompProfile != nil; got != want {
			t.Errorf("%s: the waiter has a profile: %t", manifest, got)
		}
	}
}

func TestTheWaitersResources(t *testing.T) {
	const guaranteed = `{resources: {limits: {cpu: 64, memory: 1500Gi, hugepages-1Gi: 8Gi, nvidia.com/gpu: 8}}}`
	for name, tc := range map[string]struct{ pod, bounds, want string }{
		"a burstable pod":                   {pod: `containers: [{resources: {requests: {memory: 1Gi}, limits: {cpu: 1, memory: 2Gi}}}]`, want: `{cpu: 100m, memory: 64Mi}`},
		"a guaranteed pod":                  {pod: `containers: [{resources: {limits: {cpu: 1, memory: 1Gi}}}, ` + guaranteed + `]`, want: `{cpu: 100m, memory: 1500Gi, hugepages-1Gi: 8Gi}`},
		"a small guaranteed pod":            {pod: `containers: [{resources: {limits: {cpu: 1, memory: 8Mi}}}]`, want: `{cpu: 100m, memory: 64Mi}`},
		"a burstable init container":        {pod: `{initContainers: [{}], containers: [` + guaranteed + `]}`, want: `{cpu: 100m, memory: 64Mi}`},
		"minimums":                          {`containers: [{}]`, `{type: Container, min: {cpu: 250m, memory: 32Mi}}`, `{cpu: 250m, memory: 64Mi}`},
		"maximums":                          {`containers: [{}]`, `{type: Container, max: {cpu: 1, memory: 48Mi}}`, `{cpu: 100m, memory: 48Mi}`},
		"bounds that are not a container's": {`containers: [{}]`, `{type: Pod, min: {cpu: 1}}`, `{cpu: 100m, memory: 64Mi}`},
	} {
		t.Run(name, func(t *testing.T) {
			var bounds corev1.LimitRangeItem
			var want corev1.ResourceList
			if err := errors.Join(yaml.UnmarshalStrict([]byte(tc.bounds), &bounds), yaml.UnmarshalStrict([]byte(tc.want), &want)); err != nil {
				t.Fatal(err)
			}
			spec := specOf(t, tc.pod)
			AddNameWaiter(spec, "agent:1", "master")
			FitWaiter(spec, []corev1.LimitRange{{Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{bounds}}}})
			if got := spec.InitContainers[len(spec.InitContainers)-1].Resources; !kube.Same(got, corev1.ResourceRequirements{Requests: want, Limits: want}) {
				t.Errorf("got %v", got.String())
			}
		})
	}
}

func TestAPodOnItsNodesNetworkUsesTheClustersDNS(t *testing.T) {
	for manifest, want := range map[string]corev1.DNSPolicy{
		`hostNetwork: false`:                           "",
		`hostNetwork: true`:                            corev1.DNSClusterFirstWithHostNet,
		`{hostNetwork: true, dnsPolicy: ClusterFirst}`: corev1.DNSClusterFirstWithHostNet,
		`{hostNetwork: true, dnsPolicy: None}`:         corev1.DNSNone,
	} {
		spec := specOf(t, manifest)
		UseClusterDNS(spec)
		expect(t, want, spec.DNSPolicy)
	}
}
