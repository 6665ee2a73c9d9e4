package plan

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
)

// planGangRestarts renews the broken replicas of the groups that have api.AnnotationGangRestart on.
func (l *Layout) planGangRestarts() {
	for _, g := range l.Groups {
		if !g.Template.RestartsWhole() {
			continue
		}
		for _, members := range g.all() {
			if slices.ContainsFunc(members, (*Clique).hasNodes) && !slices.ContainsFunc(members, func(c *Clique) bool { return c.Renew || l.Frozen(c) }) {
				l.restartIfBroken(members)
			}
		}
	}
}

// restartIfBroken needs no record. No pod gets a node before the minimum exists, so one that is missing
// has been lost. It is not replaced before the others are deleted, so an interrupted restart is taken up again.
func (l *Layout) restartIfBroken(members []*Clique) {
	for _, c := range members {
		crashed := kube.Filter(c.Pods, hasCrashed)
		if len(c.Pods)-len(crashed) >= int(c.Minimum) {
			continue
		}
		if len(c.Pods) < int(c.Minimum) {
			l.restart(members, "a pod of "+c.Name+" was lost", 0)
			return
		}
		for _, pod := range crashed {
			failures := l.failuresBefore(pod)
			if due := pod.CreationTimestamp.Add(failurePause(failures)); l.now.Before(due) {
				c.Replica.recheckAt(due)
				continue
			}
			l.restart(members, "pod "+pod.Name+" has failed, or a container of it was restarted", failures+1)
			return
		}
	}
}

// hasCrashed passes a paused pod, which would stay and so restart the others for ever.
func hasCrashed(pod *corev1.Pod) bool {
	restarted := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return c.RestartCount > 0 })
	return (ended(pod) || restarted) && !kube.Paused(pod)
}

func (l *Layout) restart(members []*Clique, cause string, failures int) {
	l.renew(members)
	for _, c := range members {
		c.sharedFailures = failures
	}
	l.Restarted = append(l.Restarted, fmt.Sprintf("replica %d of %s restarts together, because %s", members[0].Copy, members[0].Group.Name, cause))
}
