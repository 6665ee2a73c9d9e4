package cli

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// findings explains everything but gated pods, which are the gang plugin's to explain.
func findings(l *plan.Layout) []view.Finding {
	set := l.Set
	found := append(misnested(set), refusals(set)...)
	if set.Spec.Suspend {
		found = append(found, view.Finding{
			Cause: view.Held, Subject: "job " + set.Name, Detail: "it is suspended",
			Remedy: fmt.Sprintf("kubectl grove job resume %s -n %s", set.Name, set.Namespace),
		})
	}
	if looming := slices.Concat(l.Terminated, l.Looming); len(looming) > 0 {
		next := slices.MinFunc(looming, func(a, b plan.Termination) int { return a.At.Compare(b.At) })
		found = append(found, view.Finding{
			Cause: view.Breach, Subject: next.Culprit,
			Detail: fmt.Sprintf("unless it recovers, all pods of %s are replaced at %s", next.Victim, next.At.UTC().Format(time.RFC3339)),
			Remedy: "the time is set by spec.template.terminationDelay",
		})
	}
	if set.Spec.Replicas == 0 {
		found = append(found, view.Finding{
			Cause: view.Held, Subject: "job " + set.Name, Detail: "spec.replicas is 0, which is also its default, so no pods are wanted",
			Remedy: fmt.Sprintf("kubectl scale -n %s podcliqueset %s --replicas=1", set.Namespace, set.Name),
		})
	}
	roles := map[string][]*plan.Clique{}
	for _, c := range l.Cliques {
		roles[c.Template.Name] = append(roles[c.Template.Name], c)
		if live := l.Live(c); live != nil && kube.Paused(live) {
			found = append(found, view.PausedFinding(set.Namespace, "podclique", c.Name))
		}
	}
	for _, role := range l.Roles() {
		found = append(found, roleFindings(l, role.Name, roles[role.Name])...)
	}
	return found
}

// misnested relays the one verdict on a spec that takes its topology binding to reach.
func misnested(set *api.PodCliqueSet) []view.Finding {
	c := meta.FindStatusCondition(set.Status.Conditions, api.ConditionValid)
	if c == nil || c.Status != metav1.ConditionFalse || c.ObservedGeneration != set.Generation || !set.Constrained() {
		return nil
	}
	return []view.Finding{{
		Cause: view.Misconfigured, Subject: "job " + set.Name, Detail: c.Message, Since: c.LastTransitionTime.Time,
		Remedy: "constraints cannot be edited, so delete the job and create it again",
	}}
}

func refusals(set *api.PodCliqueSet) []view.Finding {
	c := meta.FindStatusCondition(set.Status.Conditions, api.ConditionChildrenCreated)
	if c == nil || c.Status != metav1.ConditionFalse || c.ObservedGeneration != set.Generation {
		return nil
	}
	var f view.Finding
	switch c.Reason {
	case api.ReasonRefused:
		f = view.RefusedFinding()
	case api.ReasonMissingReference:
		f = view.Finding{Cause: view.Misconfigured, Remedy: "create it; the job looks for it again"}
	case api.ReasonNotAllowed:
		f = view.Finding{Cause: view.Misconfigured, Remedy: "resourceSharing cannot be edited, so to name another template, delete the job and create it again"}
	case api.ReasonWaitingForQuota, api.ReasonOverQuota:
		f = view.QuotaFinding(set.Namespace, c.Reason == api.ReasonOverQuota)
	default:
		return nil
	}
	f.Subject, f.Detail, f.Since = "job "+set.Name, c.Message, c.LastTransitionTime.Time
	return []view.Finding{f}
}

func roleFindings(l *plan.Layout, role string, cliques []*plan.Clique) []view.Finding {
	var pods []*corev1.Pod
	var parents []string
	var waiting, outdated int
	surgeWaits := false
	order := view.Finding{Cause: view.StartOrder}
	for _, c := range cliques {
		pods = append(pods, c.Pods...)
		outdated += int(l.Outdated(c))
		for _, pod := range c.Pods {
			surgeWaits = surgeWaits || (c.IsSurge(pod) && pod.Spec.NodeName == "")
			if pod.Spec.NodeName != "" && podspec.AwaitsParents(pod) && kube.PodCrash(pod) == nil {
				if waiting++; waiting == 1 {
					order.Since = pod.CreationTimestamp.Time
					order.Remedy = fmt.Sprintf("see kubectl logs -n %s %s -c %s", pod.Namespace, pod.Name, podspec.Waiter)
				}
				for _, parent := range l.UnreadyParents(c) {
					if text := fmt.Sprintf("%s (%d of %d ready)", parent.Name, parent.Ready(), parent.Minimum); !slices.Contains(parents, text) {
						parents = append(parents, text)
					}
				}
			}
		}
	}

	found := view.PodFindings(role, pods)
	if waiting > 0 {
		order.Subject, order.Detail = view.Plural(waiting, "pod")+" of role "+role, "the parents are ready, and the init container has yet to see that"
		if len(parents) > 0 {
			order.Detail, order.Remedy = "starts after "+view.Some(parents), "they start as soon as that is ready"
		}
		found = append(found, order)
	}
	if outdated > 0 {
		f := view.Finding{Cause: view.Outdated, Subject: view.Plural(outdated, "pod") + " of role " + role, Detail: "made from an earlier template"}
		if f.Remedy = "the update strategy is OnDelete: delete them to have them replaced"; l.Set.Spec.Rolls() {
			f.Remedy = "the update goes on as new pods become ready; spec.updateStrategy.rollingUpdate sets its pace"
		}
		if surgeWaits {
			f.Notes = []string{"A surge pod has no node. Without room for it, set maxSurge to 0, which replaces pods in place"}
		}
		found = append(found, f)
	}
	return found
}
