package cli

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/view"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// describe runs the reconciler's own planner, so that a job's state is right however long ago a reconciler ran.
func describe(job api.Job, observed *plan.Observed, now time.Time) *view.Job {
	f, stored := job.Framework(), job.State()
	j := &view.Job{
		Object: job, Kind: f.Kind, Namespace: job.GetNamespace(), Name: job.GetName(),
		Replicas:  view.Count{Wanted: 1},
		Tree:      &view.Node{Name: strings.ToLower(f.Kind) + "/" + job.GetName(), Created: job.GetCreationTimestamp().Time, Object: job},
		PodLabels: f.PodLabels(job.GetName()),
		Owns:      func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, job) },
		RoleOf:    func(pod *corev1.Pod) string { return pod.Labels[api.LabelReplicaType] },
		Topology:  job.GetAnnotations()[api.AnnotationTopologyName],
		Foreign:   stored.Foreign() || job.Policy().ManagedBy == api.ManagedByMultiKueue,
		Remaining: len(observed.Pods),
	}
	j.Seen = j.Foreign || stored.Finished() || stored.ObservedGeneration == job.GetGeneration()
	if gang := observed.Gangs[j.Name]; gang != nil && j.Topology == "" {
		j.Topology = gang.Annotations[gangapi.AnnotationTopologyName]
	}

	if err := kube.FirstErrors(job.Validate()); err != nil && !j.Foreign && !stored.Finished() {
		j.State, j.Run = view.Invalid, runOf(job, stored)
		j.Add(invalid(j.Name, err))
		for _, pod := range slices.SortedFunc(maps.Values(observed.Pods), kube.ComparePods) {
			j.Tree.Append(podNode(pod))
		}
	} else {
		p := plan.New(job, observed, now)
		if j.Foreign {
			// Another operator judges by its own rules.
			p.Status, p.Unrecorded = *stored, false
		}
		describePlan(j, p, now)
	}
	markOutsideStates(j, strings.ToLower(f.Kind))
	return j
}

// markOutsideStates has the last word on a job's state, and sums its tree up.
func markOutsideStates(j *view.Job, resource string) {
	switch {
	case kube.Deleting(j.Object):
		j.State, j.Stalled, j.Done = view.Deleting, "", false
	case kube.Paused(j.Object) && !j.Run.Ended:
		j.State, j.Stalled = view.Paused, ""
		j.Add(view.PausedFinding(j.Namespace, resource, j.Name))
	}
	j.Tree.Status, j.Pods, j.GPUs = string(j.State), j.Tree.Pods, j.Tree.GPUs
	j.Tree.Tally = j.Run.Tally()
}

func runOf(job api.Job, status *api.JobStatus) *view.Run {
	run := &view.Run{Failures: status.Failures, Disruptions: status.Disruptions, Limit: job.Policy().BackoffLimit, Ended: job.State().Finished()}
	run.Expires = job.Policy().TTLSecondsAfterFinished != nil
	if f := status.LastFailure; f != nil {
		run.Culprit = &view.Culprit{Pod: f.Pod, Container: f.Container, ExitCode: f.ExitCode, Message: f.Message}
	}
	return run
}

