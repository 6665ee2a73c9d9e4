package cli

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// overdueAfter is how long past its grace period a pod may take to go before that is worth a word.
const overdueAfter = 30 * time.Second

func invalid(name string, cause error) view.Finding {
	return view.Finding{Cause: view.Misconfigured, Subject: "job " + name, Detail: cause.Error(), Remedy: "correct that; until then its pods are left as they are"}
}

// findings explains everything but gated pods, which are the gang plugin's to explain.
func findings(p *plan.Plan, foreign bool, now time.Time) []view.Finding {
	name, namespace := p.Job.GetName(), p.Job.GetNamespace()
	switch {
	case p.Status.Finished():
		return append(failure(p.Job, &p.Status), lingering(p)...)
	case p.Job.Policy().Suspend:
		return []view.Finding{{Cause: view.Held, Subject: "job " + name, Detail: "it is suspended", Remedy: fmt.Sprintf("kubectl grove job resume %s -n %s", name, namespace)}}
	case p.Job.Policy().ManagedBy == api.ManagedByMultiKueue:
		return []view.Finding{{Cause: view.Held, Subject: "job " + name, Detail: "its managedBy leaves it to MultiKueue, which runs it in another cluster"}}
	}
	found := refusal(p.Job, p.Job.State())
	for _, role := range p.Roles {
		found = append(found, roleFindings(role)...)
	}
	if leaving := p.Slots(plan.Leaving, plan.Outdated); len(leaving) > 0 && !foreign {
		found = append(found, replacement(p, leaving, now))
	}
	return found
}

func failure(job metav1.Object, status *api.JobStatus) []view.Finding {
	c := status.Conditions.Find(api.Failed)
	if c == nil || c.Status != corev1.ConditionTrue {
		return nil
	}
	f := view.Finding{Cause: view.Failure, Subject: "job " + job.GetName(), Detail: c.Message, Remedy: "to run it again, delete it and create it anew"}
	if last := status.LastFailure; last != nil && last.Container != "" {
		f.Remedy = fmt.Sprintf("see kubectl logs -n %s %s -c %s; %s", job.GetNamespace(), last.Pod, last.Container, f.Remedy)
		if lines := strings.Split(strings.TrimSpace(last.Message), "\n"); last.Message != "" {
			f.Notes = []string{"Its last line: " + lines[len(lines)-1]}
		}
	}
	return []view.Finding{f}
}

// lingering tells of the pods that a finished job keeps on their nodes for good.
func lingering(p *plan.Plan) []view.Finding {
	running := slices.DeleteFunc(p.Slots(plan.Live), func(slot *plan.Slot) bool {
		return kube.PodFinished(slot.Pod) || kube.Deleting(slot.Pod) || slot.Pod.Spec.NodeName == ""
	})
	if len(running) == 0 || p.Job.Policy().CleanPodPolicy != api.CleanNone {
		return nil
	}
	return []view.Finding{{
		Cause: view.Lingering, Subject: view.Plural(len(running), "pod"), Detail: "the job has ended, and its cleanPodPolicy, None, keeps them running",
		Remedy: fmt.Sprintf("kubectl grove job delete %s -n %s", p.Job.GetName(), p.Job.GetNamespace()),
	}}
}

// refusal relays what only the API server could tell a reconciler.
func refusal(job metav1.Object, stored *api.JobStatus) []view.Finding {
	c := stored.Conditions.Find(api.Waiting)
	if c == nil || stored.ObservedGeneration != job.GetGeneration() {
		return nil
	}
	var f view.Finding
	switch c.Reason {
	case api.ReasonChildRefused:
		f = view.RefusedFinding()
	case api.ReasonWaitingForQuota, api.ReasonOverQuota:
		f = view.QuotaFinding(job.GetNamespace(), c.Reason == api.ReasonOverQuota)
	default:
		return nil
	}
	f.Subject, f.Detail = "job "+job.GetName(), c.Message
	if c.LastTransitionTime != nil {
		f.Since = c.LastTransitionTime.Time
	}
	return []view.Finding{f}
}

func roleFindings(role *plan.Role) []view.Finding {
	var pods, waiting []*corev1.Pod
	for _, slot := range role.In(plan.Live) {
		if pods = append(pods, slot.Pod); slot.Pod.Spec.NodeName != "" && podspec.AwaitsParents(slot.Pod) && kube.PodCrash(slot.Pod) == nil {
			waiting = append(waiting, slot.Pod)
		}
	}
	found := view.PodFindings(role.Name, pods)
	if len(waiting) > 0 {
		found = append(found, view.Finding{
			Cause: view.StartOrder, Subject: view.Plural(len(waiting), "pod") + " of role " + role.Name, Since: waiting[0].CreationTimestamp.Time,
			Detail: "they start once the master's name resolves, which it does when that pod has an address",
			Remedy: fmt.Sprintf("if this lasts, see kubectl logs -n %s %s -c %s", waiting[0].Namespace, waiting[0].Name, podspec.Waiter),
		})
	}
	return found
}

// replacement speaks of the pod that will be the last to go.
func replacement(p *plan.Plan, leaving []*plan.Slot, now time.Time) view.Finding {
	f := view.Finding{Cause: view.Replacing, Subject: view.Plural(len(leaving), "pod"), Detail: "a restart was asked for"}
	if c := p.Status.Conditions.Find(api.Restarting); c != nil {
		f.Detail = c.Message
	}
	for _, slot := range leaving {
		pod := slot.Pod
		switch overdue, due := kube.Deleting(pod) && now.After(pod.DeletionTimestamp.Add(overdueAfter)), p.ReplacedAt(slot); {
		case overdue && len(pod.Finalizers) > 0:
			f.Notes = []string{fmt.Sprintf("Pod %s keeps its name from a successor because of the finalizer %s", pod.Name, pod.Finalizers[0])}
			f.Remedy = "see that whoever added the finalizer runs"
			return f
		case overdue:
			f.Notes = []string{fmt.Sprintf("Pod %s keeps its name from a successor because node %s has not confirmed its end", pod.Name, pod.Spec.NodeName)}
			f.Remedy = fmt.Sprintf("once you know that the node is down, run kubectl delete pod -n %s %s --force", pod.Namespace, pod.Name)
			return f
		case due.After(now) && !kube.Deleting(pod):
			f.Notes = []string{fmt.Sprintf("Pod %s failed soon after its start, and stays until %s", pod.Name, due.UTC().Format(time.RFC3339))}
			f.Remedy = fmt.Sprintf("see kubectl logs -n %s %s", pod.Namespace, pod.Name)
		}
	}
	return f
}
