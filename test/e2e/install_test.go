//go:build e2e && unix

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	systemNamespace = "grove-system"
	agentName       = "grove-agent"
)

// install puts Grove in for the length of the test, unless it is there already.
func (c *cluster) install(ctx context.Context, t *testing.T) {
	t.Helper()
	_, err := c.AppsV1().Deployments(systemNamespace).Get(ctx, agentName, metav1.GetOptions{})
	if c.borrowed = err == nil; c.borrowed {
		t.Log("Grove is installed already: it is tested as it stands, with its own image, and stays")
		return
	}
	if !apierrors.IsNotFound(err) {
		t.Fatalf("look for Grove's agent: %v", err)
	}
	// An agent of ours would act on these, and uninstall would take them away.
	if err := c.findTraces(ctx); err != nil {
		t.Fatalf("%v, but no agent; run kubectl grove install there first, or name a cluster without Grove", err)
	}

	cleanup(ctx, t, func(ctx context.Context) {
		if t.Failed() {
			c.describe(ctx, t, systemNamespace)
		}
		c.mustGrove(ctx, t, "uninstall", "--yes", "--crds")
		eventually(ctx, t, "Grove is gone", func() error { return c.findTraces(ctx) })
	})
	start := time.Now()
	c.mustGrove(ctx, t, "install", "--image", c.agentImage, "--wait", "--timeout", patience.String())
	t.Logf("install --wait took %s", time.Since(start).Round(time.Second))
}

// findTraces returns nil only if the cluster has neither Grove's namespace nor its kinds.
func (c *cluster) findTraces(ctx context.Context) error {
	groups, err := c.Discovery().ServerGroups()
	if err != nil {
		return err
	}
	for _, group := range groups.Groups {
		if strings.HasSuffix("."+group.Name, ".grove.io") {
			return fmt.Errorf("the cluster serves %s", group.Name)
		}
	}
	return c.findNamespace(ctx, systemNamespace)
}

// findNamespace returns nil only if there is no such namespace.
func (c *cluster) findNamespace(ctx context.Context, name string) error {
	_, err := c.CoreV1().Namespaces().Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return nil
	case err == nil:
		return fmt.Errorf("the cluster has namespace %s", name)
	}
	return err
}

// newNamespace lasts as long as the test, and enforces the restricted Pod Security level.
func (c *cluster) newNamespace(ctx context.Context, t *testing.T) string {
	t.Helper()
	namespace, err := c.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		GenerateName: "grove-e2e-",
		Labels:       map[string]string{"pod-security.kubernetes.io/enforce": "restricted"},
	}}, metav1.CreateOptions{})
	must(t, err)
	cleanup(ctx, t, func(ctx context.Context) {
		if t.Failed() {
			c.describe(ctx, t, namespace.Name)
		}
		must(t, c.CoreV1().Namespaces().Delete(ctx, namespace.Name, metav1.DeleteOptions{}))
		eventually(ctx, t, "the namespace is gone", func() error { return c.findNamespace(ctx, namespace.Name) })
	})
	return namespace.Name
}
