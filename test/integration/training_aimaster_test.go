package integration

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	aimaster "github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	training "github.com/kubectl-grove/grove/plugins/training/api"
)

// supervisedJob is named j, and has a worker, a parameter server and a supervisor's template.
func (w *world) supervisedJob() *aimaster.TFJob {
	return &aimaster.TFJob{
		TypeMeta:   metav1.TypeMeta{APIVersion: aimaster.GroupVersion().String(), Kind: aimaster.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: "j", Labels: map[string]string{"team": "ads"}},
		Spec:       aimaster.TFJobSpec{TFJobSpec: w.tfJob(replicaSizes{training.Worker: 1, training.PS: 1, aimaster.AIMaster: 1}, "").Spec},
	}
}

// supervisor waits for a pod of the supervisor that has a node and is not the given one.
func (w *world) supervisor(not *corev1.Pod) *corev1.Pod {
	w.Helper()
	pod := &corev1.Pod{}
	w.converges("the supervisor has a node", func() error {
		return errors.Join(w.tryGet("j-aimaster", pod), want("bound", pod.Spec.NodeName != "", true), want("new", not == nil || pod.UID != not.UID, true))
	})
	return pod
}

// superviseToStart does what a supervisor does, and returns the native job once it runs.
func (w *world) superviseToStart() trainee {
	w.Helper()
	w.setReady(w.supervisor(nil), true)
	edit(w, "j", func(job *aimaster.TFJob) { metav1.SetMetaDataAnnotation(&job.ObjectMeta, "deeprecmaster", "ready") })
	native := &training.TFJob{}
	w.converges("the native job exists", func() error { return w.tryGet("j", native) })
	j := trainee{w, native}
	j.startPods(2)
	return j
}

func (w *world) wrapperIs(state training.ConditionType, phase corev1.PodPhase) *aimaster.TFJob {
	w.Helper()
	var job *aimaster.TFJob
	w.converges("the wrapper is "+string(state), func() error {
		job = get[aimaster.TFJob](w, "j")
		return errors.Join(want(string(state), job.Status.Conditions.Is(state), true), want("the supervisor's phase", job.Status.AIMaster.PodPhase, phase))
	})
	return job
}

func TestAIMasterRunsAJob(t *testing.T) {
	w := onDemand(t)
	w.addNodes(1)
	job := w.supervisedJob()
	main := &job.Spec.TFReplicaSpecs[aimaster.AIMaster].Template.Spec.Containers[0]
	main.Ports, main.Env = []corev1.ContainerPort{{Name: "tfjob-port", ContainerPort: 4000}}, []corev1.EnvVar{{Name: "DEEPRECMASTER_ADDR", Value: "stale"}}
	w.create(job)
	pod := w.supervisor(nil)
	w.setReady(pod, true)
	w.must(want("its Service is ready", w.wrapperIs(training.Waiting, corev1.PodRunning).Status.AIMaster.ServiceReady, true))
	service := get[corev1.Service](w, "j-aimaster")
	w.must(errors.Join(
		same("its variables", variables(pod.Spec.Containers[0]), []string{"DEEPRECMASTER_ADDR=j-aimaster:4000"}),
		same("its selector", service.Spec.Selector, map[string]string{"group-name": "training.pai.ai", "job-name": "j", "replica-type": "aimaster"}),
		want("its port", service.Spec.Ports[0].Port, 4000),
		want("a native job before the supervisor is ready", w.tryGet("j", &training.TFJob{}) == nil, false),
		contains(w.grove("job", "why", "j").stdout, "deeprecmaster=ready"),
	))

	j := w.superviseToStart()
	w.wrapperIs(training.Running, corev1.PodRunning)
	w.hasEvent("j", "SuccessfulCreateNativeJob")
	w.must(errors.Join(
		same("replica types", slices.Sorted(maps.Keys(j.job.ReplicaSpecs())), []training.ReplicaType{training.PS, training.Worker}),
		same("finalizers", j.job.GetFinalizers(), []string{"training.pai.io/job-protector"}),
		same("labels", j.job.GetLabels(), job.Labels),
		want("controlled", metav1.IsControlledBy(j.job, job), true),
		want("the address", variables(j.children()["j-ps-0"].Spec.Containers[0])[0], "DEEPRECMASTER_ADDR=j-aimaster:4000"),
		want("jobs in the list", strings.Count(w.grove("job", "list", "--no-headers").stdout, "\n"), 1),
		contains(w.grove("job", "get", "j").stdout, "pod/j-aimaster", "tfjob/j", "pod/j-worker-0"),
	))

	w.grove("job", "scale", "j", "--role=ps", "--replicas=2")
	j.startPods(3)
	w.grove("job", "suspend", "j", "--wait")
	w.wrapperIs(training.Suspended, corev1.PodRunning)
	w.grove("job", "resume", "j")
	j.startPods(3)
	before := j.children()["j-worker-0"]
	w.grove("job", "restart", "j")
	j.replaces(before)
	j.startPods(3)

	// The status goes on being copied when the supervisor has gone.
	j.exit("j-aimaster", 0)
	j.exit("j-worker-0", 0)
	w.must(contains(w.grove("job", "wait", "j").stdout, "tfjob.training.pai.ai/j succeeded"))
	w.must(same("the counts", w.wrapperIs(training.Succeeded, corev1.PodSucceeded).Status.ReplicaStatuses, j.status().ReplicaStatuses))
	w.must(w.Client.Delete(w.Context(), pod))
	w.wrapperIs(training.Succeeded, "")

	w.grove("job", "delete", "j", "--yes")
	w.vanishes("j", &training.TFJob{})
	j.keeps()
}