func describePlan(j *view.Job, p *plan.Plan, now time.Time) {
	j.Run = runOf(p.Job, &p.Status)
	available := true
	j.Scheduled = p.Active() || p.Status.Finished()
	for _, role := range p.Roles {
		node, bound, ready := roleNode(p, role)
		j.Tree.Append(node)
		j.Roles = append(j.Roles, view.Role{Name: role.Name, Pods: node.Pods, Size: role.Size})
		j.Scheduled = j.Scheduled && (bound >= role.Minimum || p.Status.Finished())
		available = available && ready >= role.Minimum
	}
	if p.Job.Framework().Kind == api.KindPyTorchJob && len(p.Roles) > 1 {
		j.StartOrder = [][]string{{p.Roles[0].Name}, {p.Roles[1].Name}}
	}
	if p.Active() && slices.ContainsFunc(p.Slots(plan.Live), gated) {
		j.Gangs = []string{j.Name}
	}
	j.Add(findings(p, j.Foreign, now)...)

	crashing := slices.ContainsFunc(j.Findings, func(f view.Finding) bool { return f.Cause == view.Crash })
	switch conditions := p.Status.Conditions; {
	case conditions.Is(api.Succeeded):
		j.State = view.Succeeded
	case conditions.Is(api.Failed):
		j.State = view.Failed
	case p.Job.Policy().Suspend:
		j.State = view.Suspended
	case len(p.Slots(plan.Leaving, plan.Outdated)) > 0:
		j.State = view.Restarting
	case len(p.Slots(plan.Missing, plan.Live)) == 0:
		j.State = view.Idle
	case available && crashing:
		j.State = view.Degraded
	case available, j.Foreign && conditions.Is(api.Running) && !crashing:
		j.State = view.Running
	case crashing:
		j.State = view.Crashing
	case j.Scheduled:
		j.State = view.Starting
	default:
		j.State = view.Waiting
	}
	if j.State == view.Running || j.State == view.Degraded || j.State == view.Succeeded {
		j.Replicas.Ready = 1
		j.Done = j.Seen && (j.Run.Ended || (j.State != view.Succeeded && (p.Job.State().Conditions.Is(api.Running) || p.Deciding() == nil)))
	}
	if j.State == view.Succeeded {
		j.Replicas.Ready = 0
	}
	if !j.Foreign {
		j.Stalled = stalled(p)
	}
}

func gated(slot *plan.Slot) bool { return podspec.Gated(&slot.Pod.Spec) }

// roleNode also counts the unfinished pods that have a node, and those that are ready. Finished replicas are not wanted any more.
func roleNode(p *plan.Plan, role *plan.Role) (node *view.Node, bound, ready int32) {
	node = &view.Node{Name: role.Name}
	var wanted int32
	for _, slot := range role.Slots {
		switch {
		case slot.Pod != nil:
			node.Append(podNode(slot.Pod))
		case slot.Finished():
			status := map[plan.SlotState]string{plan.Succeeded: "Succeeded", plan.Failed: "Failed"}[slot.State]
			node.Append(&view.Node{Name: "pod/" + slot.Name + " (deleted)", Status: status})
		}
		if !slot.Finished() && p.Active() {
			wanted++
		}
		if slot.State == plan.Live && slot.Pod.Spec.NodeName != "" {
			if bound++; kube.PodReady(slot.Pod) {
				ready++
			}
		}
	}
	node.Pods.Wanted = max(wanted, node.Pods.Ready)
	if counts := p.Status.ReplicaStatuses[role.Type]; counts.Succeeded+counts.Failed > 0 {
		node.Tally = fmt.Sprintf("%d succeeded, %d failed", counts.Succeeded, counts.Failed)
	}
	return node, bound, ready
}

// podNode differs from a service's in that an end may be a good one.
func podNode(pod *corev1.Pod) *view.Node {
	node := view.PodNode(pod)
	switch {
	case kube.Deleting(pod):
		node.Status = "Terminating"
	case pod.Status.Phase == corev1.PodSucceeded:
		node.Status = "Succeeded"
	case node.Status == "WaitingForParents":
		node.Status = "WaitingForMaster"
	}
	if kube.PodFinished(pod) {
		node.Pods = view.Count{}
	}
	return node
}

// stalled says what only a reconciler can move on.
func stalled(p *plan.Plan) string {
	live := p.Slots(plan.Live)
	switch surplus := p.PodsToDelete(); {
	case p.Status.Finished() && p.Unrecorded:
		return "only a reconciler records its end, and frees its nodes"
	case len(surplus) > 0:
		return "only a reconciler deletes " + view.Plural(len(surplus), "pod") + ", such as " + surplus[0].Name
	case !p.Active():
		return ""
	case len(p.Slots(plan.Missing, plan.Leaving, plan.Outdated)) > 0:
		return "only a reconciler makes the " + view.Plural(len(p.Slots(plan.Missing, plan.Leaving, plan.Outdated)), "pod") + " that it lacks"
	case slices.ContainsFunc(live, gated):
		return "only a reconciler lifts its pods' gates"
	case slices.ContainsFunc(live, func(slot *plan.Slot) bool {
		return slot.Pod.Spec.NodeName == "" && slot.Pod.Annotations[gangapi.AnnotationPromisedNode] != ""
	}):
		return "only a reconciler takes back a release that the scheduler does not honour"
	}
	return ""
}
