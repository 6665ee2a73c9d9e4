//go:build unix

package sandbox_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/kubectl-grove/grove/test/sandbox"
)

// The manual pod comes first, so kwok has seen it by the time the other is Ready.
const manifests = `
apiVersion: v1
kind: Node
metadata: {name: own, annotations: {kwok.x-k8s.io/node: fake}}
---
apiVersion: v1
kind: Pod
metadata: {name: manual, annotations: {sandbox.grove.io/status: manual}}
spec:
  nodeName: b1-r1-n1
  containers: [{name: main, image: none}]
---
apiVersion: v1
kind: Pod
metadata: {name: automatic}
spec:
  initContainers: [{name: init, image: none}]
  containers: [{name: main, image: none, resources: {limits: {nvidia.com/gpu: 8}}}]
`

func TestCluster(t *testing.T) {
	if testing.Short() {
		t.Skip("starts a cluster")
	}
	cluster, err := sandbox.Start(t.Context(), "--blocks", "1", "--racks", "1", "--nodes", "1")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := cluster.Stop(); err != nil {
			t.Error(err)
		}
		if _, err := os.Stat(cluster.Dir); err == nil {
			t.Errorf("Stop left %s", cluster.Dir)
		}
	})
	home := t.TempDir()
	kubectl := func(stdin, args string) string {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), cluster.Kubectl, strings.Fields(args)...)
		cmd.Env = []string{"KUBECONFIG=" + cluster.Kubeconfig, "HOME=" + home}
		cmd.Stdin = strings.NewReader(stdin)
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("kubectl %s: %v\n%s", args, err, output)
		}
		return string(output)
	}

	kubectl(manifests, "create -f -")
	kubectl("", "wait --for=condition=Ready --timeout=1m node/own pod/automatic")
	if phase := kubectl("", "get pod manual -o jsonpath={.status.phase}"); phase != "Pending" {
		t.Errorf("the manual pod is %s, want Pending", phase)
	}
	kubectl("", "delete pod manual --timeout=1m")

	if err := cluster.RestartAPIServer(t.Context()); err != nil {
		t.Fatal(err)
	}
	kubectl("", "get pod automatic")
	audit, err := os.ReadFile(cluster.AuditLog)
	if err != nil {
		t.Fatal(err)
	}
	if log := string(audit); !strings.Contains(log, "/pods/automatic/binding") || strings.Contains(log, `"verb":"get"`) {
		t.Error("the audit log should keep the writes from before the restart, and no reads")
	}
}

func TestStartExplainsABadFlag(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the servers")
	}
	_, err := sandbox.Start(t.Context(), "--nodes", "-1")
	if err == nil || !strings.Contains(err.Error(), "--nodes is -1") {
		t.Errorf("got %v, want the launcher's complaint", err)
	}
}
