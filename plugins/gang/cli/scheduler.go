package cli

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/gang"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// leftToOtherScheduler picks the gangs, running or not, whose pods go to a scheduler that knows nothing of gangs.
func leftToOtherScheduler(g *api.PodGang) bool {
	c := meta.FindStatusCondition(g.Status.Conditions, api.ConditionScheduled)
	return c != nil && c.Reason == string(api.ReasonOtherScheduler) && g.Labels[api.LabelBackend] == ""
}

// addNoGuarantee tells a job once that it has such gangs.
func addNoGuarantee(job *view.Job, gangs []*api.PodGang) {
	i := slices.IndexFunc(gangs, func(g *api.PodGang) bool { return job.Controls(g) })
	if i >= 0 && !slices.ContainsFunc(job.Findings, func(f view.Finding) bool { return f.Cause == view.NoGuarantee }) {
		job.Add(noGuarantee(gangs[i], meta.FindStatusCondition(gangs[i].Status.Conditions, api.ConditionScheduled).Message))
	}
}

func noGuarantee(g *api.PodGang, message string) view.Finding {
	return view.Finding{
		Cause: view.NoGuarantee, Subject: "gang " + g.Name, Detail: message,
		Remedy: "if that scheduler is a profile of kube-scheduler, list it with kubectl grove install --set " + gang.OptionProfiles + "=NAME",
	}
}
