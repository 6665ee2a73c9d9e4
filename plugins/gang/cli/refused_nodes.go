package cli

import (
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// addRefusedNodes tells a job of the nodes that have failed its pods. A pod that may still run is told of even if nothing waits.
func addRefusedNodes(job *view.Job, gangs []*api.PodGang) {
	var notes []string
	for _, g := range kube.Filter(gangs, func(g *api.PodGang) bool { return job.Controls(g) }) {
		for _, n := range g.Status.RefusedNodes {
			if n.Reason == api.RefusedUnreachable {
				job.Add(view.Finding{
					Cause: view.Lingering, Subject: "unreachable node " + n.Name, Detail: n.Message, Since: n.Time.Time,
					Remedy: "shut the node down, or bring it back so that its kubelet stops the pod",
				})
			} else if len(notes) < maxRefusalNotes {
				notes = append(notes, "Node "+n.Name+" is avoided, because "+n.Message)
			}
		}
	}
	if len(job.Findings) > 0 {
		job.Findings[0].Notes = append(job.Findings[0].Notes, notes...)
	}
}

const maxRefusalNotes = 5

func hasRefusedNodes(g *api.PodGang) bool { return len(g.Status.RefusedNodes) > 0 }

func notReady(model *admission.Model) []string {
	if model == nil || len(model.NotReady()) == 0 {
		return nil
	}
	return []string{"Nodes that are NotReady: " + view.Some(model.NotReady())}
}
