package cli

import (
	"cmp"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// explainQueue completes a finding whose reason is the gang's queue.
func explainQueue(f *view.Finding, w wait) {
	q := ptr.Deref(w.status.Queue, api.QueueStatus{})
	name := cmp.Or(q.ClusterQueue, q.LocalQueue)
	see := "see kubectl grove queue get " + name + " -n " + w.gang.Namespace
	f.Demand = &view.Demand{Namespace: w.gang.Namespace, QueueStatus: &q}
	switch {
	case w.Reason == api.ReasonWaitingForQueueQuota:
		f.Cause, f.Remedy = view.WaitingForQuota, "it starts when jobs of its queue or cohort end, or the quota is raised; "+see
	case w.Reason == api.ReasonWaitingInLine:
		f.Cause, f.Remedy = view.WaitingInLine, "it starts after the gangs ahead of it, unless it gets a higher priority; "+see
	case w.Reason == api.ReasonExceedsMaxQuota:
		f.Cause, f.Remedy = view.NeverFits, "ask for less, choose another --queue, or ask an administrator to raise the quota with kubectl grove queue set "+name
	case w.Reason == api.ReasonNoMatchingFlavor:
		f.Cause, f.Remedy = view.Misconfigured, "match the pods' requests, node selector and tolerations to the queue's flavors, or ask an administrator to add the resource with kubectl grove queue set "+
			name+" --quota RESOURCE=AMOUNT; "+see
	case q.ClusterQueue == "":
		f.Cause, f.Demand = view.Misconfigured, nil
		f.Remedy = "choose a --queue from kubectl get localqueues -n " + w.gang.Namespace + ", or ask an administrator to create it with kubectl grove queue create"
	default:
		f.Cause, f.Demand = view.QueueInactive, nil
		f.Remedy = "it starts when an administrator resumes or fixes the queue; " + see
	}
	f.Notes = history(w.status)
}

// history says why a gang that ran waits again.
func history(status *api.PodGangStatus) (notes []string) {
	if r := status.Requeued; r != nil {
		notes = append(notes, "It had too few pods, so Grove deleted the rest and requeued it at "+r.Time.UTC().Format(time.RFC3339))
	}
	switch at := status.PreemptedAt; {
	case at == nil:
	case status.Queue != nil:
		notes = append(notes, "It was preempted at "+at.UTC().Format(time.RFC3339))
	default:
		notes = append(notes, "It was preempted for a higher priority at "+at.UTC().Format(time.RFC3339))
	}
	return notes
}

// line is the gang's place and start. It is nil if the gang waits for something other than its turn.
func (w wait) line() *view.Line {
	if w.forecast == (view.Line{}) && (!w.Reason.InLine() || w.status.Phase != api.PhasePending) {
		return nil
	}
	line := w.forecast
	if q := w.status.Queue; q != nil {
		line.Queue = q.ClusterQueue
	}
	return &line
}

// plannedWait has the planner's exact forecast, which may name a job of another namespace.
func plannedWait(d *admission.Decision, why admission.Wait) wait {
	w := wait{Wait: why, gang: d.Gang, status: &d.Status, forecast: view.Line{Place: d.Forecast.Place, Start: d.Forecast.Start}}
	if after := d.Forecast.After; after != nil {
		if w.forecast.After = cmp.Or(kube.JobOf(after), after.Name); after.Namespace != d.Gang.Namespace {
			w.forecast.After = after.Namespace + "/" + w.forecast.After
		}
	}
	return w
}

// recordedWait is what the status of a waiting gang tells its tenant.
func recordedWait(g *api.PodGang) wait {
	c := g.Status.Waiting()
	return wait{Wait: admission.Wait{Reason: api.Reason(c.Reason), Message: c.Message}, gang: g, status: &g.Status, forecast: view.RecordedLine(g.Status.Forecast)}
}

// addStandings gives each job the queue and the time limit of its gangs.
func addStandings(jobs []*view.Job, gangs []*api.PodGang) {
	byOwner := map[types.UID][]*api.PodGang{}
	for _, g := range gangs {
		for _, owner := range g.OwnerReferences {
			byOwner[owner.UID] = append(byOwner[owner.UID], g)
		}
	}
	for _, job := range jobs {
		for part := job; part != nil; part = part.Wraps {
			for _, obj := range part.Stored() {
				for _, g := range byOwner[obj.GetUID()] {
					job.Standing.Add(&g.Status)
					addPriority(job, g)
				}
			}
		}
	}
}

// addPriority is for a job whose pods are created only once it is admitted.
func addPriority(job *view.Job, g *api.PodGang) {
	for i := range g.Spec.PodTemplates {
		if value := g.Spec.PodTemplates[i].Spec.Priority; job.Remaining == 0 && value != nil && (job.KnownPriority == nil || *value > *job.KnownPriority) {
			job.KnownPriority = value
		}
	}
}

// victimsOf names those that a gang preempts. Between queues, priority is only one of the grounds.
func victimsOf(d *admission.Decision) string {
	if d.Status.Queue != nil {
		return "other gangs' pods"
	}
	return "pods of lower priority"
}
