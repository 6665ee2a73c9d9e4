package integration

import (
	"errors"
	"fmt"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Under a quota a waiting gang has no pods, and is judged from its templates.

// addedCPUs is what admission adds to each pod: more than half a node.
const addedCPUs = "60"

func (w *world) defaultRequests() {
	w.create(&corev1.LimitRange{ObjectMeta: metav1.ObjectMeta{Name: "defaults"}, Spec: corev1.LimitRangeSpec{Limits: []corev1.LimitRangeItem{
		{Type: corev1.LimitTypeContainer, DefaultRequest: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(addedCPUs)}},
	}}})
}

func (w *world) injectSidecars() {
	if meta.IsNoMatchError(w.Client.List(w.Context(), &admissionv1.MutatingAdmissionPolicyList{})) {
		w.Skip("this version of Kubernetes does not serve MutatingAdmissionPolicies")
	}
	// A quota on CPU refuses a container that requests none.
	patch := fmt.Sprintf(`Object{spec: Object.spec{containers: [
		Object.spec.containers{name: "main", resources: Object.spec.containers.resources{requests: {"cpu": "0"}}},
		Object.spec.containers{name: "sidecar", image: "registry.example/proxy:1", resources: Object.spec.containers.resources{requests: {"cpu": %q}}}
	]}}`, addedCPUs)
	w.createClusterWide(&admissionv1.MutatingAdmissionPolicy{ObjectMeta: metav1.ObjectMeta{Name: w.ns}, Spec: admissionv1.MutatingAdmissionPolicySpec{
		MatchConstraints: &admissionv1.MatchResources{
			NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: w.ns}},
			ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
				Operations: []admissionv1.OperationType{admissionv1.Create},
				Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}}},
		},
		Mutations:          []admissionv1.Mutation{{PatchType: admissionv1.PatchTypeApplyConfiguration, ApplyConfiguration: &admissionv1.ApplyConfiguration{Expression: patch}}},
		ReinvocationPolicy: admissionv1.NeverReinvocationPolicy,
	}})
	w.createClusterWide(&admissionv1.MutatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: w.ns}, Spec: admissionv1.MutatingAdmissionPolicyBindingSpec{PolicyName: w.ns},
	})
}

func TestWhatAdmissionAddsCausesNoLoopUnderQuota(t *testing.T) {
	t.Parallel()
	for name, add := range map[string]func(*world){"a LimitRange": (*world).defaultRequests, "an injected sidecar": (*world).injectSidecars} {
		t.Run(name, func(t *testing.T) {
			w := withAgent(t)
			add(w)
			w.eventually("admission adds to each pod", func() error {
				pod, err := w.dryRunPod(func(*corev1.PodSpec) {})
				return errors.Join(err, want("CPUs", pod.Spec.Containers[len(pod.Spec.Containers)-1].Resources.Requests.Cpu().String(), addedCPUs))
			})
			w.addNodes(1)
			w.limitTo(corev1.ResourceRequestsCPU, "200")

			// By their templates both fit. As admitted, two pods exceed the node, and four the quota.
			two, four := w.server("two", 2, 0, ""), w.server("four", 4, 0, "")
			w.create(two, four)
			w.waitsWithoutPods(two, gangapi.ReasonNeverFits)
			w.jobSays(four, gangapi.ReasonOverQuota)
			created, deleted := w.podChurn()
			if created > 6 {
				t.Errorf("%d pods were created to find out that two gangs of 6 in all do not fit", created)
			}

			// Each of these frees quota and a node, which has the waiting gangs judged again.
			const passers = 3
			for i := range passers {
				passer := w.server(fmt.Sprint("passer", i), 1, 0, "")
				w.create(passer)
				w.startInOrder(passer)
				w.usesQuota(corev1.ResourceRequestsCPU, "0")
			}
			w.addNodes(1)
			w.starts(two, 2)
			w.waitsWithoutPods(four, gangapi.ReasonOverQuota)
			createdSince, deletedSince := w.podChurn()
			w.must(errors.Join(want("further pods created", createdSince-created, passers+2), want("further pods deleted", deletedSince-deleted, 0)))
		})
	}
}

