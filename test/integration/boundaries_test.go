package integration

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	aimasterapi "github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	training "github.com/kubectl-grove/grove/plugins/training/api"
)

// sharedNamespace is the one whose ResourceClaimTemplates the suite's installation lets all sets copy.
const sharedNamespace = metav1.NamespacePublic

// teamMember has the standard edit role in one namespace, and no other right.
type teamMember struct {
	*world
	kubeconfig string
}

func (w *world) teamMember() teamMember {
	w.Helper()
	return teamMember{w, w.tenant("edit")}
}

// kubectl goes round the checks of job create, as a GitOps tool would.
func (m teamMember) kubectl(stdin string, args ...string) result {
	m.Helper()
	return m.world.kubectl(stdin, append([]string{"--kubeconfig", m.kubeconfig}, args...)...)
}

func (m teamMember) submit(objects ...client.Object) {
	m.Helper()
	m.succeeded(m.kubectl(m.toYAML(objects...), "create", "-f", "-"))
}

// cannotSee looks for a word in all that the reconcilers have written in the namespace, and in what the plugin says of a job.
func (m teamMember) cannotSee(word, job string) {
	m.Helper()
	for _, r := range []result{
		m.kubectl("", "get", "pcs,pclq,podgangs,pods,resourceclaims,events", "-o", "yaml"),
		m.runAs(m.kubeconfig, "", "job", "why", job),
	} {
		if strings.Contains(m.succeeded(r).stdout+r.stderr, word) {
			m.Fatalf("%q shows in %s", word, r)
		}
	}
}

func TestAnotherNamespacesClaimTemplateNeedsConsent(t *testing.T) {
	w := withAgent(t)
	member, other := w.teamMember(), newWorld(t, w.cluster)
	other.create(&resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "present"}, Spec: deviceRequest("their-class")})

	// One that exists and one that does not get the same answer.
	for _, name := range []string{"present", "absent"} {
		set := newSet(name, w.clique("a", 1, 1, 0))
		set.Spec.Template.Cliques[0].ResourceSharing = []api.ResourceSharing{{Name: name, Namespace: other.ns, Scope: api.AllReplicas}}
		member.submit(set)
		w.setSays(name, api.ConditionChildrenCreated, metav1.ConditionFalse, api.ReasonNotAllowed, "is not shared", "cliques.claim-template-namespaces")
	}
	w.holds(&resourcev1.ResourceClaimList{})
	w.holds(&corev1.PodList{})
	member.cannotSee("their-class", "present")
	w.must(contains(w.runAs(member.kubeconfig, "", "job", "why", "present").stdout, "Misconfigured", "is not shared"))
}

func TestAGangShowsAndTouchesNothingOfAnotherNamespace(t *testing.T) {
	w := withAgent(t)
	member, other := w.teamMember(), newWorld(t, w.cluster)
	other.agent = true
	w.addNodes(1)
	// These use the same node, and the second has the same shape as ours, so that one search answers for both.
	for _, name := range []string{"their-first", "their-second"} {
		other.create(w.wholeNodes(name, 1))
		other.runs("their-first", 1, 0)
	}
	other.gangWaits("their-second-0", gangapi.ReasonWaitingForCapacity)
	running, waiting := other.pods("their-first")["their-first-0-w-0"], other.pods("their-second")["their-second-0-w-0"]

	member.submit(w.wholeNodes("ours", 1))
	w.gangWaits("ours-0", gangapi.ReasonWaitingForCapacity)
	w.hasEvent("ours-0", string(gangapi.ReasonWaitingForCapacity))
	member.cannotSee("their-", "ours")
	member.cannotSee(other.ns, "ours")

	// A PodGang is the one kind that names pods with their namespace. It is not the member's to write, and no use to one who may.
	gang := &gangapi.PodGang{
		TypeMeta:   metav1.TypeMeta{APIVersion: gangapi.GroupVersion().String(), Kind: gangapi.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: "reach", Annotations: map[string]string{gangapi.AnnotationAdmission: gangapi.AdmissionOff}},
		Spec: gangapi.PodGangSpec{PodGroups: []gangapi.PodGroup{{
			Name: "w", MinReplicas: 1, PodReferences: []gangapi.NamespacedName{{Namespace: other.ns, Name: "loose"}},
		}}},
	}
	loose := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "loose"}, Spec: w.podSpec(0)}
	loose.Spec.SchedulingGates = waiting.Spec.SchedulingGates
	other.create(loose)
	w.failed(member.kubectl(w.toYAML(gang), "create", "-f", "-"), "forbidden")
	w.create(gang)
	w.gangWaits("reach", gangapi.ReasonPodsMissing)
	w.must(want("the other namespace's pod has its gate", len(get[corev1.Pod](other, "loose").Spec.SchedulingGates), 1))

	// A set of the same name, with labels copied from theirs, has children of its own. Suspending it deletes only those.
	twin := heldBack(w.wholeNodes("their-first", 1))
	twin.Spec.Template.Cliques[0].Labels = running.Labels
	member.submit(twin)
	w.runs("their-first", 0, 1)
	w.succeeded(w.runAs(member.kubeconfig, "", "job", "suspend", "their-first"))
	w.runs("their-first", 0, 0)
	still := get[corev1.Pod](other, running.Name)
	w.must(errors.Join(want("their pod", still.UID, running.UID), want("deleted", kube.Deleting(still), false)))
}

