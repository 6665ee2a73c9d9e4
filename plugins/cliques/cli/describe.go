package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/plan"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
)

// upstreamFinalizer marks a set that NVIDIA's operator runs. We add no finalizer.
const upstreamFinalizer = "grove.io/podcliqueset.grove.io"

func describe(set *api.PodCliqueSet, observed *plan.Observed, now time.Time) *view.Job {
	j := &view.Job{
		Object: set, Kind: api.KindSet, Namespace: set.Namespace, Name: set.Name,
		Replicas: view.Count{Wanted: set.Spec.Replicas},
		Tree:     &view.Node{Name: "podcliqueset/" + set.Name, Created: set.CreationTimestamp.Time},
		Owns:     func(pod *corev1.Pod) bool { return pod.Labels[api.LabelSetReplica] != "" },
		RoleOf:   func(pod *corev1.Pod) string { return roleOf(set, pod) },
		Foreign:  slices.Contains(set.Finalizers, upstreamFinalizer),
	}
	valid := meta.FindStatusCondition(set.Status.Conditions, api.ConditionValid)
	caughtUp := ptr.Deref(set.Status.ObservedGeneration, 0) == set.Generation
	j.Seen = caughtUp || (valid != nil && valid.ObservedGeneration == set.Generation)

	var layout *plan.Layout
	err := plan.Check(set)
	if err == nil && j.Seen && valid != nil && valid.Reason == api.ReasonMissingKind {
		err = errors.New(valid.Message)
	}
	if err == nil {
		layout, err = plan.NewLayout(set, observed, now)
	}
	if err != nil {
		describeInvalid(j, observed, err)
	} else {
		describeLayout(j, layout)
		j.Seen = j.Seen && (j.Foreign || layout.Seen())
		j.Done = j.Seen && j.Updating == "" && !set.Spec.Suspend && j.Replicas.Ready == j.Replicas.Wanted && set.Status.AvailableReplicas == j.Replicas.Wanted
	}
	for _, pods := range observed.Pods {
		j.Remaining += len(pods)
	}

	switch {
	case kube.Deleting(set):
		j.State, j.Stalled, j.Done = view.Deleting, "", false
	case kube.Paused(set):
		j.State, j.Stalled = view.Paused, ""
		j.Add(view.PausedFinding(set.Namespace, "podcliqueset", set.Name))
	}
	j.Tree.Status, j.Pods, j.GPUs = string(j.State), j.Tree.Pods, j.Tree.GPUs
	return j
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
		pods = append(pods, observed.Pods[clique.Name]...)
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
	j.Groups = map[string][]string{}
	for _, group := range l.Set.Spec.Template.ScalingGroups {
		j.Groups[group.Name] = group.CliqueNames
	}
	j.Updating = updating(l)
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
	case l.Set.Spec.Suspend:
		j.State = view.Suspended
	case j.Replicas.Wanted == 0:
		j.State = view.Idle
	case available && crashing:
		j.State = view.Degraded
	case j.Updating != "" && !crashing:
		j.State = view.Updating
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

// roleOf goes by the clique's name, and so knows pods that appear later.
func roleOf(set *api.PodCliqueSet, pod *corev1.Pod) string {
	parent := set.Name + "-" + pod.Labels[api.LabelSetReplica]
	if group := pod.Labels[api.LabelGroup]; group != "" {
		parent = group + "-" + pod.Labels[api.LabelGroupReplica]
	}
	return strings.TrimPrefix(pod.Labels[api.LabelClique], parent+"-")
}

// updating leaves surge pods out.
func updating(l *plan.Layout) string {
	if l.Turn == nil {
		return ""
	}
	var current, wanted int32
	for _, c := range l.Cliques {
		if c.Group == nil || int(c.Copy) < len(c.Group.Copies) {
			current, wanted = current+min(l.UpToDate(c), c.Size), wanted+c.Size
		}
	}
	return fmt.Sprintf("%d of %d up to date", current, wanted)
}

func hasGatedPod(c *plan.Clique) bool {
	return slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return podspec.Gated(&pod.Spec) })
}

// stalled says what only a reconciler can move on.
func stalled(l *plan.Layout) string {
	if l.Turn != nil {
		return "only a reconciler carries its update on"
	}
	for _, c := range l.Cliques {
		if slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodFailed }) {
			return "only a reconciler replaces the failed pods of " + c.Name
		}
		if len(c.Pods) != int(c.Size) && (l.Live(c) == nil || !l.Frozen(c)) {
			return fmt.Sprintf("%s has %s where %d are wanted", c.Name, view.Plural(len(c.Pods), "pod"), c.Size)
		}
	}
	if slices.ContainsFunc(l.Cliques, hasGatedPod) {
		return "only a reconciler lifts its pods' gates"
	}
	for _, c := range l.Cliques {
		if slices.ContainsFunc(c.Pods, func(pod *corev1.Pod) bool {
			return pod.Spec.NodeName == "" && pod.Annotations[gangapi.AnnotationPromisedNode] != ""
		}) {
			return "only a reconciler takes back a release that the scheduler does not honour"
		}
		if slices.ContainsFunc(c.Pods, podspec.AwaitsParents) {
			return "the pods of " + c.Name + " start only when a reconciler has seen their parents ready"
		}
	}
	return ""
}
