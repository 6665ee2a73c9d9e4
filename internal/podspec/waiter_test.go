package podspec

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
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
