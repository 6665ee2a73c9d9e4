//go:build e2e && unix

package schedulers

import (
	"errors"
	"maps"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/test/harness"
)

const blockLabel, rackLabel = "topology.grove.io/block", "topology.grove.io/rack"

func TestKAI(t *testing.T) {
	c := startCluster(t, "GROVE_KAI", "deployments/kai-scheduler/crds", podspec.KAI, "podgroups.scheduling.run.ai")
	c.runKAIScheduler(t)
	for _, program := range []string{"binder", "podgrouper"} {
		c.run(t, program, "--metrics-bind-address=0", "--health-probe-bind-address=0")
	}
	setup := c.newScene(t)
	setup.kaiQueue("default-queue", "", -1)
	setup.grove("topology", "create", "default", "--detect")

	c.scene(t, "service", serviceLives)
	c.scene(t, "training", trainingLives)
	c.scene(t, "whole", waitWhole("GPU"))
	c.scene(t, "priority", higherPriorityGoesFirst)
	c.scene(t, "namesakes", namesakesStayApart)
	c.scene(t, "queue", func(s scene) {
		s.submitTraining(2, podspec.KeyKAIQueue+": team")
		s.waits("train", "Queue 'team' does not exist")
		s.kaiQueue("team", "", 8)
		s.waits("train", "team quota")
		s.kaiQueue("team", "", 16)
		s.runs("train", 2)
	})
	c.scene(t, "preemption", func(s scene) {
		s.kubectl("create", "priorityclass", "urgent", "--value=75")
		s.submitTraining(5)
		s.runs("train", 5)
		s.submitSet("urgent", wholeNodes(5), "priorityClassName: urgent")
		s.runs("urgent", 5)
		s.waits("train", "disruption")
		s.grove("job", "delete", "urgent", "--yes")
		s.runs("train", 5)
	})
	c.scene(t, "pack", packHolds)
	c.scene(t, "replica pack", replicaPackHolds)
	c.scene(t, "node pool", nodePoolHolds)
}

// runKAIScheduler has its plugins' server on a free port, which is always on loopback.
func (c *cluster) runKAIScheduler(t *testing.T, args ...string) {
	t.Helper()
	c.run(t, "scheduler", append(args, "--listen-address=127.0.0.1:0", "--plugin-server-port=0")...)
}

// kaiQueue applies a queue and its parent, as KAI's chart does. A limit of -1 is none.
func (s scene) kaiQueue(name, labels string, gpus int) {
	s.Helper()
	const queue = `{apiVersion: scheduling.run.ai/v2, kind: Queue, metadata: {name: %s, labels: {%s}}, spec: {parentQueue: %q, resources: {
  cpu: {quota: 0, limit: -1, overQuotaWeight: 1}, memory: {quota: 0, limit: -1, overQuotaWeight: 1}, gpu: {quota: 0, limit: %d, overQuotaWeight: 1}}}}`
	s.apply(queue, name+"-parent", labels, "", -1)
	s.apply(queue, name, labels, name+"-parent", gpus)
}

// cordon takes nodes away until the test ends.
func (s scene) cordon(nodes ...string) {
	s.Helper()
	s.kubectl(append([]string{"cordon"}, nodes...)...)
	s.Cleanup(func() { s.kubectl(append([]string{"uncordon"}, nodes...)...) })
}

func packHolds(s scene) {
	s.cordon("b1-r1-n1", "b1-r2-n1", "b2-r1-n1", "b2-r2-n1")
	s.submitTraining(2, "grove.io/pack: rack")
	s.waits("train")
	s.kubectl("uncordon", "b2-r1-n1")
	inRack := map[string]bool{"b2-r1": true}
	must(s.T, harness.Same("racks", s.domains(s.runs("train", 2), rackLabel)["train"], inRack))

	// A replacement waits for its rack, although other racks have nodes, and no other pod of its role runs.
	s.kubectl("uncordon", "b1-r1-n1", "b1-r2-n1", "b2-r2-n1")
	lost := s.runs("train", 2)[1]
	s.kubectl("cordon", lost.Spec.NodeName)
	s.kubectl("delete", "pod", lost.Name)
	s.eventually("the replacement is turned down", func() error {
		return harness.Contains(s.grove("job", "why", "train"), "Not placed by the scheduler")
	})
	s.kubectl("uncordon", lost.Spec.NodeName)
	must(s.T, harness.Same("racks", s.domains(s.runs("train", 2), rackLabel)["train"], inRack))
}

// replicaPackHolds has each replica of a group fill a rack, so that the block has room for two.
func replicaPackHolds(s scene) {
	s.submitSet("llm", wholeNodes(2), "topologyConstraint: {topologyName: default, pack: {required: block}}",
		"podCliqueScalingGroups: [{name: g, cliqueNames: [w], replicas: 2, minAvailable: 1, topologyConstraint: {pack: {required: rack}}}]")
	pods := s.runs("llm", 4)
	blocks := map[string]bool{}
	for gang, racks := range s.domains(pods, rackLabel) {
		maps.Copy(blocks, s.domains(pods, blockLabel)[gang])
		must(s.T, errors.Join(harness.Want("racks of "+gang, len(racks), 1), harness.Want("blocks", len(blocks), 1)))
	}
	// A scaled gang's replacement is bound by both its rack and its block.
	scaled := kube.Filter(pods, func(pod *corev1.Pod) bool { return pod.Labels[podspec.LabelGang] != "llm-0" })
	s.kubectl("delete", "pod", scaled[0].Name)
	must(s.T, harness.Same("racks", s.domains(s.runs("llm", 4), rackLabel), s.domains(pods, rackLabel)))

	s.grove("job", "scale", "llm", "--role", "g", "--replicas", "3")
	s.eventually("the third replica is turned down, although the other block is free", func() error {
		return harness.Contains(s.grove("job", "why", "llm"), "4 of 6 pods ready", "Not placed by the scheduler")
	})
}

// nodePoolHolds gives a rack to a second scheduler, which sees only the nodes, queues and PodGroups that have its label.
func nodePoolHolds(s scene) {
	s.kubectl("label", "nodes", "-l", rackLabel+"=b2-r2", podspec.LabelKAINodePool+"=big")
	s.Cleanup(func() { s.kubectl("label", "nodes", "--all", podspec.LabelKAINodePool+"-") })
	s.runKAIScheduler(s.T, "--partition-label-value=big")
	s.kaiQueue("vision-big", podspec.LabelKAINodePool+": big", -1)
	s.submitSet("llm", `cliques: [{name: w, labels: {project: vision, `+podspec.LabelKAINodePool+`: big}, spec: {replicas: 2, podSpec: `+podSpec("main", 8)+`}}]`)
	must(s.T, harness.Same("racks", s.domains(s.runs("llm", 2), rackLabel), map[string]map[string]bool{"llm-0": {"b2-r2": true}}))
}
