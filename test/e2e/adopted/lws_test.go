//go:build e2e && unix

package adopted

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

const lwsPrefix = "leaderworkerset.sigs.k8s.io/"

func TestLeaderWorkerSet(t *testing.T) {
	t.Parallel()
	c := startCluster(t, lwsController())
	c.scene(t, "a group keeps its room, and survives rollback and preemption", stagedGroups)
	c.scene(t, "exclusive groups", exclusiveGroups)
	c.scene(t, "exclusive subgroups", exclusiveSubGroups)
	c.scene(t, "a rolling update", updatedGroups)
	c.scene(t, "over a ResourceQuota", groupsOverQuota)
	c.scene(t, "over a ResourceQuota in an update", updatedOverQuota)
	c.scene(t, "example", func(s scene) {
		s.create(readObjects(s.T, filepath.Join(repoRoot, "examples", "leaderworkerset.yaml"))...)
		s.waits("serve.1.lws", gangapi.ReasonPlaced)
		s.reaches("lws/serve", ".status.readyReplicas", "2")
	})
	t.Run("samples", func(t *testing.T) { c.runSamples(t, "lws", "LeaderWorkerSet", lwsSample) })
}

func (s scene) submitGroups(annotations, fields, group string) {
	s.Helper()
	s.submit(`{apiVersion: leaderworkerset.x-k8s.io/v1, kind: LeaderWorkerSet, metadata: {%s, name: serve, annotations: {%s}}, spec: {%s, leaderWorkerTemplate: {%s}}}`,
		optIn, annotations, fields, group)
}

func leaderAndWorkers(size, gpus int) string {
	return fmt.Sprintf("size: %d, leaderTemplate: %s, workerTemplate: %s", size, podTemplate("leader", gpus), podTemplate("worker", gpus))
}

// Left to the scheduler, both leaders would start, and neither group could be whole.
func stagedGroups(s scene) {
	leave := s.occupy("first", 1)
	taken := s.has("first", 1, 0)[0].Spec.NodeName
	s.submitGroups("", "startupPolicy: LeaderReady, replicas: 1", leaderAndWorkers(8, 8))
	s.waits("serve.0.lws", gangapi.ReasonWaitingForCapacity)
	s.has("leader", 0, 1)
	_, gated := s.livePods("role=leader")
	s.cannotBind(gated[0], taken)
	s.reaches("podgang/serve.0.lws", ".status.rollbacks", "1")
	leave()
	s.waits("serve.0.lws", gangapi.ReasonWaitingForLaterPods)

	s.do("scale", "lws/serve", "--replicas=2")
	s.waits("serve.1.lws", gangapi.ReasonWaitingForCapacity)
	s.submitJob("rival", 1)
	s.waits("rival.job", gangapi.ReasonWaitingForCapacity)
	s.report(corev1.PodRunning, s.has("leader", 1, 1)...)
	s.report(corev1.PodRunning, s.has("worker", 7, 0)...)
	s.reaches("lws/serve", ".status.readyReplicas", "1")
	s.has("rival", 0, 1)
	s.do("delete", "job", "rival")

	leave = s.occupy("urgent", 1, s.urgent())
	s.has("leader", 0, 2)
	s.has("worker", 0, 0)
	leave()
	s.report(corev1.PodRunning, s.has("leader", 1, 1)...)
	s.has("worker", 7, 0)
}

func exclusiveGroups(s scene) {
	s.submitGroups(lwsPrefix+"exclusive-topology: "+rackLabel, "replicas: 5", leaderAndWorkers(3, 4))
	s.ownRacks(append(s.has("leader", 4, 1), s.has("worker", 8, 0)...), lwsPrefix+"group-key")
}

func exclusiveSubGroups(s scene) {
	s.submitGroups(lwsPrefix+"subgroup-exclusive-topology: "+rackLabel, "replicas: 2, startupPolicy: LeaderReady", leaderAndWorkers(6, 1)+", subGroupPolicy: {subGroupSize: 2}")
	// Three of the four racks go to one group, and the other's leader must not take any.
	leader := s.has("leader", 1, 1)
	index, _ := strconv.Atoi(leader[0].Labels[lwsPrefix+"group-index"])
	s.waits(fmt.Sprintf("serve.%d.lws", index), gangapi.ReasonWaitingForLaterPods)
	s.waits(fmt.Sprintf("serve.%d.lws", 1-index), gangapi.ReasonWaitingForCapacity)
	s.report(corev1.PodRunning, leader...)
	s.ownRacks(append(s.has("worker", 5, 0), s.has("leader", 1, 1)...), lwsPrefix+"subgroup-key")
}

const surge, inPlace = "maxSurge: 1, maxUnavailable: 0", "maxSurge: 0, maxUnavailable: 1"