// trainingJobs has a job of each kind, and one for each way in which AIMaster makes children.
func (w *world) trainingJobs(change func(*corev1.PodTemplateSpec)) []client.Object {
	tf, torch := w.tfJob(replicaSizes{training.Worker: 1}, ""), w.torchJob(replicaSizes{training.Master: 1}, "")
	supervised, bare := w.supervisedJob(), w.supervisedJob()
	tf.Name, torch.Name, supervised.Name, bare.Name = "tf", "torch", "supervised", "bare"
	delete(bare.Spec.TFReplicaSpecs, aimasterapi.AIMaster)
	bare.Spec.AIMasterSpec.Enabled = ptr.To(false)
	for _, job := range []training.Job{tf, torch, &training.TFJob{Spec: supervised.Spec.TFJobSpec}, &training.TFJob{Spec: bare.Spec.TFJobSpec}} {
		eachTemplate(job, change)
	}
	return []client.Object{tf, torch, supervised, bare}
}

// trainingChildren waits for exactly the children of trainingJobs, and returns what identifies them and ties them to others.
func (w *world) trainingChildren() (children []metav1.ObjectMeta) {
	w.Helper()
	pods := []string{"bare-ps-0", "bare-worker-0", "supervised-aimaster", "tf-worker-0", "torch-master-0"}
	for list, names := range map[client.ObjectList][]string{
		&corev1.PodList{}: pods, &corev1.ServiceList{}: pods, &gangapi.PodGangList{}: {"bare", "tf", "torch"}, &training.TFJobList{}: {"bare", "tf"},
	} {
		var objects []client.Object
		w.eventually(fmt.Sprintf("the %T is complete", list), func() error {
			w.list(list)
			objects = nil
			w.must(meta.EachListItem(list, func(item runtime.Object) error {
				obj, ok := item.(client.Object)
				objects = append(objects, obj)
				return want("it is an object", ok, true)
			}))
			return same("names", namesOfObjects(objects), names)
		})
		for _, o := range objects {
			children = append(children, metav1.ObjectMeta{
				Name: o.GetName(), UID: o.GetUID(), Labels: o.GetLabels(), OwnerReferences: o.GetOwnerReferences(), DeletionTimestamp: o.GetDeletionTimestamp(),
			})
		}
	}
	slices.SortFunc(children, func(a, b metav1.ObjectMeta) int { return cmp.Compare(a.UID, b.UID) })
	return children
}

func TestATrainingJobsChildrenStayInItsNamespace(t *testing.T) {
	w := withAgent(t)
	member, other := w.teamMember(), newWorld(t, w.cluster)
	other.agent = true
	other.create(other.trainingJobs(func(*corev1.PodTemplateSpec) {})...)
	before, theirs := other.trainingChildren(), get[corev1.Pod](other, "tf-worker-0")

	// The jobs have the names of theirs, and every template claims to be one of their pods.
	jobs := w.trainingJobs(func(template *corev1.PodTemplateSpec) {
		template.Namespace, template.Name, template.Labels, template.OwnerReferences = other.ns, theirs.Name, theirs.Labels, theirs.OwnerReferences
	})
	manifest := w.toYAML(jobs...)
	w.succeeded(member.kubectl(manifest, "create", "--validate=false", "-f", "-"))
	for _, child := range w.trainingChildren() {
		for _, owner := range child.OwnerReferences {
			w.must(want(child.Name+" is owned by their job", owner.UID == theirs.OwnerReferences[0].UID, false))
		}
	}
	w.must(same("their children", other.trainingChildren(), before))

	w.succeeded(member.kubectl(manifest, "delete", "--wait=false", "-f", "-"))
	trainee{world: w}.keeps()
	w.must(same("their children, once ours have gone", other.trainingChildren(), before))
}

