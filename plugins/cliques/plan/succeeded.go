package plan

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// A pod that was allowed to succeed, and did, has done its work until the template changes. Its index is
// taken off the clique's size and minimum, so that nothing waits for it, replaces it or sees a breach in it.

// findSucceeded adds the pods that have succeeded to those that the status remembers, which may be gone.
func (l *Layout) findSucceeded(c *Clique) {
	live := l.Live(c)
	if live == nil {
		return
	}
	c.succeededHash = l.cliqueHash(c)
	var indexes []int
	// Under OnDelete, deleting a pod is the only way to have it run again.
	if stored := live.Status.Succeeded; stored != nil && stored.PodTemplateHash == c.succeededHash && l.Set.Spec.Rolls() {
		for _, index := range stored.Indexes {
			indexes = append(indexes, int(index))
		}
	}
	for _, pod := range l.Observed.Pods[c.Name] {
		if kube.PodCompleted(pod) && !kube.Deleting(pod) && metav1.IsControlledBy(pod, live) && l.podHash(c, pod) == c.succeededHash {
			indexes = append(indexes, podIndex(pod))
		}
	}
	if indexes = kube.Filter(indexes, func(index int) bool { return index >= 0 && index < int(c.Size) }); len(indexes) > 0 {
		c.succeeded = sets.New(indexes...)
		c.Size, c.Minimum = c.Size-c.Succeeded(), max(c.Minimum-c.Succeeded(), 0)
	}
}

// Succeeded counts the indexes whose pod has.
func (c *Clique) Succeeded() int32 { return int32(len(c.succeeded)) }

// firstSurgeIndex follows those of the pods that run, and of those that have succeeded.
func (c *Clique) firstSurgeIndex() int { return int(c.Size + c.Succeeded()) }

func (c *Clique) succeededStatus() *api.SucceededPods {
	if len(c.succeeded) == 0 {
		return nil
	}
	status := &api.SucceededPods{PodTemplateHash: c.succeededHash}
	for _, index := range sets.List(c.succeeded) {
		status.Indexes = append(status.Indexes, int32(index))
	}
	return status
}
