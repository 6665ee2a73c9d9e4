package admission

import (
	"math"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/kube"
	queueapi "github.com/kubectl-grove/grove/plugins/queue/api"
)

// history is what a LocalQueue has used of its ClusterQueue.
type history struct {
	weight float64
	// used is by resource, as a part of the most that the ClusterQueue can have, so that bytes of memory do not drown GPUs.
	used, maximum map[corev1.ResourceName]float64
	// present is how much the present use will count in the next sample.
	present float64
}

func (c *clusterQueue) goesByHistory() bool {
	return c.Spec.AdmissionScope.AdmissionMode == queueapi.UsageBasedAdmissionFairSharing
}

func consumed(local *queueapi.LocalQueue) corev1.ResourceList {
	if sharing := local.Status.FairSharing; sharing != nil && sharing.AdmissionFairSharingStatus != nil {
		return sharing.AdmissionFairSharingStatus.ConsumedResources
	}
	return nil
}

// historyOf counts the present use as well, or one LocalQueue would get all that comes free between two samples.
func (q *queue) historyOf(queue *clusterQueue, name key) *history {
	h := &history{weight: 1, used: map[corev1.ResourceName]float64{}, maximum: map[corev1.ResourceName]float64{}}
	h.present = 1 - math.Exp2(-queue.times.SampleEvery().Seconds()/queue.times.UsageHalfLife.Seconds())
	for _, group := range queue.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, resource := range group.CoveredResources {
				h.maximum[resource] += float64(queue.at[atPresent].Maximum(cohort.Pair{Flavor: flavor.Name, Resource: resource}))
			}
		}
	}
	if local := q.teams.localQueues[name]; local != nil {
		h.weight = local.Spec.FairSharing.WeightOrDefault()
		for resource, amount := range consumed(local) {
			// Whole units would round half a GPU up.
			unit := kube.QuantityOf(resource, 1)
			h.used[resource] = amount.AsApproximateFloat64() / unit.AsApproximateFloat64()
		}
	}
	var usage cohort.Usage
	for g := range queue.admitted {
		if g.object.Namespace == name.Namespace && g.route.localQueue == name.Name {
			usage = usage.Plus(g.route.usage, 1)
		}
	}
	h.use(usage)
	return h
}

func (h *history) use(usage cohort.Usage) {
	for _, amount := range usage {
		h.used[amount.Resource] += h.present * float64(amount.Value)
	}
}

// score is lowest for the LocalQueue that goes first.
func (h *history) score() (score float64) {
	for resource, used := range h.used {
		if used > 0 && h.maximum[resource] > 0 {
			score = max(score, used/(h.maximum[resource]*h.weight))
		}
	}
	return score
}
