// Package cli explains, for the job commands, why a gang's pods are gated.
package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/gang"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// Gangs is the job.Gangs of PodGang.
type Gangs struct{}

// Recorded adds what the gangs' statuses say.
func (Gangs) Recorded(ctx context.Context, reader client.Reader, namespace string, jobs []*view.Job) error {
	if !slices.ContainsFunc(jobs, func(j *view.Job) bool { return len(j.Gangs) > 0 || j.Remaining > 0 }) {
		return nil
	}
	stored, err := readGangs(ctx, reader, namespace, jobs)
	if err != nil {
		// Jobs that do not wait can be shown without their gangs.
		if (kube.Denied(err) || meta.IsNoMatchError(err)) && !slices.ContainsFunc(jobs, func(j *view.Job) bool { return len(j.Gangs) > 0 }) {
			return nil
		}
		return fmt.Errorf("list PodGangs: %w", err)
	}
	unguarded := kube.Filter(stored, leftToOtherScheduler)
	refused := kube.Filter(stored, hasRefusedNodes)
	gangs := map[client.ObjectKey]*api.PodGang{}
	for _, g := range stored {
		gangs[client.ObjectKeyFromObject(g)] = g
	}
	addStandings(jobs, stored)
	for _, job := range jobs {
		var waits []wait
		for _, name := range job.Gangs {
			switch g := gangs[client.ObjectKey{Namespace: job.Namespace, Name: name}]; {
			case g == nil:
			case kube.Paused(g):
				job.Add(paused(g))
			case g.Status.Waiting() != nil && g.Status.Waiting().ObservedGeneration < g.Generation:
				// The reason is from before an edit.
				job.Seen = job.Foreign
			case g.Status.Waiting() != nil:
				waits = append(waits, recordedWait(g))
			}
		}
		job.Add(findings(waits, nil, job.Subjects)...)
		addNoGuarantee(job, unguarded)
		addRefusedNodes(job, refused)
	}
	return nil
}

// Current plans the whole cluster as a reconciler would, and adds what that decides for the job.
func (gangs Gangs) Current(ctx context.Context, reader client.Reader, job *view.Job, now time.Time) error {
	if len(job.Gangs) == 0 {
		return gangs.Recorded(ctx, reader, job.Namespace, []*view.Job{job})
	}
	model, err := gang.Load(ctx, reader)
	if err != nil {
		return err
	}
	names := sets.New(job.Gangs...)
	ours := func(g *api.PodGang) bool { return g.Namespace == job.Namespace && names.Has(g.Name) }
	var waits []wait
	var fit, preempting, admitted []string
	var victims string
	for _, d := range model.Plan(now) {
		if !ours(d.Gang) {
			continue
		}
		if len(d.Status.AdmittedReplicas) > 0 {
			admitted = append(admitted, d.Gang.Name)
		}
		if len(d.Delete) > 0 {
			job.Stalled = "gang " + d.Gang.Name + " " + overdue(d)
			continue
		}
		if len(d.Evict) > 0 {
			preempting, victims = append(preempting, d.Gang.Name), victimsOf(&d)
			continue
		}
		if len(d.Release) > 0 {
			fit = append(fit, d.Gang.Name)
		}
		if d.Wait != nil && (len(d.Release) == 0 || d.Wait.Shortfall != nil || d.Wait.Reason.Quota()) {
			waits = append(waits, plannedWait(&d, *d.Wait))
		}
	}
	switch {
	case len(admitted) == 0:
	case job.Held:
		job.Stalled = "gang " + view.Some(admitted) + " fits now, but the job has not been resumed yet"
	case !job.Adopted:
		job.Stalled = "gang " + view.Some(admitted) + " fits now, but its pods have not been created yet"
	}
	if len(fit) > 0 {
		job.Stalled = "gang " + view.Some(fit) + " fits now, but its pods are still gated"
	}
	if len(preempting) > 0 {
		job.Stalled = "gang " + view.Some(preempting) + " fits once " + victims + " are evicted"
	}
	for _, g := range model.Gangs() {
		if ours(g) && kube.Paused(g) {
			job.Add(paused(g))
		}
	}
	job.Add(findings(waits, model, job.Subjects)...)
	addStandings([]*view.Job{job}, model.Gangs())
	addNoGuarantee(job, kube.Filter(model.Gangs(), leftToOtherScheduler))
	addRefusedNodes(job, kube.Filter(model.Gangs(), hasRefusedNodes))
	return nil
}

// overdue speaks of the deletions to come, where the decision's Wait takes them for done.
func overdue(d admission.Decision) string {
	if d.Wait != nil && d.Wait.Reason == api.ReasonRolledBack {
		return "was not bound by the scheduler in time, so it must be rolled back"
	}
	return "must give up its nodes and be requeued"
}

func paused(g *api.PodGang) view.Finding {
	finding := view.PausedFinding(g.Namespace, "podgang", g.Name)
	finding.Subject = "gang " + g.Name
	return finding
}
