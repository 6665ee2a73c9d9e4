package plan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// Role sums up the cliques that are made from one template.
type Role struct {
	Name          string
	Ready, Wanted int32
}

// Roles lists the roles in the template's order.
func (l *Layout) Roles() []Role {
	roles := make([]Role, len(l.Set.Spec.Template.Cliques))
	position := map[string]int{}
	for i := range roles {
		roles[i].Name = l.Set.Spec.Template.Cliques[i].Name
		position[roles[i].Name] = i
	}
	for _, c := range l.Cliques {
		role := &roles[position[c.Template.Name]]
		role.Ready, role.Wanted = role.Ready+c.Ready(), role.Wanted+c.Size
	}
	return roles
}

// availability describes the workload rather than the last pass: what is ready, and the worst thing that is wrong.
func (l *Layout) availability(problems Problems) kube.Condition {
	var roles []string
	for _, role := range l.Roles() {
		roles = append(roles, fmt.Sprintf("%s %d/%d", role.Name, role.Ready, role.Wanted))
	}
	if l.Set.Spec.Suspend {
		return kube.Condition{Type: api.ConditionAvailable, Reason: api.ReasonSuspended, Message: "spec.suspend is set"}
	}
	reason, worst := l.worst(problems)
	condition := kube.Condition{Type: api.ConditionAvailable, Reason: reason, Message: "ready: " + strings.Join(roles, ", ")}
	if worst != "" {
		condition.Message = worst + "; " + condition.Message
	}
	if l.AvailableReplicas() == l.Set.Spec.Replicas {
		condition.True, condition.Reason = true, "MinimumReady"
	}
	return condition
}

func (l *Layout) worst(problems Problems) (reason, message string) {
	for _, c := range l.Cliques {
		for _, pod := range c.Pods {
			if crash := kube.PodCrash(pod); crash != nil {
				return api.ReasonCrashing, fmt.Sprintf("pod %s: %s", pod.Name, crash)
			}
		}
	}
	if len(problems) > 0 {
		return problems[0].Reason, problems[0].Message
	}
	// These pass by themselves, or only point at another gang.
	passing := []gangapi.Reason{gangapi.ReasonReleased, gangapi.ReasonPodsMissing, gangapi.ReasonWaitingForBase, gangapi.ReasonWaitingForTurn}
	for _, g := range l.Gangs {
		if live := l.Observed.Gangs[g.Name]; live != nil {
			if wait := live.Status.Waiting(); wait != nil && !slices.Contains(passing, gangapi.Reason(wait.Reason)) {
				return wait.Reason, fmt.Sprintf("gang %s: %s", g.Name, wait.Message)
			}
		}
	}
	if waiting := l.AwaitingParents(); len(waiting) > 0 {
		return api.ReasonStarting, fmt.Sprintf("%s starts after %s", waiting[0].Name, l.UnreadyParents(waiting[0])[0].Name)
	}
	if l.Turn != nil {
		return api.ReasonUpdating, "updating replica " + l.Turn.Name
	}
	return api.ReasonStarting, ""
}

// AwaitingParents returns the cliques that have a pod on a node which waits for a parent.
func (l *Layout) AwaitingParents() []*Clique {
	var waiting []*Clique
	for _, c := range l.Cliques {
		if slices.ContainsFunc(c.Pods, podspec.AwaitsParents) && len(l.UnreadyParents(c)) > 0 {
			waiting = append(waiting, c)
		}
	}
	return waiting
}
