package admission

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/placement"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

type dnsName struct{ namespace, subdomain, hostname string }

func dnsNameOf(pod *corev1.Pod) dnsName {
	return dnsName{pod.Namespace, pod.Spec.Subdomain, pod.Spec.Hostname}
}

// leavingNames finds the pods that still answer to a name while they shut down.
// One that has outstayed its grace period does not count, since its node may be dead.
func leavingNames(pods []*placement.Pod, now time.Time) map[dnsName]*corev1.Pod {
	leaving := map[dnsName]*corev1.Pod{}
	for _, pod := range pods {
		p := pod.Object
		if kube.Deleting(p) && now.Before(p.DeletionTimestamp.Time) && p.Spec.NodeName != "" && p.Spec.Hostname != "" && p.Spec.Subdomain != "" && !kube.PodFinished(p) {
			leaving[dnsNameOf(p)] = p
		}
	}
	return leaving
}

// yieldToNamesake keeps a name from resolving to two pods, where a new worker could reach the old leader.
func (q *queue) yieldToNamesake(c claim) *Wait {
	for _, pod := range c.pods {
		if old := q.leaving()[dnsNameOf(pod.Object)]; old != nil {
			c.gang.recheckAt(old.DeletionTimestamp.Time)
			c.gang.InFlight = c.gang.InFlight || old.DeletionTimestamp.Sub(q.snapshot.Now) < BindTimeout
			return &Wait{Reason: api.ReasonWaitingForTurn, Message: "pod " + old.Name + " still has the hostname " + old.Spec.Hostname + " while it shuts down"}
		}
	}
	return nil
}
