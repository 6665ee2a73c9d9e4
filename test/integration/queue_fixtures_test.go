package integration

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	training "github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/test/harness"
)

const gpuQuota = corev1.ResourceName("requests." + gpu)

// in is the same world, for a subtest whose failure does not end the test.
func (w *world) in(t *testing.T) *world {
	sub := *w
	sub.T = t
	return &sub
}

// priorityClass makes one of the test's own, and returns its name.
func (w *world) priorityClass(value int32) string {
	w.Helper()
	class := &schedulingv1.PriorityClass{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(w.ns, "-p", value)}, Value: value}
	w.createClusterWide(class)
	w.eventually("the priority class is in force", func() error {
		_, err := w.dryRunPod(func(spec *corev1.PodSpec) { spec.PriorityClassName = class.Name })
		return err
	})
	return class.Name
}

// dryRunPod returns a pod as admission would leave it.
func (w *world) dryRunPod(change func(*corev1.PodSpec)) (*corev1.Pod, error) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: w.ns, Name: "trial"}, Spec: w.podSpec(0)}
	change(&pod.Spec)
	return pod, w.Client.Create(w.Context(), pod, client.DryRunAll)
}

// server is a set of one role, whose pods are all needed.
func (w *world) server(name string, pods int32, gpus int, class string) *api.PodCliqueSet {
	clique := w.clique("w", pods, pods, gpus)
	clique.Spec.PodSpec.PriorityClassName = class
	return newSet(name, clique)
}

// torchTrainer and tfTrainer have only workers, which start by themselves.
func (w *world) torchTrainer(name string, pods int32, gpus int, class string) training.Job {
	return w.asTrainer(w.torchJob(replicaSizes{training.Worker: pods}, training.RestartOnFailure), name, gpus, class)
}

func (w *world) tfTrainer(name string, pods int32, gpus int, class string) training.Job {
	return w.asTrainer(w.tfJob(replicaSizes{training.Worker: pods}, training.RestartOnFailure), name, gpus, class)
}

func (w *world) asTrainer(job training.Job, name string, gpus int, class string) training.Job {
	job.SetName(name)
	eachTemplate(job, func(template *corev1.PodTemplateSpec) {
		selfStarting(template)
		template.Spec.PriorityClassName = class
		template.Spec.Containers[0].Resources = w.podSpec(gpus).Containers[0].Resources
	})
	return job
}

// gangOf names the first gang of a job.
func gangOf(job client.Object) string {
	if _, ok := job.(*api.PodCliqueSet); ok {
		return job.GetName() + "-0"
	}
	return job.GetName()
}

// podsOfJob works for every kind, and leaves out the pods that are being deleted.
func (w *world) podsOfJob(job client.Object) map[string]*corev1.Pod {
	w.Helper()
	if job, ok := job.(training.Job); ok {
		return trainee{w, job}.children()
	}
	return w.pods(job.GetName())
}

// starts waits until a job has so many pods, all ready. It fails at once if one of the jobs behind it gets a node instead.
func (w *world) starts(job client.Object, count int, behind ...client.Object) map[string]*corev1.Pod {
	w.Helper()
	var pods map[string]*corev1.Pod
	w.converges(job.GetName()+" runs", func() error {
		for _, other := range behind {
			for _, pod := range w.podsOfJob(other) {
				if pod.Spec.NodeName != "" {
					w.Fatalf("%s has passed %s", other.GetName(), job.GetName())
				}
			}
		}
		pods = w.podsOfJob(job)
		errs := []error{want("pods", len(pods), count)}
		for name, pod := range pods {
			errs = append(errs, want(name+" ready", kube.PodReady(pod), true))
		}
		return errors.Join(errs...)
	})
	return pods
}

// startInOrder takes jobs of one pod, of which one runs at a time, and ends each once it runs.
func (w *world) startInOrder(jobs ...client.Object) {
	w.Helper()
	for i, job := range jobs {
		w.starts(job, 1, jobs[i+1:]...)
		w.must(w.Client.Delete(w.Context(), job))
	}
}

