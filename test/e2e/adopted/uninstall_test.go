//go:build e2e && unix

package adopted

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// The sets have the gate in their templates, as on Kubernetes 1.34, and their controllers have copied it to their children.
func TestUninstallReleasesSets(t *testing.T) {
	c := startCluster(t, jobSetController(), lwsController())
	ns := c.namespace(t, "jobsets,lws")
	c.kubectl(t, fmt.Sprintf(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: train, labels: {grove.io/gang: "true"}}
spec:
  replicatedJobs:
  - {name: workers, replicas: 2, template: {spec: {backoffLimit: 0, template: %[1]s}}}
---
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata: {name: serve, labels: {grove.io/gang: "true"}}
spec:
  leaderWorkerTemplate: {size: 2, workerTemplate: %[1]s}
`, "{spec: {nodeSelector: {pool: none}, schedulingGates: [{name: "+podspec.Gate+"}], containers: [{name: main, image: work}]}}"), "-n", ns, "apply", "-f", "-")
	podsAre := func(gated bool) {
		t.Helper()
		eventually(t, fmt.Sprint("four pods are gated: ", gated), func() error {
			var pods corev1.PodList
			if err := c.Client.List(t.Context(), &pods, client.InNamespace(ns)); err != nil || len(pods.Items) != 4 {
				return fmt.Errorf("got %d pods: %w", len(pods.Items), err)
			}
			for i := range pods.Items {
				if podspec.Gated(&pods.Items[i].Spec) != gated {
					return fmt.Errorf("pod %s is not", pods.Items[i].Name)
				}
			}
			return nil
		})
	}
	podsAre(true)
	limited := scene{t, c, c.namespace(t, "lws")}
	limited.limitGPUs(100)
	limited.submitGroups("", "replicas: 1", leaderAndWorkers(9, 8))
	limited.waits("serve.0.lws", gangapi.ReasonNeverFits)
	limited.reaches("podgang/serve.0.lws", `.metadata.annotations.grove\.io/held`, "true")
	limited.has("leader", 0, 0)
	limited.hasInAll(1)
	must(t, c.agent.Stop())

	t.Log(c.grove(t, "", "uninstall", "--yes", "--timeout=2m"))
	podsAre(false)
	limited.hasInAll(9)
	left := c.kubectl(t, "", "-n", ns, "get", "jobsets,jobs,lws,statefulsets,podgangs", "-o", "jsonpath={.items[*].spec} {.items[*].status}")
	for _, trace := range []string{podspec.Gate, `"suspend":true`, `"Failed"`, "podgroups"} {
		if strings.Contains(left, trace) {
			t.Errorf("%s is left in %s", trace, left)
		}
	}
}
