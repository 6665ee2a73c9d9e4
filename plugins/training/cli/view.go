package cli

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/internal/workload"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/training/api"
	"github.com/kubectl-grove/grove/plugins/training/plan"
)

// viewOf runs the reconciler's own planner, so that a job's state is right however long ago a reconciler ran.
func viewOf(job api.Job, observed *plan.Observed, now time.Time) *view.Job {
	j, stored := view.NewJob(job), job.State()
	j.Replicas.Wanted, j.Remaining, j.PodLabels = 1, len(observed.Pods), job.Framework().PodLabels(j.Name)
	j.Owns = func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, job) }
	j.RoleOf = func(pod *corev1.Pod) string { return pod.Labels[api.LabelReplicaType] }
	j.Foreign = stored.Foreign() || job.Policy().ManagedBy == api.ManagedByMultiKueue
	j.Seen = j.Foreign || stored.Finished() || stored.ObservedGeneration == job.GetGeneration()
	j.Topology = job.GetAnnotations()[api.AnnotationTopologyName]
	if gang := observed.Gangs[j.Name]; gang != nil && j.Topology == "" {
		j.Topology = gang.Annotations[gangapi.AnnotationTopologyName]
	}

	err := kube.FirstErrors(job.Validate())
	if err != nil && !j.Foreign && !stored.Finished() {
		j.Run = runOf(job, stored)
		j.MarkInvalid(err, slices.Collect(maps.Values(observed.Pods)), podNode)
	} else {
		if j.Seen {
			observed.NoMemory = plan.LacksMemory(stored)
		}
		p := plan.New(job, observed, now)
		if j.Foreign {
			// Another operator goes by its own rules.
			p.Status, p.Unrecorded = *stored, false
		}
		addPlan(j, p, now)
	}
	j.Finish()
	return j
}

func runOf(job api.Job, status *api.JobStatus) *view.Run {
	run := &view.Run{Failures: status.Failures, Disruptions: status.Disruptions, Limit: job.Policy().BackoffLimit, Ended: job.State().Finished()}
	run.Expires, run.LastDisruption, run.Seconds = job.Policy().TTLSecondsAfterFinished != nil, status.LastDisruption, status.RunSeconds
	if f := status.LastFailure; f != nil {
		run.Culprit = &view.Culprit{Pod: f.Pod, Container: f.Container, ExitCode: f.ExitCode, Message: f.Message}
	}
	return run
}

func addPlan(j *view.Job, p *plan.Plan, now time.Time) {
	j.Run, j.State = runOf(p.Job, &p.Status), ownState(p)
	available := true
	for _, role := range p.Roles {
		node, ready := roleNode(p, role)
		j.Tree.Append(node)
		j.Roles = append(j.Roles, view.Role{Name: role.Name, Pods: node.Pods, Size: role.Size})
		available = available && ready >= role.Minimum
	}
	if p.Job.Framework().Kind == api.KindPyTorchJob && len(p.Roles) > 1 {
		j.StartOrder = [][]string{{p.Roles[0].Name}, {p.Roles[1].Name}}
	}
	if addFindings(j, p, now); !j.Foreign {
		j.Stalled = stalled(p)
	}
	// Another operator's job need not be valid by our rules.
	var w workload.Workload
	if len(p.Roles) > 0 {
		w = p.Describe(plan.Settings{})
	}
	j.AddWorkload(w, available, func(string) string {
		return "they start once the master pod has an IP address and its DNS name resolves"
	})
	if p.MemoryProblem() != nil && p.Gang() == nil {
		j.Gangs = nil
	}
	if j.Foreign {
		// It has no PodGang to explain.
		j.Gangs = nil
		if p.Status.Conditions.Is(api.Running) && (j.State == view.Waiting || j.State == view.Starting) {
			j.State = view.Running
		}
	}

	if j.State == view.Running || j.State == view.Degraded {
		j.Replicas.Ready = 1
		j.Done = j.Seen && (p.Job.State().Conditions.Is(api.Running) || p.Deciding() == nil)
	} else {
		j.Done = j.State == view.Succeeded && j.Run.Ended
	}
}

// ownState is empty unless the job is in a state that its pods alone do not tell.
func ownState(p *plan.Plan) view.State {
	switch {
	case p.Status.Conditions.Is(api.Succeeded):
		return view.Succeeded
	case p.Status.Conditions.Is(api.Failed):
		return view.Failed
	case p.Job.Policy().Suspend:
		return view.Suspended
	case len(p.Slots(plan.Leaving, plan.Outdated)) > 0:
		return view.Restarting
	case len(p.Slots(plan.Missing, plan.Live)) == 0:
		return view.Idle
	}
	return ""
}

// roleNode also counts the unfinished pods that are ready. Finished replicas are not wanted any more.
func roleNode(p *plan.Plan, role *plan.Role) (node *view.Node, ready int32) {
	node = &view.Node{Name: role.Name, Role: role.Name}
	var wanted, succeeded int32
	for _, slot := range role.Slots {
		switch {
		case slot.Pod != nil && slot.State == plan.Succeeded && !kube.Deleting(slot.Pod):
			// Its sidecar may run on, or have been stopped.
			pod := podNode(slot.Pod)
			pod.Status, pod.Pods = "Succeeded", view.Count{}
			node.Append(pod)
		case slot.Pod != nil:
			node.Append(podNode(slot.Pod))
		case slot.Finished():
			status := map[plan.SlotState]string{plan.Succeeded: "Succeeded", plan.Failed: "Failed"}[slot.State]
			node.Append(&view.Node{Name: "pod/" + slot.Name + " (deleted)", Status: status})
		}
		if !slot.Finished() && p.Active() {
			wanted++
		}
		if slot.State == plan.Live && kube.PodReady(slot.Pod) {
			ready++
		}
		if slot.State == plan.Succeeded {
			succeeded++
		}
	}
	node.Pods.Wanted = max(wanted, node.Pods.Ready)
	// Once the job has succeeded, its status counts the pods that still run as succeeded, as Kubeflow's does.
	if failed := p.Status.ReplicaStatuses[role.Type].Failed; succeeded+failed > 0 {
		node.Tally = fmt.Sprintf("%d succeeded, %d failed", succeeded, failed)
	}
	return node, ready
}

func podNode(pod *corev1.Pod) *view.Node {
	node := view.BatchPodNode(pod)
	if node.Status == "WaitingForParents" {
		node.Status = "WaitingForMaster"
	}
	return node
}

// stalled names the work of a training job's own that waits for a reconciler.
func stalled(p *plan.Plan) string {
	if p.Status.Finished() && p.Unrecorded {
		return "it has finished, but its status is not updated and its nodes are not freed yet"
	}
	if pods := p.PodsToDelete(); len(pods) > 0 {
		return view.Plural(len(pods), "pod") + " must be deleted, such as " + pods[0].Name
	}
	return ""
}