func TestAGangWithoutPodsPreempts(t *testing.T) {
	w := withAgent(t)
	w.addNodes(2)
	low, urgent := w.wholeNodes("low", 2), w.torchTrainer("urgent", 2, 8, w.priorityClass(1000))
	w.limitTo(gpuQuota, "32")
	budget := &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: "low"}, Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: kube.JobLabels("low")}, MinAvailable: ptr.To(intstr.FromInt32(2)),
	}}
	w.create(low, budget)
	w.starts(low, 2)
	w.eventually("the budget protects both pods", func() error {
		return want("healthy", get[policyv1.PodDisruptionBudget](w, "low").Status.CurrentHealthy, 2)
	})
	w.create(urgent)
	w.waitsWithoutPods(urgent, gangapi.ReasonWaitingForCapacity)

	w.must(w.Client.Delete(w.Context(), budget))
	w.starts(urgent, 2)
	w.hasEvent("low-0", "Preempted")
	w.waitsWithoutPods(low, gangapi.ReasonWaitingForCapacity)
	w.usesQuota(gpuQuota, "16")

	w.must(w.Client.Delete(w.Context(), urgent))
	w.starts(low, 2)
}

func TestAGangWithoutPodsAsksTheNodeAutoscaler(t *testing.T) {
	w := onDemand(t)
	w.addNodes(1)
	w.limitTo(gpuQuota, "16")
	requests := w.serveKind("testdata/provision-request.yaml")
	// More nodes would not start the second.
	set, large := w.wholeNodes("s", 2), w.wholeNodes("large", 3)
	w.create(set, large)
	w.reconcileAsAgent()
	w.must(want("pods", len(w.podsOfJob(set)), 0))

	found, err := requests.tryList()
	w.must(errors.Join(err, want("requests", len(found), 1)))
	name := found[0].GetName()
	w.must(specIs(&found[0], fmt.Sprintf(`{provisioningClassName: best-effort-atomic-scale-up.autoscaling.x-k8s.io, podSets: [{count: 2, podTemplateRef: {name: %s-0}}]}`, name)))
	pod := get[corev1.PodTemplate](w, name+"-0").Template.Spec
	gpus := pod.Containers[0].Resources.Limits[gpu]
	w.must(errors.Join(want("GPUs", gpus.String(), "8"), same("node selector", pod.NodeSelector, w.podSpec(0).NodeSelector), want("gates", len(pod.SchedulingGates), 0)))

	w.addNodes(1)
	w.starts(set, 2)
	w.reconcileAsAgent()
	found, err = requests.tryList()
	w.must(errors.Join(err, want("requests once it runs", len(found), 0)))
}

func TestAWaitingJobFollowsItsLimitRange(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	w.defaultRequests()
	w.limitTo(corev1.ResourceRequestsCPU, addedCPUs)
	jobs := []client.Object{w.server("s", 2, 0, ""), w.torchTrainer("t", 2, 0, "")}
	w.create(jobs...)
	for _, job := range jobs {
		w.waitsWithoutPods(job, gangapi.ReasonOverQuota)
	}

	// With the quota full, no dry run can tell of the new default.
	w.occupy(w.nodes[0], 0)
	edit(w, "defaults", func(r *corev1.LimitRange) {
		r.Spec.Limits[0].DefaultRequest[corev1.ResourceCPU] = resource.MustParse("100m")
	})
	for _, job := range jobs {
		w.waitsWithoutPods(job, gangapi.ReasonWaitingForQuota)
	}
	preview := w.succeeded(w.runAs(w.Kubeconfig, w.toYAML(w.server("new", 3, 0, "")), "job", "create", "-f", "-", "--dry-run=server")).stdout
	w.must(errors.Join(contains(preview, "Waiting for quota", "needs 300m requests.cpu"), omits(preview, "Refused")))

	w.lose(get[corev1.Pod](w, "other-"+w.nodes[0]))
	for _, job := range jobs {
		w.starts(job, 2)
	}
}