// jobSays waits until a job's own status gives the reason for its wait.
func (w *world) jobSays(job client.Object, reason gangapi.Reason) {
	w.Helper()
	w.converges(fmt.Sprintf("%s says %s", job.GetName(), reason), func() error {
		if job, ok := job.(training.Job); ok {
			waiting := ptr.Deref(trainee{w, job}.status().Conditions.Find(training.Waiting), training.Condition{})
			return want("the reason in "+waiting.Message, waiting.Reason, string(reason))
		}
		conditions := get[api.PodCliqueSet](w, job.GetName()).Status.Conditions
		return want(fmt.Sprintf("the reason is in %+v", conditions), slices.ContainsFunc(conditions, func(c metav1.Condition) bool {
			return c.Status == metav1.ConditionFalse && c.Reason == string(reason)
		}), true)
	})
}

// outlast waits for the next second, so that what is created next is younger than the job's gang.
func (w *world) outlast(job client.Object) {
	w.Helper()
	w.eventually("the gang is a second old", func() error {
		var gang gangapi.PodGang
		return errors.Join(w.tryGet(gangOf(job), &gang), want("it is", time.Since(gang.CreationTimestamp.Time) > time.Second, true))
	})
}

// waitsWithoutPods waits until a job has no pods, and its gang and its own status give the reason.
func (w *world) waitsWithoutPods(job client.Object, reason gangapi.Reason) {
	w.Helper()
	w.jobSays(job, reason)
	w.gangWaits(gangOf(job), reason)
	w.converges(job.GetName()+" has no pods", func() error { return want("pods", len(w.podsOfJob(job)), 0) })
}

// queueTab returns the cells of the namespace's rows, up to the reason.
func (w *world) queueTab() (gangs []string, reasons map[string]string) {
	w.Helper()
	const gang, reason = 1, 5
	reasons = map[string]string{}
	for line := range strings.Lines(w.grove("status", "--tab", "queue").stdout) {
		if cells := strings.Fields(line); len(cells) > reason && cells[0] != "#" && !strings.Contains(cells[gang], "/") {
			gangs, reasons[cells[gang]] = append(gangs, cells[gang]), cells[reason]
		}
	}
	return gangs, reasons
}

// allAgree checks that the statuses, job why, the Queue tab and the metrics give each job's reason. No other gang of the cluster may wait.
func (w *world) allAgree(agent *harness.Process, waiting map[client.Object]gangapi.Reason) {
	w.Helper()
	counts, rows := map[gangapi.Reason]int{gangapi.ReasonPodsMissing: 0}, map[string]string{}
	for job, reason := range waiting {
		w.waitsWithoutPods(job, reason)
		counts[reason]++
		rows[gangOf(job)] = strings.TrimPrefix(string(reason), "WaitingFor")
	}
	for job, reason := range waiting {
		cause := view.Cause(reason)
		if reason == gangapi.ReasonOverQuota {
			cause = view.NeverFits
		}
		var explained view.Job
		printed := w.grove("job", "why", job.GetName(), "-o", "json").stdout
		w.must(json.Unmarshal([]byte(printed), &explained))
		if len(explained.Findings) != 1 || explained.Findings[0].Cause != cause {
			w.Errorf("want the cause %s alone, got %s", cause, printed)
		}
	}
	_, reasons := w.queueTab()
	w.must(same("the reasons of the Queue tab", reasons, rows))
	var series []string
	for reason, count := range counts {
		series = append(series, fmt.Sprintf("grove_gangs_waiting{reason=%q} %d\n", reason, count))
	}
	w.agentServes(agent, "metrics", "/metrics", http.StatusOK, series...)
}

// usesQuota waits until the API server has counted so much.
func (w *world) usesQuota(name corev1.ResourceName, amount string) {
	w.Helper()
	w.eventually("the quota has "+amount+" in use", func() error {
		used := get[corev1.ResourceQuota](w, "team").Status.Used[name]
		return want(string(name), used.String(), amount)
	})
}

// endAsKubelet deletes a pod of the gang s, which has the phase Failed for a while before it goes. A simulated node skips that.
func (w *world) endAsKubelet(pod *corev1.Pod) {
	w.Helper()
	edit(w, pod.Name, func(pod *corev1.Pod) {
		pod.Finalizers = []string{"example.com/kubelet"}
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, manualStatus, "manual")
	})
	w.eventually("no pod is expected", func() error { return want("expected", get[gangapi.PodGang](w, "s").Status.ExpectedSince != nil, false) })
	w.lose(pod)
	w.setStatus(pod, `{"phase":"Failed"}`)
	w.eventually("its successor is expected", func() error { return want("expected", get[gangapi.PodGang](w, "s").Status.ExpectedSince != nil, true) })
	edit(w, pod.Name, func(pod *corev1.Pod) { pod.Finalizers = nil })
}