func TestAIMasterRestartsTheSupervisorWithinALimit(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	job := w.supervisedJob()
	job.Annotations = map[string]string{aimaster.AnnotationRestartLimit: "1"}
	eachTemplate(&training.TFJob{Spec: job.Spec.TFJobSpec}, func(template *corev1.PodTemplateSpec) { template.Spec.RestartPolicy = corev1.RestartPolicyNever })
	w.create(job)
	j := trainee{world: w}
	first := w.supervisor(nil)
	w.must(w.Client.Delete(w.Context(), first))
	second := w.supervisor(first)
	j.exit(second.Name, 1)
	third := w.supervisor(second)
	j.exit(third.Name, 2)
	w.must(want("restarts", w.wrapperIs(training.Failed, corev1.PodFailed).Status.AIMaster.Restarts, 1))
	w.failed(w.run("job", "wait", "j"), "which is the limit", "exited with code 2", "last words")
	w.must(want("the last pod", w.supervisor(nil).UID, third.UID))
}

func TestAIMasterCountsTheKubeletsRestarts(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	w.create(w.supervisedJob())
	w.setReady(w.supervisor(nil), true)
	trainee{world: w}.restartContainer("j-aimaster", 4)
	w.must(contains(w.wrapperIs(training.Failed, corev1.PodRunning).Status.Conditions.Find(training.Failed).Message, "after 3 restarts", "exited with code 1"))
}

func TestAIMasterProtectsAndReleases(t *testing.T) {
	t.Parallel()
	for side, kind := range map[string]client.Object{"the wrapper": &aimaster.TFJob{}, "the native job": &training.TFJob{}} {
		t.Run("deleting "+side, func(t *testing.T) {
			w := withAgent(t)
			w.addNodes(1)
			job := w.supervisedJob()
			delete(job.Spec.TFReplicaSpecs, aimaster.AIMaster)
			job.Spec.AIMasterSpec = aimaster.SupervisorSpec{Image: "registry.example/supervisor:1", ExtraArgs: "--a  b", JobMonitorPolicy: &aimaster.MonitorPolicy{
				EnableLogDirectToNas: ptr.To(false), MaxNumOfJobRestart: ptr.To[int32](2), MaxToleratedFailureRate: ptr.To("0.1"),
			}}
			w.create(job)
			j := w.superviseToStart()
			container := w.supervisor(nil).Spec.Containers[0]
			w.must(errors.Join(
				want("arguments", strings.Join(container.Args, "|"), "--enable-log-redirect-to-nas|false|--max-num-of-job-restart|2|--max-tolerate-failure-rate|0.1|"+
					"--a|b|--community-k8s|true|--kubeflow|true|--aimaster-operator|true"),
				same("variables", variables(container), []string{"JOB_NAME=j", "JOB_TYPE=Tensorflow", "NAMESPACE=" + w.ns, "DEEPRECMASTER_ADDR=j-aimaster:2222"}),
				want("monitoring", get[aimaster.TFJob](w, "j").Annotations["pai.ai/enable-error-monitoring"], "true"),
				same("a pod's finalizers", j.children()["j-ps-0"].Finalizers, []string{"training.pai.io/preempt-protector"}),
			))

			// The supervisor has the native job made anew, with the spec that it has given it.
			old := j.children()["j-worker-0"]
			j.patch(`{"metadata":{"annotations":{"kubedl.io/immediately-start-worker":"true"}},"spec":{"tfReplicaSpecs":{"PS":{"replicas":2}}}}`)
			j.replaces(old)
			j.startPods(3)
			native := get[training.TFJob](w, "j")
			w.must(errors.Join(
				want("a new job", native.UID != j.job.GetUID(), true), want("its annotation", native.Annotations["kubedl.io/immediately-start-worker"], "false"),
				want("the wrapper is being deleted", kube.Deleting(get[aimaster.TFJob](w, "j")), false),
			))

			edit(w, "j-ps-1", func(pod *corev1.Pod) { pod.Finalizers = append(pod.Finalizers, "pai.training.io/preempt-protector") })
			w.must(errors.Join(w.tryGet("j", kind), w.Client.Delete(w.Context(), kind)))
			w.vanishes("j", &aimaster.TFJob{})
			w.vanishes("j", &training.TFJob{})
			j.keeps()
		})
	}
}

func TestAIMasterWithoutASupervisor(t *testing.T) {
	w := withAgent(t)
	w.addNodes(1)
	job := w.supervisedJob()
	delete(job.Spec.TFReplicaSpecs, aimaster.AIMaster)
	job.Spec.AIMasterSpec.Enabled, job.Spec.RunPolicy.TTLSecondsAfterFinished = ptr.To(false), ptr.To[int32](0)
	w.create(job)
	j := trainee{w, &training.TFJob{}}
	w.eventually("the native job exists", func() error { return w.tryGet("j", j.job) })
	j.startPods(2)
	j.keeps("j-ps-0", "j-worker-0")
	w.must(want("the address", variables(j.children()["j-ps-0"].Spec.Containers[0])[0], "DEEPRECMASTER_ADDR="))
	j.exit("j-worker-0", 0)
	w.vanishes("j", &aimaster.TFJob{})
	j.keeps()
}
