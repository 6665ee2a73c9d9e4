package integration

import (
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	training "github.com/kubectl-grove/grove/plugins/training/api"
)

// replicaSizes gives the number of pods of each type.
type replicaSizes map[training.ReplicaType]int32

// replicaSpecs have pods of one GPU, whose status is left to the test.
func (w *world) replicaSpecs(f training.Framework, sizes replicaSizes, policy training.RestartPolicy) map[training.ReplicaType]training.ReplicaSpec {
	specs := map[training.ReplicaType]training.ReplicaSpec{}
	for kind, size := range sizes {
		pod := w.podSpec(1)
		pod.Containers[0].Name = f.Container
		specs[kind] = training.ReplicaSpec{Replicas: &size, RestartPolicy: policy, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{manualStatus: "manual"}}, Spec: pod,
		}}
	}
	return specs
}

// tfJob and torchJob are named j.
func (w *world) tfJob(sizes replicaSizes, policy training.RestartPolicy) *training.TFJob {
	return &training.TFJob{
		TypeMeta:   metav1.TypeMeta{APIVersion: training.GroupVersion().String(), Kind: training.KindTFJob},
		ObjectMeta: metav1.ObjectMeta{Name: "j"}, Spec: training.TFJobSpec{TFReplicaSpecs: w.replicaSpecs(training.TensorFlow(), sizes, policy)},
	}
}

func (w *world) torchJob(sizes replicaSizes, policy training.RestartPolicy) *training.PyTorchJob {
	return &training.PyTorchJob{
		TypeMeta:   metav1.TypeMeta{APIVersion: training.GroupVersion().String(), Kind: training.KindPyTorchJob},
		ObjectMeta: metav1.ObjectMeta{Name: "j"}, Spec: training.PyTorchJobSpec{PyTorchReplicaSpecs: w.replicaSpecs(training.PyTorch(), sizes, policy)},
	}
}

func eachTemplate(job training.Job, change func(*corev1.PodTemplateSpec)) {
	for kind, spec := range job.ReplicaSpecs() {
		change(&spec.Template)
		job.ReplicaSpecs()[kind] = spec
	}
}

// selfStarting leaves the pods' status to the sandbox, which makes them ready.
func selfStarting(template *corev1.PodTemplateSpec) { delete(template.Annotations, manualStatus) }

// trainee is a stored training job.
type trainee struct {
	*world
	job training.Job
}

// train creates a job on a node of its own, and waits until it runs.
func (w *world) train(job training.Job) trainee {
	w.Helper()
	w.addNodes(1)
	w.create(job)
	t := trainee{w, job}
	t.startPods(int(training.RolesOf(job).Size()))
	t.is(training.Running)
	return t
}

func (t trainee) status() *training.JobStatus {
	t.Helper()
	stored := t.job.Framework().New()
	t.must(t.tryGet(t.job.GetName(), stored))
	return stored.State()
}

func (t trainee) patch(patch string) {
	t.Helper()
	t.must(t.Client.Patch(t.Context(), kube.Copy(t.job), client.RawPatch(types.MergePatchType, []byte(patch))))
}

// children returns the pods that are not being deleted, by name.
func (t trainee) children() map[string]*corev1.Pod {
	t.Helper()
	var list corev1.PodList
	t.list(&list, client.MatchingLabels(t.job.Framework().PodLabels(t.job.GetName())))
	pods := map[string]*corev1.Pod{}
	for _, pod := range kube.Pointers(list.Items) {
		if !kube.Deleting(pod) {
			pods[pod.Name] = pod
		}
	}
	return pods
}

// startPods waits until so many unfinished pods have a node and the job knows it, and makes them ready.
func (t trainee) startPods(count int) {
	t.Helper()
	t.converges(fmt.Sprintf("%d pods are active", count), func() error {
		bound := 0
		for _, pod := range t.children() {
			if pod.Spec.NodeName != "" && !kube.PodFinished(pod) {
				if bound++; pod.Status.Phase == corev1.PodPending {
					t.setReady(pod, true)
				}
			}
		}
		active, placed := 0, true
		for _, role := range t.status().ReplicaStatuses {
			active, placed = active+int(role.Active), placed && (role.Active == 0 || role.PlacedIndexes != "")
		}
		return errors.Join(want("bound pods", bound, count), want("active pods", active, count), want("known to have nodes", placed, true))
	})
}

