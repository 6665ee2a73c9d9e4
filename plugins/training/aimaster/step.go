package aimaster

import (
	"encoding/json"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/training/aimaster/api"
	trainingapi "github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// evictedPause keeps a node that turns the supervisor away again and again from keeping the API server busy.
const evictedPause = 5 * time.Second

// step is what one pass does about a job.
type step struct {
	status api.TFJobStatus
	events []plan.Event
	// recordFirst says that the status must be stored before anything is done.
	recordFirst bool

	delete                                 []client.Object
	createService, createPod, createNative bool
	// protected is the native job whose pods keep their finalizers, or nil, and watched says that its supervisor runs.
	protected *trainingapi.TFJob
	watched   bool
	recheck   time.Duration

	waiting *workload.Problem
	before  trainingapi.Conditions
	now     time.Time
}

// decide is pure. The native job is the job's own or nil, while the pod and the Service merely have the supervisor's name.
func decide(job *api.TFJob, native *trainingapi.TFJob, pod *corev1.Pod, service *corev1.Service, now time.Time) step {
	s := step{status: *job.Status.DeepCopy(), protected: native, before: job.Status.Conditions, now: now}
	supervisor := &s.status.AIMaster
	if native != nil && !supervisor.Recreates(native) {
		supervisor.Recreating = nil
		if !job.Status.Finished() || native.Status.Finished() {
			s.status.JobStatus = *native.Status.DeepCopy()
		}
	}
	s.status.ObservedGeneration = job.Generation
	ownsPod := pod != nil && metav1.IsControlledBy(pod, job)
	supervisor.PodPhase, supervisor.ServiceReady = "", service != nil && metav1.IsControlledBy(service, job)
	if ownsPod {
		supervisor.PodPhase = pod.Status.Phase
	}
	if s.status.Finished() {
		s.windDown(job, native, pod, ownsPod)
		return s
	}
	s.watched = supervisor.PodPhase == corev1.PodRunning

	if native == nil {
		s.status.Conditions.Remove(trainingapi.Invalid)
		s.status.Conditions.Remove(trainingapi.Waiting)
	}
	if err := kube.FirstErrors(job.Validate()); err != nil {
		plan.MarkInvalid(&s.status.JobStatus, api.Kind, job.Generation, err, now)
		s.keepTimes(trainingapi.Invalid)
		return s
	}
	ready := !job.Supervised() || s.supervise(job, native, pod, service)
	switch {
	case s.recordFirst:
	case native == nil:
		s.createNative = ready || supervisor.Recreating != nil
	case supervisor.Recreates(native):
		s.protected = nil
	case native.Annotations[api.AnnotationRecreate] == "true" && native.Unreadable == "":
		manifest, _ := json.Marshal(successor(native)) //nolint:errchkjson // it was decoded from JSON
		supervisor.Recreating, s.recordFirst = &api.Recreation{UID: native.UID, Manifest: string(manifest)}, true
	}
	return s
}

// supervise keeps the supervisor's Service and pod, and reports whether training may begin.
func (s *step) supervise(job *api.TFJob, native *trainingapi.TFJob, pod *corev1.Pod, service *corev1.Service) (ready bool) {
	earlier := func(obj client.Object) bool {
		return !metav1.IsControlledBy(obj, job) && kube.ControllerName(obj, api.GroupVersion().WithKind(api.Kind)) == job.Name
	}
	waitFor := func(what string) bool {
		if native == nil {
			s.wait(api.ReasonWaitingForSupervisor, fmt.Sprintf("the supervisor, pod %s, %s", api.SupervisorName(job.Name), what))
		}
		return false
	}
	if service != nil && earlier(service) {
		s.delete = append(s.delete, service)
	}
	s.createService = !s.status.AIMaster.ServiceReady
	annotated := job.Annotations[api.AnnotationReady] == "ready"

	switch {
	case pod != nil && kube.Deleting(pod):
	case pod != nil && earlier(pod):
		s.delete = append(s.delete, pod)
	case pod == nil || !metav1.IsControlledBy(pod, job):
		// Somebody else's pod of that name has the API server refuse ours, which is reported.
		s.createPod = true
	case native == nil && s.status.AIMaster.Recreating == nil && !kube.PodFinished(pod) && s.status.AIMaster.Restarts+containerRestarts(pod) > job.RestartLimit():
		// The kubelet would go on restarting it for ever.
		s.giveUp(job, pod, plan.Describe(plan.FailureOf(pod, "")))
	case pod.Status.Phase == corev1.PodRunning:
		return (annotated && !s.createService) || waitFor("has not yet annotated the job "+api.AnnotationReady+"=ready")
	case plan.OutcomeOf(pod, "") == plan.Completed && (annotated || native != nil):
		return true
	case kube.PodFinished(pod):
		s.replace(job, native, pod)
	}
	return waitFor("is not running yet")
}

// replace counts a supervisor's failure once, and then has its pod deleted. Past the limit the pod stays,
// and the job fails unless training has begun: that may well finish without a supervisor.
func (s *step) replace(job *api.TFJob, native *trainingapi.TFJob, pod *corev1.Pod) {
	supervisor := &s.status.AIMaster
	cause := plan.Describe(plan.FailureOf(pod, ""))
	if pod.Status.Phase == corev1.PodSucceeded {
		cause = "pod " + pod.Name + " exited without annotating the job " + api.AnnotationReady + "=ready"
	}
	switch {
	case plan.OutcomeOf(pod, "") == plan.Disrupted:
		if s.recheck = pod.CreationTimestamp.Add(evictedPause).Sub(s.now); s.recheck <= 0 {
			s.delete = append(s.delete, pod)
		}
	case supervisor.Replacing == pod.UID:
		s.delete = append(s.delete, pod)
	case supervisor.Restarts < job.RestartLimit():
		supervisor.Restarts, supervisor.Replacing, s.recordFirst = supervisor.Restarts+1, pod.UID, true
		s.events = append(s.events, plan.Event{Type: corev1.EventTypeWarning, Reason: "SupervisorRestarting",
			Message: fmt.Sprintf("%s; restart %d of %d", cause, supervisor.Restarts, job.RestartLimit())})
	case native == nil && supervisor.Recreating == nil:
		s.giveUp(job, pod, cause)
	}
}

func containerRestarts(pod *corev1.Pod) (restarts int32) {
	for _, c := range kube.ContainerStatuses(pod) {
		restarts += c.RestartCount
	}
	return restarts
}

func (s *step) giveUp(job *api.TFJob, pod *corev1.Pod, cause string) {
	message := fmt.Sprintf("the supervisor has failed again after %d restarts, which is the limit: %s", job.RestartLimit(), cause)
	reason, now := api.Kind+string(trainingapi.Failed), kube.Stamp(s.now)
	s.status.Conditions.Set(trainingapi.Failed, true, reason, message, now)
	s.status.CompletionTime, s.status.LastFailure, s.recordFirst = ptr.To(now), plan.FailureOf(pod, ""), true
	s.events = append(s.events, plan.Event{Type: corev1.EventTypeWarning, Reason: reason, Message: message})
}

// windDown is for a job that has ended. The supervisor notices that and exits, unless the kubelet restarts it.
func (s *step) windDown(job *api.TFJob, native *trainingapi.TFJob, pod *corev1.Pod, ownsPod bool) {
	ended := ptr.Deref(s.status.CompletionTime, job.CreationTimestamp).Time
	if ttl := job.Spec.RunPolicy.TTLSecondsAfterFinished; ttl != nil && native == nil {
		// Otherwise it is the native job's to expire.
		if s.recheck = ended.Add(time.Duration(*ttl) * time.Second).Sub(s.now); s.recheck <= 0 {
			s.delete = append(s.delete, job)
		}
		return
	}
	if ownsPod && !kube.PodFinished(pod) && !kube.Deleting(pod) && job.Spec.RunPolicy.CleanPodPolicy != trainingapi.CleanNone {
		if s.recheck = ended.Add(plan.WindDown).Sub(s.now); s.recheck <= 0 {
			s.delete = append(s.delete, pod)
		}
	}
}

func (s *step) wait(reason, message string) {
	s.waiting = &workload.Problem{Reason: reason, Message: message}
}

// finalStatus adds the reason for waiting, of which a pass may find several in turn.
func (s *step) finalStatus() api.TFJobStatus {
	if s.waiting != nil && !s.status.Finished() {
		s.status.Conditions.Set(trainingapi.Waiting, true, s.waiting.Reason, kube.Shorten(s.waiting.Message), kube.Stamp(s.now))
		s.keepTimes(trainingapi.Waiting)
	}
	return s.status
}

// keepTimes undoes the effect on a condition of starting each pass from the native job's.
func (s *step) keepTimes(kind trainingapi.ConditionType) {
	if old, c := s.before.Find(kind), s.status.Conditions.Find(kind); old != nil {
		if c.LastTransitionTime = old.LastTransitionTime; old.Reason == c.Reason && old.Message == c.Message {
			c.LastUpdateTime = old.LastUpdateTime
		}
	}
}
