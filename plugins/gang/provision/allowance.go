package provision

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/quota"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// maxPlaceholders is for each namespace, so that none can use up another's.
const maxPlaceholders = 1000

// allowance is what a gang may ask for.
type allowance struct {
	quotas []*corev1.ResourceQuota
	left   quota.Cost
}

// cost is what the pods that do not exist yet would add to the use of the quotas.
func (n need) cost(quotas []*corev1.ResourceQuota) (cost quota.Cost) {
	for _, s := range n {
		if s.sample.Name == "" {
			cost = cost.Plus(quota.Of(s.sample, quotas), int(s.count))
		}
	}
	return cost
}

func (a allowance) holds(n need) bool { return n.cost(a.quotas).Exceeds(a.left) == nil }

// cut returns as many of the first pods as the quota has room for, up to a limit.
func (a allowance) cut(n need, limit int64) (kept need) {
	for _, s := range n {
		s.count = min(s.count, limit-kept.pods())
		if s.count > 0 && s.sample.Name == "" {
			s.count = int64(a.left.Plus(kept.cost(a.quotas), -1).Holds(quota.Of(s.sample, a.quotas), int(s.count)))
		}
		if s.count > 0 {
			kept = append(kept, s)
		}
	}
	return kept
}

// quotaLeft is what the namespace's quota has left. A gang that waits holds none, so each by itself would seem to fit:
// one that begins to ask must fit beside the minimums that ask already, and pods above a minimum beside all that ask.
func (r *reconciler) quotaLeft(ctx context.Context, g *api.PodGang, begins bool) (allowance, error) {
	var quotas corev1.ResourceQuotaList
	if err := r.env.Client.List(ctx, &quotas, client.InNamespace(g.Namespace)); err != nil {
		return allowance{}, err
	}
	a := allowance{quotas: kube.Pointers(quotas.Items)}
	if a.left = quota.Unused(a.quotas); len(a.quotas) == 0 || !begins && !whole(g) {
		return a, nil
	}
	var gangs api.PodGangList
	if err := r.env.Client.List(ctx, &gangs, client.InNamespace(g.Namespace)); err != nil {
		return a, err
	}
	for _, other := range kube.Pointers(gangs.Items) {
		if other.UID != g.UID && recordOf(other).asking() && !kube.Paused(other) && (whole(g) || !whole(other)) {
			theirs, err := r.need(ctx, other)
			if err != nil {
				return a, err
			}
			a.left = a.left.Plus(theirs.cost(a.quotas), -1)
		}
	}
	return a, nil
}