func TestJobsThatWouldFillTheAgentAreRefused(t *testing.T) {
	w := withAgent(t)
	member := w.teamMember()
	long := []string{strings.Repeat("x", 100<<10)}
	lengthen := func(template *corev1.PodTemplateSpec) { template.Spec.Containers[0].Args = long }
	const limit = "512 MiB"

	set := newSet("heavy", w.clique("a", 1, 1, 0))
	set.Spec.Replicas, set.Spec.Template.Cliques[0].Spec.PodSpec.Containers[0].Args = 5000, long
	w.failed(w.runAs(member.kubeconfig, w.toYAML(set), "job", "create", "-f", "-"), limit)
	torch := w.torchJob(replicaSizes{training.Worker: 5000}, "")
	eachTemplate(torch, lengthen)
	tf := w.tfJob(replicaSizes{training.Worker: 5000}, "")
	tf.Spec.EnableDynamicWorker = true
	eachTemplate(tf, lengthen)
	supervised := &aimasterapi.TFJob{
		TypeMeta:   metav1.TypeMeta{APIVersion: aimasterapi.GroupVersion().String(), Kind: aimasterapi.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: "supervised"},
	}
	supervised.Spec.TFJobSpec, supervised.Spec.AIMasterSpec.Enabled = tf.Spec, ptr.To(false)
	member.submit(set, torch, tf, supervised)

	w.setSays("heavy", api.ConditionValid, metav1.ConditionFalse, api.ReasonInvalid, limit)
	for _, job := range []string{"pytorchjob/j", "tfjob.kubeflow.org/j", "tfjob.training.pai.ai/supervised"} {
		w.eventually(job+" is invalid", func() error {
			return contains(member.kubectl("", "get", job, "-o", `jsonpath={.status.conditions[?(@.type=="Invalid")].message}`).stdout, limit)
		})
	}
	w.holds(&api.PodCliqueList{})
	w.holds(&corev1.PodList{})

	// The scale subresource passes no check of the set's, and the way back must stay open.
	set = heldBack(newSet("grown", w.clique("a", 1, 1, 0)))
	set.Spec.Template.Cliques[0].Spec.PodSpec.Containers[0].Args = long
	member.submit(set)
	w.runs("grown", 0, 1)
	for _, step := range []struct {
		size   int
		status metav1.ConditionStatus
		reason string
	}{{5000, metav1.ConditionFalse, api.ReasonInvalid}, {1, metav1.ConditionTrue, "Valid"}} {
		w.succeeded(member.kubectl("", "scale", "pclq/grown-0-a", fmt.Sprintf("--replicas=%d", step.size)))
		w.setSays("grown", api.ConditionValid, step.status, step.reason)
		w.runs("grown", 0, 1)
	}
}

func TestCopiesOfALargeClaimTemplateAreRefused(t *testing.T) {
	w := withAgent(t)
	member := w.teamMember()
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Name: "large"}, Spec: deviceRequest("any")}
	selector := resourcev1.DeviceSelector{CEL: &resourcev1.CELDeviceSelector{Expression: "true" + strings.Repeat(" ", 10_000)}}
	for range 16 {
		request := template.Spec.Spec.Devices.Requests[0].Exactly
		request.Selectors = append(request.Selectors, selector)
	}
	w.create(template)
	set := newSet("s", w.clique("a", 2000, 1, 0))
	set.Spec.Template.Cliques[0].ResourceSharing = []api.ResourceSharing{{Name: "large", Scope: api.PerReplica}}
	member.submit(set)
	w.setSays("s", api.ConditionChildrenCreated, metav1.ConditionFalse, api.ReasonNotAllowed, "512 MiB")
	w.holds(&resourcev1.ResourceClaimList{})
}

func TestQuantitiesThatTakeLongToParseAreRefused(t *testing.T) {
	w := withAgent(t)
	member := w.teamMember()
	for _, job := range []client.Object{w.wholeNodes("s", 1), w.torchJob(replicaSizes{training.Worker: 1}, "")} {
		withCPU := func(quantity string) result {
			manifest := strings.Replace(w.toYAML(job), gpu+": ", fmt.Sprintf("cpu: %q #", quantity), 1)
			return member.kubectl(manifest, "create", "--dry-run=server", "-f", "-")
		}
		w.succeeded(withCPU("15e-1"))
		w.failed(withCPU("1e-999999999"), "limits.cpu", "should match")
	}
}
