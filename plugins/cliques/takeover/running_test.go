//go:build unix

package takeover_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/cliques/takeover"
)

const (
	chartLabels    = `{app.kubernetes.io/name: grove-operator, app.kubernetes.io/part-of: grove}`
	workloadLabels = `{app.kubernetes.io/managed-by: grove-operator, app.kubernetes.io/name: grove-0-operator, app.kubernetes.io/part-of: grove}`
	plainPod       = `{containers: [{name: main, image: registry.example/any}]}`
	operatorPod    = `{containers: [{name: main, image: registry.example/any, env: [{name: GROVE_OPERATOR_SERVICE_ACCOUNT_NAME}]}]}`
)

// deployment is paused, so that the only pods are those that the test makes.
func deployment(name, labels, pod string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: ops, name: %s},
		spec: {paused: true, selector: {matchLabels: %s}, template: {metadata: {labels: %[2]s}, spec: %s}}}`, name, labels, pod)
}

func pod(name, labels, spec string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {namespace: ops, name: %s, labels: %s, finalizers: [example.com/hold]}, spec: %s}`, name, labels, spec)
}

func lease(name string) string {
	return fmt.Sprintf(`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: ops, name: %s},
		spec: {holderIdentity: laptop, leaseDurationSeconds: 15, renewTime: "2026-01-02T03:04:00.000000Z"}}`, name)
}

func testRunning(t *testing.T, c client.Client) {
	ctx, now := t.Context(), time.Date(2026, 1, 2, 3, 4, 5, 1, time.UTC)
	expect := func(want string) {
		t.Helper()
		what, err := takeover.Upstream{}.Running(ctx, c, now)
		must(t, err)
		if (what == "") != (want == "") || !strings.Contains(what, want) {
			t.Fatalf("got %q, want %q", what, want)
		}
	}
	stop, succeed := merge(`{"spec": {"replicas": 0}}`), merge(`{"status": {"phase": "Succeeded"}}`)

	create(t, c, `{apiVersion: v1, kind: Namespace, metadata: {name: ops}}`)
	create(t, c, deployment("agent", `{app.kubernetes.io/name: grove-agent}`, plainPod))
	create(t, c, pod("workload", workloadLabels, plainPod))
	create(t, c, lease("grove"))
	expect("")

	leftOver := create(t, c, pod("left-over", chartLabels, plainPod))
	expect("kubectl delete pod -n ops left-over")
	must(t, c.Status().Patch(ctx, leftOver, succeed))
	expect("")

	usual := create(t, c, deployment("grove-operator", chartLabels, plainPod))
	expect("kubectl scale deployment -n ops grove-operator --replicas=0")
	must(t, c.Patch(ctx, usual, stop))
	expect("")

	relabelled := create(t, c, deployment("relabelled", `{app: own}`, operatorPod))
	expect("kubectl scale deployment -n ops relabelled --replicas=0")
	must(t, c.Patch(ctx, relabelled, stop))
	create(t, c, pod("neighbour", `{app: own}`, plainPod))
	expect("")

	// The pod collector would mark a terminating pod as failed unless it has a node.
	create(t, c, `{apiVersion: v1, kind: Node, metadata: {name: idle}, status: {conditions: [{type: Ready, status: "True"}]}}`)
	leaving := create(t, c, pod("leaving", `{app: own}`, "{nodeName: idle, "+operatorPod[1:]))
	must(t, c.Delete(ctx, leaving))
	expect("kubectl wait --for=delete pod -n ops leaving")
	must(t, c.Status().Patch(ctx, leaving, succeed))
	expect("")

	held := create(t, c, lease("grove-operator-leader-election"))
	expect("ops/grove-operator-leader-election is held by laptop; stop that process if it still runs, and try again in 10s")
	now = now.Add(10 * time.Second)
	expect("")
	now = now.Add(-10 * time.Second)
	must(t, c.Patch(ctx, held, merge(`{"spec": {"holderIdentity": ""}}`)))
	expect("")
}
