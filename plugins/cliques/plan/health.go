package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-grove/grove/internal/kube"
)

func count[T any](items []T, matches func(T) bool) int32 {
	var n int32
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

func all[T any](items []T, matches func(T) bool) bool {
	return !slices.ContainsFunc(items, func(item T) bool { return !matches(item) })
}

func scheduled(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }

// bad reports whether a pod is unready for another reason than that it is still initialising, or has done its work.
func bad(pod *corev1.Pod) bool {
	if kube.PodReady(pod) || kube.PodCompleted(pod) {
		return false
	}
	failedBefore := func(c corev1.ContainerStatus) bool {
		return c.LastTerminationState.Terminated != nil && c.LastTerminationState.Terminated.ExitCode != 0
	}
	return kube.PodFinished(pod) || slices.ContainsFunc(pod.Status.InitContainerStatuses, failedBefore) ||
		slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
			return failedBefore(c) || ptr.Deref(c.Started, false)
		})
}

// Ready counts the clique's pods that serve.
func (c *Clique) Ready() int32 { return count(c.Pods, kube.PodReady) }

// Available reports whether the clique's minimum is ready.
func (c *Clique) Available() bool { return c.Ready() >= c.Minimum }

// Scheduled reports whether the clique's minimum has nodes.
func (c *Clique) Scheduled() bool { return count(c.Pods, scheduled) >= c.Minimum }

// Breached reports whether less than the minimum has nodes and is either ready or initialising.
func (c *Clique) Breached() bool {
	return count(c.Pods, func(pod *corev1.Pod) bool { return scheduled(pod) && !bad(pod) }) < c.Minimum
}

// AvailableCopies counts the group's replicas in which every clique is available.
func (g *Group) AvailableCopies() int32 {
	return count(g.all(), func(members []*Clique) bool { return all(members, (*Clique).Available) })
}

// Available reports whether the group's minimum of copies is.
func (g *Group) Available() bool { return int(g.AvailableCopies()) >= g.Minimum() }

// Breached reports whether less than the group's minimum of copies is free of breached cliques.
func (g *Group) Breached() bool {
	sound := count(g.all(), func(members []*Clique) bool { return !slices.ContainsFunc(members, (*Clique).Breached) })
	return int(sound) < g.Minimum()
}

// Available reports whether each of the replica's cliques and groups is.
func (r *Replica) Available() bool {
	return all(r.Standalone, (*Clique).Available) && all(r.Groups, (*Group).Available)
}

func (l *Layout) podOutdated(c *Clique, pod *corev1.Pod) bool {
	return l.podHash(c, pod) != l.hashes[c.Template.Name]
}

// Outdated counts the clique's pods that were made from an earlier template than the set's.
func (l *Layout) Outdated(c *Clique) int32 {
	return count(c.Pods, func(pod *corev1.Pod) bool { return l.podOutdated(c, pod) })
}

// UpToDate counts the clique's pods that were made from the set's template, but for surge pods.
func (l *Layout) UpToDate(c *Clique) int32 {
	return count(c.Pods, func(pod *corev1.Pod) bool { return !l.podOutdated(c, pod) && !c.IsSurge(pod) })
}

func (l *Layout) current(c *Clique) bool { return l.Outdated(c) == 0 }

// updated reports whether the clique is available, and runs the set's template alone.
func (l *Layout) updated(c *Clique) bool { return c.Available() && l.current(c) }
