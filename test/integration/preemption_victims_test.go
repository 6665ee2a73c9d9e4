package integration

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

func withCPUs(set *api.PodCliqueSet, cpus int64) *api.PodCliqueSet {
	set.Spec.Template.Cliques[0].Spec.PodSpec.Containers[0].Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: *resource.NewQuantity(cpus, resource.DecimalSI)}
	return set
}

func TestVictimsGoByLowestPriority(t *testing.T) {
	w := withAgent(t)
	w.addNodes(2)
	server, scavenger := w.server("server", 1, 8, w.priorityClass(1000)), w.server("scavenger", 1, 4, w.priorityClass(-100))
	scavenger.Spec.Replicas = 2
	w.create(server)
	serving := w.starts(server, 1)
	w.create(scavenger)
	w.starts(scavenger, 2)

	urgent := w.torchTrainer("urgent", 1, 8, w.priorityClass(10000))
	w.create(urgent)
	w.starts(urgent, 1)
	w.must(same("the server's pods that were evicted", replaced(serving, w.pods("server")), nil))
	w.runs("scavenger", 0, 2)
}

func TestGangsThatCannotPreemptDoNotStopOneThatCan(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	high := w.priorityClass(1000)
	fixed, victim := w.server("fixed", 1, 4, high), w.server("victim", 1, 4, "")
	w.create(fixed, victim)
	w.starts(fixed, 1)
	kept := w.starts(victim, 1)

	// Each has a shape of its own, and would not fit even without the victim.
	var hopeless []client.Object
	for cpus := range int64(12) {
		hopeless = append(hopeless, withCPUs(w.server(fmt.Sprint("hopeless", cpus), 1, 8, high), cpus+1))
	}
	w.create(hopeless...)
	for _, job := range hopeless {
		w.gangWaits(gangOf(job), gangapi.ReasonWaitingForCapacity)
	}
	w.must(same("pods evicted in vain", replaced(kept, w.pods("victim")), nil))

	last := w.server("last", 1, 4, w.priorityClass(500))
	w.create(last)
	w.starts(last, 1)
	w.runs("victim", 0, 1)
}

func TestTheAgentsPodIsNeverEvicted(t *testing.T) {
	w := withAgent(t)
	nodes := w.addNodes(2)
	// The Deployment's own pod fits none of the suite's nodes, so a copy stands in for it.
	agent := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: kube.SystemNamespace, Name: "agent-" + w.ns}, Spec: w.agentDeployment().Spec.Template.Spec}
	agent.Spec.NodeName = nodes[0]
	w.must(w.Client.Create(w.Context(), agent))
	w.Cleanup(func() {
		w.must(client.IgnoreNotFound(w.Client.Delete(context.WithoutCancel(w.Context()), agent, client.GracePeriodSeconds(0))))
	})
	survives := func() {
		t.Helper()
		w.must(errors.Join(w.Client.Get(w.Context(), client.ObjectKeyFromObject(agent), agent), want("the agent's pod is being deleted", kube.Deleting(agent), false)))
	}

	// The agent is the cheaper victim by priority, and by the number of pods.
	others := withCPUs(w.server("others", 2, 0, w.priorityClass(100)), 1)
	others.Spec.Template.Cliques[0].Spec.PodSpec.NodeSelector = map[string]string{corev1.LabelHostname: nodes[1]}
	w.create(others)
	w.starts(others, 2)
	high := w.priorityClass(1000)
	first, second := withCPUs(w.server("first", 1, 0, high), 96), withCPUs(w.server("second", 1, 0, high), 96)
	w.create(first)
	w.starts(first, 1)
	survives()

	// Now it is the only one.
	w.create(second)
	w.gangWaits(gangOf(second), gangapi.ReasonWaitingForCapacity)
	survives()
}
