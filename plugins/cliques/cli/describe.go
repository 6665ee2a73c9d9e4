package cli

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
)

// upstreamFinalizer marks a set that NVIDIA's operator runs. We add no finalizer.
const upstreamFinalizer = "grove.io/podcliqueset.grove.io"

func describe(set *api.PodCliqueSet, observed *plan.Observed) *view.Job {
	j := &view.Job{
		Object: set, Kind: api.KindSet, Namespace: set.Namespace, Name: set.Name,
		Replicas: view.Count{Wanted: set.Spec.Replicas},
		Tree:     &view.Node{Name: "podcliqueset/" + set.Name, Created: set.CreationTimestamp.Time},
		Foreign:  slices.Contains(set.Finalizers, upstreamFinalizer),
	}
	valid := meta.FindStatusCondition(set.Status.Conditions, api.ConditionValid)
	caughtUp := ptr.Deref(set.Status.ObservedGeneration, 0) == set.Generation
	j.Seen = caughtUp || (valid != nil && valid.ObservedGeneration == set.Generation)

	var layout *plan.Layout
	err := plan.Check(set)
	if err == nil {
		layout, err = plan.NewLayout(set, observed)
	}
	if err != nil {
		describeInvalid(j, observed, err)
	} else {
		layout.Survey()
		describeLayout(j, layout)
		j.Done = caughtUp && j.Replicas.Ready == j.Replicas.Wanted && set.Status.AvailableReplicas == j.Replicas.Wanted
	}

	switch {
	case kube.Deleting(set):
		j.State, j.Stalled, j.Done = view.Deleting, "", false
	case kube.Paused(set):
		j.State, j.Stalled = view.Paused, ""
		j.Add(paused(set.Namespace, "podcliqueset", set.Name))
	}
	j.Tree.Status, j.Pods, j.GPUs = string(j.State), j.Tree.Pods, j.Tree.GPUs
	return j
}

func paused(namespace, kind, name string) view.Finding {
	return view.Finding{
		Cause: view.Held, Subject: kind + " " + name, Detail: "it is annotated " + kube.AnnotationPaused + ", so reconcilers leave it alone",
		Remedy: fmt.Sprintf("kubectl annotate -n %s %s %s %s-", namespace, kind, name, kube.AnnotationPaused),
	}
}

// describeInvalid still shows the pods, which go on running.
func describeInvalid(j *view.Job, observed *plan.Observed, cause error) {
	j.State = view.Invalid
	j.Add(view.Finding{
		Cause: view.Misconfigured, Subject: "job " + j.Name, Detail: cause.Error(),
		Remedy: "correct that; until then its pods are left as they are",
	})
	var pods []*corev1.Pod
	for _, clique := range observed.Cliques {
		pods = append(pods, observed.Pods[clique.UID]...)
	}
	slices.SortFunc(pods, kube.ComparePods)
	for _, pod := range pods {
		j.Tree.Append(view.PodNode(pod))
	}
}

func describeLayout(j *view.Job, l *plan.Layout) {
	j.Replicas.Ready = l.AvailableReplicas()
	for _, replica := range l.Replicas {
		j.Tree.Append(replicaNode(l, replica))
	}
	for _, role := range l.Roles() {
		j.Roles = append(j.Roles, view.Role{Name: role.Name, Pods: view.Count{Ready: role.Ready, Wanted: role.Wanted}})
	}
	j.Scheduled = true
	for _, g := range l.Gangs {
		for _, c := range g.Cliques {
			j.Scheduled = j.Scheduled && (g.Base != nil || c.Scheduled())
		}
		if slices.ContainsFunc(g.Cliques, hasGatedPod) {
			j.Gangs = append(j.Gangs, g.Name)
		}
	}
	j.Add(findings(l)...)
	j.Stalled = stalled(l)

	crashing := slices.ContainsFunc(j.Findings, func(f view.Finding) bool { return f.Cause == view.Crash })
	switch available := j.Replicas.Ready == j.Replicas.Wanted; {
	case j.Replicas.Wanted == 0:
		j.State = view.Idle
	case available && crashing:
		j.State = view.Degraded
	case available:
		j.State = view.Running
	case crashing:
		j.State = view.Crashing
	case j.Scheduled:
		j.State = view.Starting
	default:
		j.State = view.Waiting
	}
}

func hasGatedPod(c *plan.Clique) bool {
	return slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return podspec.Gated(&pod.Spec) })
}

// stalled says what only a reconciler can move on.
func stalled(l *plan.Layout) string {
	for _, c := range l.Cliques {
		if len(c.Pods) != int(c.Size) && (l.Live(c) == nil || !l.Frozen(c)) {
			return fmt.Sprintf("%s has %s where %d are wanted", c.Name, view.Plural(len(c.Pods), "pod"), c.Size)
		}
	}
	if slices.ContainsFunc(l.Cliques, hasGatedPod) {
		return "only a reconciler lifts its pods' gates"
	}
	for _, c := range l.Cliques {
		if slices.ContainsFunc(c.Pods, podspec.AwaitsParents) {
			return "the pods of " + c.Name + " start only when a reconciler has seen their parents ready"
		}
	}
	return ""
}
