package cli

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
	"github.com/kubectl-grove/grove/plugins/adopt/adapter"
)

func (k Kind) addEnd(j *view.Job, end *adapter.End) {
	if j.Run == nil {
		j.Run = &view.Run{Ended: true}
	}
	if j.State, j.Done, j.Scheduled = view.Succeeded, !end.Failed, !end.Failed; !end.Failed {
		return
	}
	f := view.Finding{Cause: view.Failure, Subject: "job " + j.Name, Detail: cmp.Or(end.Message, "the "+k.kind()+" gives no reason"), Remedy: view.RerunAdvice(j.Namespace, j.Name)}
	if c := j.Run.Culprit; c != nil && c.Container != "" {
		f.Detail += fmt.Sprintf("; container %s of pod %s exited with code %d", c.Container, c.Pod, c.ExitCode)
		f.Remedy = fmt.Sprintf("see kubectl logs -n %s %s -c %s; %s", j.Namespace, c.Pod, c.Container, f.Remedy)
	}
	j.State = view.Failed
	j.Add(f)
}

func failed(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed && !kube.Deleting(pod) }

func byAge(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) }

// culprit is the newest pod that has failed, or nil.
func culprit(pods []*corev1.Pod) *view.Culprit {
	if pods = kube.Filter(pods, failed); len(pods) == 0 {
		return nil
	}
	pod := slices.MaxFunc(pods, byAge)
	for _, c := range kube.ContainerStatuses(pod) {
		if end := c.State.Terminated; end != nil && end.ExitCode != 0 {
			return &view.Culprit{Pod: pod.Name, Container: c.Name, ExitCode: end.ExitCode, Message: end.Message}
		}
	}
	return &view.Culprit{Pod: pod.Name, Message: pod.Status.Message}
}

// notAdopted is about a job that has opted in, and whose pods nothing gates.
func (k Kind) notAdopted(j *view.Job, off bool) view.Finding {
	const effect = ", so its pods start one by one and wait in no queue"
	f := view.Finding{
		Cause: view.NotAdopted, Subject: "job " + j.Name, Since: j.Object.GetCreationTimestamp().Time,
		Detail: "it is labelled, but was created without a scheduling gate" + effect,
		Notes:  []string{"The label is enough only on a new " + k.kind() + ", on Kubernetes 1.36 or later with Grove's admission policies; see kubectl grove check"},
		Remedy: "delete it, and create it again with kubectl grove job create -f FILE",
	}
	switch {
	case off:
		f.Detail, f.Notes, f.Remedy = isOff+effect, nil, "to have new pods gated, "+turnOn
	case k.adapter.Group == appsv1.GroupName:
		f.Remedy = "run kubectl grove job create -f FILE, which replaces its pods as any update does"
	}
	return f
}

func awaitsKueue(j *view.Job) view.Finding {
	return view.Finding{
		Cause: view.Held, Subject: "job " + j.Name, Remedy: "see kubectl describe workloads.kueue.x-k8s.io -n " + j.Namespace,
		Detail: "it is suspended until Kueue admits it from the queue " + j.Object.GetLabels()[adapter.LabelQueue],
	}
}