// updateGroups submits two groups whose pods become ready by themselves.
func (s scene) updateGroups(role string, size int, strategy string) {
	s.Helper()
	template := strings.Replace(podTemplate(role, 8), "manual", "auto", 1)
	s.submitGroups("", "replicas: 2, rolloutStrategy: {type: RollingUpdate, rollingUpdateConfiguration: {"+strategy+"}}", fmt.Sprintf("size: %d, workerTemplate: %s", size, template))
}

func updatedGroups(s scene) {
	s.updateGroups("v1", 2, surge)
	s.has("v1", 4, 0)
	s.reaches("lws/serve", ".status.readyReplicas", "2")

	leave := s.occupy("other", 2)
	s.updateGroups("v2", 3, surge)
	s.waits("serve.2.lws", gangapi.ReasonWaitingForCapacity)
	s.has("v2", 0, 3)
	s.waits("serve.0.lws", gangapi.ReasonPlaced)
	// With the surge group, three groups of three would never fit.
	leave()
	s.has("v2", 6, 3)
	s.updateGroups("v2", 3, inPlace)
	s.has("v2", 6, 0)
	s.has("v1", 0, 0)
	s.do("wait", "podgang/serve.2.lws", "--for=delete", "--timeout=2m")

	// A group keeps its nodes through an update, although a gang waits that would fit them.
	s.submitJob("rival", 3)
	s.waits("rival.job", gangapi.ReasonWaitingForCapacity)
	s.updateGroups("v3", 3, inPlace)
	s.has("v3", 6, 0)
	s.has("rival", 0, 3)
}

// limitGPUs returns once the API server enforces the quota.
func (s scene) limitGPUs(gpus int) {
	s.Helper()
	s.kubectl(s.T, fmt.Sprintf("---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: gpus}, spec: {hard: {requests.nvidia.com/gpu: %d}}}", gpus), "apply", "-n", s.ns, "-f", "-")
	s.reaches("quota/gpus", `.status.hard.requests\.nvidia\.com/gpu`, strconv.Itoa(gpus))
}

// hasInAll counts all, even those that are deleted.
func (s scene) hasInAll(count int) {
	s.Helper()
	eventually(s.T, fmt.Sprintf("there are %d pods", count), func() error {
		var pods corev1.PodList
		if err := s.Client.List(s.Context(), &pods, client.InNamespace(s.ns)); err != nil || len(pods.Items) == count {
			return err
		}
		return fmt.Errorf("there are %d", len(pods.Items))
	})
}

// Left to their controllers, the six leaders and two workers would use up the quota.
func groupsOverQuota(s scene) {
	runs := func(groups int) {
		s.Helper()
		s.has("leader", groups, 0)
		s.has("worker", 3*groups, 0)
	}
	s.limitGPUs(16)
	s.submitGroups("", "replicas: 6", leaderAndWorkers(4, 2))
	runs(2)
	s.limitGPUs(28)
	runs(3)
	// What is left of the quota lets each of the other leaders be created, and so be held.
	s.hasInAll(3*4 + 3)
	why := s.grove(s.T, "", "job", "why", "serve", "-n", s.ns)
	if !strings.Contains(why, "ResourceQuota gpus") || strings.Contains(why, "has not created") || strings.Contains(why, "erminating") {
		s.Errorf("job why should name the quota, and blame no controller or pod:\n%s", why)
	}

	s.do("scale", "lws/serve", "--replicas=1")
	runs(1)
	s.hasInAll(4)

	// These leaders hold nothing while they wait for nodes, either.
	leave := s.occupyElsewhere(7)
	s.do("scale", "lws/serve", "--replicas=4")
	s.hasInAll(4 + 3)
	runs(1)
	// Kubernetes' pod garbage collector does this, and cannot remove the pod.
	s.reaches("pod/serve-1", ".status.phase", "Failed")
	leave()
	runs(3)
	s.hasInAll(3*4 + 1)

	s.grove(s.T, "", "job", "delete", "serve", "--yes", "-n", s.ns)
	s.hasInAll(0)
}

// occupyElsewhere is occupy from another namespace.
func (s scene) occupyElsewhere(nodes int) (leave func()) {
	s.Helper()
	s.ns = s.namespace(s.T, "jobs")
	return s.occupy("other", nodes)
}

// The quota has room for the surge group's leader, and not for its worker.
func updatedOverQuota(s scene) {
	s.limitGPUs(40)
	s.updateGroups("v1", 2, surge)
	s.reaches("lws/serve", ".status.readyReplicas", "2")
	s.updateGroups("v2", 2, surge)
	s.waits("serve.2.lws", gangapi.ReasonWaitingForQuota)
	s.has("v2", 0, 0)
	s.hasInAll(4 + 1)
	s.has("v1", 4, 0)

	s.updateGroups("v2", 2, inPlace)
	s.has("v2", 4, 0)
	s.hasInAll(4)
}