// exit does the kubelet's part for a pod whose main container has ended for good. It returns the pod as it was.
func (t trainee) exit(name string, code int) *corev1.Pod {
	t.Helper()
	pod, phase := get[corev1.Pod](t.world, name), map[bool]corev1.PodPhase{true: corev1.PodSucceeded, false: corev1.PodFailed}[code == 0]
	t.setStatus(pod, fmt.Sprintf(`{"phase":%q,"conditions":[{"type":"Ready","status":"False"}],"containerStatuses":[`+
		`{"name":%q,"image":"i","imageID":"","state":{"terminated":{"exitCode":%d,"finishedAt":%q,"message":"step 1\nlast words"}}}]}`,
		phase, pod.Spec.Containers[0].Name, code, time.Now().UTC().Format(time.RFC3339)))
	return pod
}

// restartContainer does the kubelet's part for a container that it has restarted so many times in all.
func (t trainee) restartContainer(name string, times int) {
	t.Helper()
	pod := get[corev1.Pod](t.world, name)
	t.setStatus(pod, fmt.Sprintf(`{"containerStatuses":[{"name":%q,"image":"i","imageID":"","restartCount":%d,"state":{"running":{}},`+
		`"lastState":{"terminated":{"exitCode":1}}}]}`, pod.Spec.Containers[0].Name, times))
}

// is waits until a condition is the job's state, with Kubeflow's reason.
func (t trainee) is(state training.ConditionType, words ...string) *training.JobStatus {
	t.Helper()
	var status *training.JobStatus
	t.converges(fmt.Sprintf("the job is %s", state), func() error {
		if status = t.status(); len(status.Conditions) == 0 {
			return errors.New("it has no conditions")
		}
		last := status.Conditions[len(status.Conditions)-1]
		return errors.Join(want("state", last.Type, state), want("status", last.Status, corev1.ConditionTrue),
			want("reason", last.Reason, t.job.Framework().Kind+string(state)), contains(last.Message, words...))
	})
	return status
}

func (t trainee) counts(failures, disruptions int32) {
	t.Helper()
	t.converges("the counts are right", func() error {
		status := t.status()
		return errors.Join(want("failures", status.Failures, failures), want("disruptions", status.Disruptions, disruptions))
	})
}

// replaces waits until each pod has a successor with a node.
func (t trainee) replaces(old ...*corev1.Pod) {
	t.Helper()
	t.converges("the pods are replaced", func() error {
		pods := t.children()
		for _, before := range old {
			if now := pods[before.Name]; now == nil || now.UID == before.UID || now.Spec.NodeName == "" {
				return fmt.Errorf("%s has no successor with a node", before.Name)
			}
		}
		return nil
	})
}

// keeps waits until exactly these pods, and their Services, are left.
func (t trainee) keeps(names ...string) {
	t.Helper()
	t.converges(fmt.Sprintf("only %v are left", names), func() error {
		var pods corev1.PodList
		var services corev1.ServiceList
		t.list(&pods)
		t.list(&services)
		return errors.Join(same("pods", namesOfObjects(kube.Objects(pods.Items)), names), same("Services", namesOfObjects(kube.Objects(services.Items)), names))
	})
}

func namesOfObjects(objects []client.Object) (names []string) {
	for _, obj := range objects {
		names = append(names, obj.GetName())
	}
	slices.Sort(names)
	return names
}

// caughtUp waits until a pass has seen the present state of things, so that what did not happen can be checked.
func (t trainee) caughtUp() {
	t.Helper()
	for _, seconds := range []int{86400, 86401} {
		t.patch(fmt.Sprintf(`{"spec":{"runPolicy":{"ttlSecondsAfterFinished":%d}}}`, seconds))
		t.converges("the edit is seen", func() error {
			stored := t.job.Framework().New()
			t.must(t.tryGet(t.job.GetName(), stored))
			return want("observed generation", stored.State().ObservedGeneration, stored.GetGeneration())
		})
	}
}

func (w *world) vanishes(name string, kind client.Object) {
	w.Helper()
	w.converges(fmt.Sprintf("%s %s is gone", kube.KindOf(kind), name), func() error { return want("gone", apierrors.IsNotFound(w.tryGet(name, kind)), true) })
}

func variables(c corev1.Container) (pairs []string) {
	for _, v := range c.Env {
		pairs = append(pairs, v.Name+"="+v.Value)
	}
	return pairs
}