// addMissing tells of the pods that the job's own controller has not made.
func (k Kind) addMissing(j *view.Job, o *observed, w workload.Workload, lastWarning warnings) {
	due, later := map[string]int{}, map[string]int{}
	for _, gang := range w.Gangs {
		if stored := o.gangs[gang.Name]; stored != nil && stored.Spec.CreatedOnAdmission && k.adapter.Leaders && stored.Obstacle() != nil {
			// It is not meant to have pods yet.
			continue
		}
		// Until then the gang's own wait is the cause.
		begun := hasBegun(gang)
		for _, set := range gang.PodSets {
			staged := min(int(deferred(set)), len(set.Missing))
			if due[set.Role] += len(set.Missing) - staged; begun {
				later[set.Role] += staged
			}
		}
	}
	if subject := podsOfRoles(j, later); subject != "" {
		f := view.Finding{
			Cause: view.Progressing, Subject: subject,
			Detail: "the " + k.kind() + "'s controller creates them once earlier pods have started",
			Remedy: "if this lasts, see kubectl describe " + target(j),
		}
		if !j.Foreign {
			f.Detail += ", and Grove reserves capacity for them"
		}
		j.Add(withCause(f, o, lastWarning))
	}
	if subject := podsOfRoles(j, due); subject != "" {
		for _, role := range j.Roles {
			if lost := kube.Filter(o.pods, func(pod *corev1.Pod) bool { return failed(pod) && j.RoleOf(pod) == role.Name }); due[role.Name] > 0 && len(lost) > 0 {
				j.Add(view.PodFindings(role.Name, []*corev1.Pod{slices.MaxFunc(lost, byAge)})...)
			}
		}
		j.Add(withCause(view.Finding{
			Cause: view.Progressing, Subject: subject, Detail: "the " + k.kind() + "'s own controller has not created them yet",
			Remedy: "if this lasts, check that the controller is running, and see kubectl describe " + target(j),
		}, o, lastWarning))
	}
}

func target(j *view.Job) string { return kube.Ref(j.Object) + " -n " + j.Namespace }

// podsOfRoles is empty if there are no pods to count.
func podsOfRoles(j *view.Job, counts map[string]int) string {
	var parts []string
	for _, role := range j.Roles {
		if counts[role.Name] > 0 {
			parts = append(parts, view.Plural(counts[role.Name], "pod")+" of role "+role.Name)
		}
	}
	if len(parts) == 0 {
		return ""
	}
	return view.Some(parts)
}

// withCause adds what the job's controller has said since it last made a pod.
func withCause(f view.Finding, o *observed, lastWarning warnings) view.Finding {
	f.Since = o.object.GetCreationTimestamp().Time
	if len(o.pods) > 0 {
		f.Since = slices.MaxFunc(o.pods, byAge).CreationTimestamp.Time
	}
	event := lastWarning(f.Since)
	switch {
	case event == nil:
		f.Notes = troubles(o.object)
	case event.Reason != reasonFailedCreate:
		f.Notes = []string{"Its last warning: " + event.Reason + ": " + event.Message}
	case strings.Contains(event.Message, "exceeded quota"):
		quota := view.QuotaFinding(o.object.GetNamespace(), false)
		f.Cause, f.Detail, f.Remedy = quota.Cause, "its controller cannot create them: "+event.Message, quota.Remedy
	default:
		f.Cause, f.Detail, f.Remedy = view.Refused, "its controller cannot create them: "+event.Message, "fix the error above; the controller keeps retrying"
	}
	return f
}

// troubles quotes the conditions by which a job's controller reports a failure.
func troubles(obj client.Object) (notes []string) {
	conditions, _, _ := unstructured.NestedSlice(fieldsOf(obj), "status", "conditions")
	for _, entry := range conditions {
		c, _ := entry.(map[string]any)
		if kind, _ := c["type"].(string); c["status"] == string(metav1.ConditionTrue) && strings.Contains(kind, "Fail") && c["message"] != nil {
			notes = append(notes, fmt.Sprintf("Its condition %s: %v", kind, c["message"]))
		}
	}
	return notes
}

// addMissingSingles is addMissing for a job whose gangs are described only once their pods exist.
func (k Kind) addMissingSingles(j *view.Job, o *observed, described adapter.Job, lastWarning warnings) {
	missing := described.Singles - int32(len(described.Gangs))
	if missing <= 0 {
		return
	}
	j.Replicas.Wanted, j.Tree.Pods.Wanted, j.Done, j.Scheduled = described.Singles, j.Tree.Pods.Wanted+missing, false, false
	if j.State == view.Idle || j.State == view.Running {
		j.State = view.Starting
	}
	j.Add(withCause(view.Finding{
		Cause: view.Progressing, Subject: view.Plural(int(missing), "pod"), Detail: "the " + k.kind() + "'s own controller has not created them yet",
		Remedy: "if this lasts, see kubectl describe " + target(j),
	}, o, lastWarning))
}
