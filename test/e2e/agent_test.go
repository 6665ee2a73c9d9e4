//go:build e2e && unix

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// awaitLeader returns the ready pod that holds the Lease, once that is not the pod named former.
func (c *cluster) awaitLeader(ctx context.Context, t *testing.T, former string) *corev1.Pod {
	t.Helper()
	var leader *corev1.Pod
	eventually(ctx, t, "a ready agent holds the Lease", func() error {
		lease, err := c.CoordinationV1().Leases(systemNamespace).Get(ctx, "grove", metav1.GetOptions{})
		if err != nil {
			return err
		}
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		identity, isAgent := strings.CutPrefix(holder, "agent/")
		name, _, _ := strings.Cut(identity, "_")
		if !isAgent || name == former {
			return fmt.Errorf("its holder is %q", holder)
		}
		if leader, err = c.CoreV1().Pods(systemNamespace).Get(ctx, name, metav1.GetOptions{}); err == nil && !isReady(leader) {
			return fmt.Errorf("%s is not ready", name)
		}
		return err
	})
	return leader
}

func testAgent(ctx context.Context, t *testing.T, c *cluster) {
	t.Helper()
	pod := c.awaitLeader(ctx, t, "")
	if pod.Spec.ServiceAccountName != agentName {
		t.Errorf("the agent runs as ServiceAccount %s", pod.Spec.ServiceAccountName)
	}
	container := pod.Spec.Containers[0]
	// The kubelet has enforced both, the first against the image's user.
	if s := container.SecurityContext; s == nil || !ptr.Deref(s.RunAsNonRoot, false) || !ptr.Deref(s.ReadOnlyRootFilesystem, false) {
		t.Errorf("the agent may run as root, or write to its filesystem: %v", s)
	}
	if !c.borrowed {
		if container.Image != c.agentImage {
			t.Errorf("the agent runs %s, not %s", container.Image, c.agentImage)
		}
		checkNoRestarts(t, pod)
	}
	c.mustGrove(ctx, t, "check")
}

// testAgentKilled takes the agent away while pods wait, and readies their parent during the handover.
func testAgentKilled(ctx context.Context, t *testing.T, c *cluster) {
	t.Helper()
	if c.borrowed {
		t.Skip("the agent was there before the suite, and may be serving other jobs")
	}
	s := fullInOrder()
	j := c.createJob(ctx, t, s.variant)
	before := j.awaitLaunch(ctx, t)
	held := podsOf(a, before)
	j.release(ctx, t, held[0])

	killed := c.awaitLeader(ctx, t, "")
	must(t, c.CoreV1().Pods(systemNamespace).Delete(ctx, killed.Name, *metav1.NewDeleteOptions(0)))
	j.release(ctx, t, held[1])
	c.awaitLeader(ctx, t, killed.Name)

	after := j.awaitAllReady(ctx, t)
	// Both lists are in order of name, and a replacement may bear the same name.
	for i, pod := range before {
		if after[i].UID != pod.UID {
			t.Errorf("%s was replaced", pod.Name)
		}
	}
	s.checkOrder(ctx, t, j, after)
	j.delete(ctx, t)
}
