package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	training "github.com/kubectl-grove/grove/plugins/training/api"
)

func (w *world) evict(pod *corev1.Pod) error {
	return w.Client.SubResource("eviction").Create(w.Context(), pod.DeepCopy(), &policyv1.Eviction{})
}

func TestATrainingJobOutlivesDisruptions(t *testing.T) {
	w := withAgent(t)
	job := w.tfJob(replicaSizes{training.Chief: 1, training.Worker: 1, training.Evaluator: 1}, training.RestartNever)
	job.Spec.RunPolicy.BackoffLimit = ptr.To[int32](0)
	eachTemplate(job, func(template *corev1.PodTemplateSpec) {
		template.Spec.Containers = append(template.Spec.Containers, corev1.Container{Name: "proxy", Image: "registry.example/proxy:1"})
	})
	// Admission avoids the node that rejects a pod.
	w.addNodes(1)
	j := w.train(job)

	before := j.children()
	w.must(w.evict(before["j-worker-0"]))
	j.replaces(before["j-worker-0"])
	j.exit("j-chief-0", 1)
	j.replaces(before["j-chief-0"], before["j-evaluator-0"])
	j.startPods(3)
	j.counts(0, 1)

	rejected := j.children()["j-worker-0"]
	w.setStatus(rejected, `{"phase":"Failed","reason":"NodePorts","message":"Pod was rejected: no free ports"}`)
	j.replaces(rejected)
	j.startPods(3)
	j.counts(0, 2)
	w.must(contains(w.grove("job", "why", "j").stdout, "node "+rejected.Spec.NodeName+" rejected pod j-worker-0: NodePorts (no free ports)"))

	w.setStatus(j.children()["j-chief-0"], fmt.Sprintf(`{"containerStatuses":[{"name":"proxy","image":"i","imageID":"","state":{"running":{}}},`+
		`{"name":"tensorflow","image":"i","imageID":"","state":{"terminated":{"exitCode":0,"finishedAt":%q}}}]}`, time.Now().UTC().Format(time.RFC3339)))
	j.is(training.Succeeded)
	j.caughtUp()
	for name, pod := range j.children() {
		w.must(want(name+" has a deadline", pod.Spec.ActiveDeadlineSeconds != nil, name == "j-chief-0"))
	}
	j.keeps("j-chief-0", "j-evaluator-0", "j-worker-0")
	w.must(contains(w.grove("job", "why", "j").stdout, "has Succeeded", "Still running: 2 pods"))
	tree := w.grove("job", "get", "j")
	w.must(errors.Join(
		want("roles with a pod that has succeeded", strings.Count(tree.stdout, "1 succeeded"), 1),
		contains(tree.stderr, "keep their nodes until they exit"), omits(tree.stderr, "why pods are not running"),
	))
}

func TestAGroupRestartsTogetherAndSucceededPodsStay(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	set := byHand(newSet("s", w.clique("prepare", 1, 1, 0), w.clique("leader", 1, 1, 1), w.clique("worker", 2, 2, 1)))
	set.Spec.Template.Cliques[0].Spec.PodSpec.RestartPolicy = corev1.RestartPolicyNever
	set.Spec.Template.ScalingGroups = []api.GroupTemplate{{
		Name: "g", CliqueNames: []string{"leader", "worker"}, Replicas: ptr.To[int32](2), Annotations: map[string]string{api.AnnotationGangRestart: "on"},
	}}
	w.create(set)
	before := w.serves(7)

	done := before["s-0-prepare-0"]
	w.setStatus(done, `{"phase":"Succeeded","conditions":[{"type":"Ready","status":"False"}]}`)
	w.eventually("the success is recorded", func() error {
		return want("recorded", get[api.PodClique](w, "s-0-prepare").Status.Succeeded != nil, true)
	})
	w.must(contains(w.grove("job", "why", "s").stdout, "is Running", "Nothing is waiting"))

	w.lose(done, before["s-0-g-0-worker-1"])
	w.hasEvent("s", "GangRestarted")
	w.must(same("gone or replaced", replaced(before, w.serves(6)), hostsWith(before, "s-0-g-0-", "prepare")))
}

func TestAServicesBudgetPacesDrainsAndGivesWay(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	w.create(newSet("s", w.clique("w", 3, 2, 2), w.clique("needed", 1, 1, 0)))
	w.runs("s", 4, 0)
	allows := func(allowed int32) {
		w.Helper()
		w.eventually("the clique's budget is the only one, and is counted", func() error {
			var list policyv1.PodDisruptionBudgetList
			if w.list(&list); len(list.Items) != 1 || list.Items[0].Name != "s-0-w" {
				return fmt.Errorf("the budgets are %v", namesOfObjects(kube.Objects(list.Items)))
			}
			status := list.Items[0].Status
			return errors.Join(want("healthy", status.CurrentHealthy, 2+allowed), want("allowed", status.DisruptionsAllowed, allowed))
		})
	}
	allows(1)

	own := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "own"}, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: kube.JobLabels("s")}, MinAvailable: ptr.To(intstr.FromInt32(0)),
	}}
	w.create(own)
	w.vanishes("s-0-w", &policyv1.PodDisruptionBudget{})
	w.must(w.Client.Delete(w.Context(), own))
	allows(1)

	w.setCordon(true, w.nodes...)
	pods := w.pods("s")
	w.must(w.evict(pods["s-0-w-0"]))
	allows(0)
	w.must(want("the second eviction is refused", apierrors.IsTooManyRequests(w.evict(pods["s-0-w-1"])), true))
	w.setCordon(false, w.nodes...)
	allows(1)

	w.create(w.outranking(w.wholeNodes("urgent", 1)))
	w.runs("urgent", 1, 0)
	w.runs("s", 0, 4)
}
