package plan

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
)

// A pod that was allowed to succeed, and did, has done its work until the template changes. Its index is
// taken off the clique's size and minimum, so that nothing waits for it, replaces it or sees a breach in it.
// An index that is scaled in is taken off nothing, and is still remembered for when the clique grows again.

// findSucceeded adds the pods that have succeeded to those that the status remembers, which may be gone.
func (l *Layout) findSucceeded(c *Clique) {
	live := l.Live(c)
	if live == nil {
		return
	}
	c.succeededHash = l.cliqueHash(c)
	c.succeeded = sets.New[int]()
	var beyond []int
	// Under OnDelete, deleting a pod is the only way to have it run again.
	if stored := live.Status.Succeeded; stored != nil && stored.PodTemplateHash == c.succeededHash && l.Set.Spec.Rolls() {
		c.succeeded.Insert(convert[int](stored.Indexes)...)
		beyond = convert[int](stored.BeyondSize)
	}
	size, unfinished := int(c.Size), 0
	c.fullSize = size
	for _, pod := range l.Observed.Pods[c.Name] {
		switch index := podIndex(pod); {
		case kube.Deleting(pod) || !metav1.IsControlledBy(pod, live) || c.succeeded.Has(index):
		case !kube.PodCompleted(pod) || l.podHash(c, pod) != c.succeededHash || index < 0:
			unfinished++
		case index < size:
			c.succeeded.Insert(index)
		case c.Group != nil || !l.cliqueBegun(c):
			// Not a surge pod, but one that scaling in kept in the place of a lower index.
			c.succeeded.Insert(index)
			beyond = append(beyond, index)
		}
	}
	for index := range c.succeeded {
		if index >= 0 && index < size {
			c.done++
		}
	}
	beyond = kube.Filter(sets.List(sets.New(beyond...)), func(index int) bool { return index >= size })
	c.beyond = beyond[:min(len(beyond), max(size-int(c.done)-unfinished, 0))]
	c.done += int32(len(c.beyond))
	c.Size, c.Minimum = c.Size-c.done, max(c.Minimum-c.done, 0)
}

func convert[To, From int | int32](indexes []From) (converted []To) {
	for _, index := range indexes {
		converted = append(converted, To(index))
	}
	return converted
}

// Succeeded counts the clique's places whose pod has.
func (c *Clique) Succeeded() int32 { return c.done }

// completed reports whether the pod has succeeded, and has not been scaled in.
func (c *Clique) completed(pod *corev1.Pod) bool {
	index := podIndex(pod)
	return kube.PodCompleted(pod) && c.succeeded.Has(index) && (index < c.fullSize || slices.Contains(c.beyond, index))
}

// firstSurgeIndex follows those of the pods that run, and of those that have succeeded.
func (c *Clique) firstSurgeIndex() int { return int(c.Size + c.Succeeded()) }

func (c *Clique) succeededStatus() *api.SucceededPods {
	if len(c.succeeded) == 0 {
		return nil
	}
	return &api.SucceededPods{PodTemplateHash: c.succeededHash, Indexes: convert[int32](sets.List(c.succeeded)), BeyondSize: convert[int32](c.beyond)}
}
