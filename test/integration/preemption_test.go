package integration

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// outranking gives a set's pods a priority class of the test's own.
func (w *world) outranking(set *api.PodCliqueSet) *api.PodCliqueSet {
	w.Helper()
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: w.ns + "-" + set.Name}, Value: 1000}
	w.must(w.Client.Create(w.Context(), class))
	for i := range set.Spec.Template.Cliques {
		set.Spec.Template.Cliques[i].Spec.PodSpec.PriorityClassName = class.Name
	}
	return set
}

func TestAPreemptedGangQueuesAgain(t *testing.T) {
	w := withAgent(t)
	w.addNodes(2)
	low := w.wholeNodes("low", 2)
	w.create(low)
	w.runs("low", 2, 0)
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "low"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: kube.JobLabels("low")}, MinAvailable: ptr.To(intstr.FromInt32(1)),
		},
	}
	urgent := w.outranking(w.wholeNodes("urgent", 1))
	w.create(budget)
	w.eventually("the budget is known", func() error {
		return want("allowed", get[policyv1.PodDisruptionBudget](w, "low").Status.DisruptionsAllowed, 1)
	})
	w.create(urgent)
	w.gangWaits("urgent-0", gangapi.ReasonWaitingForCapacity, "disruption budgets")

	w.must(w.Client.Delete(w.Context(), budget))
	w.runs("urgent", 1, 0)
	w.runs("low", 0, 2)
	w.hasEvent("low-0", "Preempted")
	w.gangWaits("low-0", gangapi.ReasonWaitingForCapacity)
	w.must(want("restarting", get[gangapi.PodGang](w, "low-0").Status.Restarting, false))

	w.must(w.Client.Delete(w.Context(), urgent))
	w.runs("low", 2, 0)
}

func TestTheSchedulerWaitsForOurVictim(t *testing.T) {
	w := withAgent(t)
	node := w.addNodes(1)[0]
	neighbour := func(name string) *corev1.Pod {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: w.podSpec(4)}
		pod.Spec.NodeName = node
		return pod
	}
	// Left to itself the scheduler would keep the victim, which started first, and take the bystander.
	victim, bystander := neighbour("a-victim"), neighbour("b-bystander")
	victim.Finalizers, bystander.Annotations = []string{"test.grove.io/linger"}, map[string]string{kube.AnnotationPaused: "true", manualStatus: "manual"}
	victim.Annotations = map[string]string{manualStatus: "manual"}
	w.create(victim, bystander)
	w.setStatus(victim, `{"phase":"Running","startTime":"2020-01-01T00:00:00Z"}`)
	w.setStatus(bystander, `{"phase":"Running","startTime":"2021-01-01T00:00:00Z"}`)

	w.create(w.outranking(newSet("urgent", w.clique("w", 1, 1, 4))))
	w.eventually("the scheduler has tried the released pod, and waits", func() error {
		for _, pod := range w.pods("urgent") {
			if refusal := kube.PodUnschedulable(pod); refusal != nil {
				return contains(refusal.Message, "terminating pod on the nominated node")
			}
		}
		return fmt.Errorf("the pods are %+v", w.tally("urgent"))
	})
	edit(w, victim.Name, func(pod *corev1.Pod) { pod.Finalizers = nil })
	w.must(client.IgnoreNotFound(w.Client.Delete(w.Context(), victim, client.GracePeriodSeconds(0))))
	w.runs("urgent", 1, 0)
	w.must(want("the bystander is being deleted", kube.Deleting(get[corev1.Pod](w, bystander.Name)), false))
}
