package queue

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/kube"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/queue/api"
)

// tally sums up gangs by their queues.
type tally struct {
	cluster map[string]load
	local   map[types.NamespacedName]load
}

// load is the gangs of one queue, and what they are charged.
type load struct {
	api.Workloads
	usage cohort.Usage
}

func newTally() *tally {
	return &tally{cluster: map[string]load{}, local: map[types.NamespacedName]load{}}
}

func (t *tally) add(gang *gangapi.PodGang) {
	standing := gang.Status.Queue
	usage, local := cohort.UsageOf(standing.Usage), types.NamespacedName{Namespace: gang.Namespace, Name: standing.LocalQueue}
	t.cluster[standing.ClusterQueue] = t.cluster[standing.ClusterQueue].plus(standing, usage)
	t.local[local] = t.local[local].plus(standing, usage)
}

func (l load) plus(standing *gangapi.QueueStatus, usage cohort.Usage) load {
	switch {
	case standing.Admitted():
		l.AdmittedWorkloads++
		l.ReservingWorkloads++
	case len(standing.Pending) > 0:
		l.PendingWorkloads++
	}
	l.usage = l.usage.Plus(usage, 1)
	return l
}

// planStatuses returns a change for each object whose status is out of date.
func planStatuses(objects cohort.Objects, locals []*api.LocalQueue, counted *tally, now time.Time) (changes []statusChange) {
	forest, groups := cohort.Build(objects), map[string][]api.ResourceGroup{}
	for _, q := range objects.ClusterQueues {
		forest.Queue(q.Name).Charge(counted.cluster[q.Name].usage, 1)
		groups[q.Name] = q.Spec.ResourceGroups
	}
	for _, q := range objects.ClusterQueues {
		if s := clusterQueueStatus(q, forest.Queue(q.Name), counted.cluster[q.Name], now); !kube.Same(s, q.Status) {
			fields := queueFields(s.Workloads, s.Conditions, s.FlavorsUsage)
			fields["fairSharing"] = s.FairSharing
			changes = append(changes, statusChange{q, fields})
		}
	}
	for _, q := range locals {
		parent := q.Spec.ClusterQueue
		if s := localQueueStatus(q, forest.Queue(parent), groups[parent], counted.local[client.ObjectKeyFromObject(q)], now); !kube.Same(s, q.Status) {
			changes = append(changes, statusChange{q, queueFields(s.Workloads, s.Conditions, s.FlavorsUsage)})
		}
	}
	for _, c := range objects.Cohorts {
		if share := shareOf(forest.Cohort(c.Name)); !kube.Same(share, c.Status.FairSharing) {
			changes = append(changes, statusChange{c, map[string]any{"fairSharing": share}})
		}
	}
	return changes
}

// queueFields are those that both kinds of queue have. What is nil is removed.
func queueFields[Flavor any](counts api.Workloads, conditions []metav1.Condition, usage []Flavor) map[string]any {
	return map[string]any{
		"pendingWorkloads": counts.PendingWorkloads, "reservingWorkloads": counts.ReservingWorkloads, "admittedWorkloads": counts.AdmittedWorkloads,
		"conditions": conditions, "flavorsReservation": usage, "flavorsUsage": usage,
	}
}

func clusterQueueStatus(q *api.ClusterQueue, node *cohort.Node, l load, now time.Time) api.ClusterQueueStatus {
	var flavors []api.FlavorUsage
	for _, amounts := range byFlavor(q.Spec.ResourceGroups, l.usage) {
		flavor := api.FlavorUsage{Name: amounts[0].Flavor}
		for _, a := range amounts {
			flavor.Resources = append(flavor.Resources, api.ResourceUsage{
				Name: a.Resource, Total: kube.QuantityOf(a.Resource, a.Value), Borrowed: kube.QuantityOf(a.Resource, node.Borrowed(a.Pair)),
			})
		}
		flavors = append(flavors, flavor)
	}
	return api.ClusterQueueStatus{
		Workloads: l.Workloads, Conditions: withActive(q.Status.Conditions, node.Inactive, q.Generation, now),
		FlavorsReservation: flavors, FlavorsUsage: flavors, FairSharing: shareOf(node),
	}
}

// localQueueStatus takes the node and the groups of the ClusterQueue, which are nil if there is none.
func localQueueStatus(q *api.LocalQueue, parent *cohort.Node, groups []api.ResourceGroup, l load, now time.Time) api.LocalQueueStatus {
	var flavors []api.LocalQueueFlavorUsage
	for _, amounts := range byFlavor(groups, l.usage) {
		flavor := api.LocalQueueFlavorUsage{Name: amounts[0].Flavor}
		for _, a := range amounts {
			flavor.Resources = append(flavor.Resources, api.LocalQueueResourceUsage{Name: a.Resource, Total: kube.QuantityOf(a.Resource, a.Value)})
		}
		flavors = append(flavors, flavor)
	}
	status := q.Status
	status.Workloads, status.FlavorsReservation, status.FlavorsUsage = l.Workloads, flavors, flavors
	status.Conditions = withActive(q.Status.Conditions, localProblem(q, parent), q.Generation, now)
	return status
}

func localProblem(q *api.LocalQueue, parent *cohort.Node) *cohort.Problem {
	switch {
	case q.Spec.StopPolicy.Stopped():
		return &cohort.Problem{Reason: api.ReasonStopped, Message: "spec.stopPolicy is " + string(q.Spec.StopPolicy)}
	case q.Spec.ClusterQueue == "":
		return &cohort.Problem{Reason: api.ReasonClusterQueueDoesNotExist, Message: "spec.clusterQueue is not set"}
	case parent == nil:
		return &cohort.Problem{Reason: api.ReasonClusterQueueDoesNotExist, Message: "spec.clusterQueue: there is no ClusterQueue " + q.Spec.ClusterQueue}
	case parent.Inactive != nil:
		return &cohort.Problem{Reason: api.ReasonClusterQueueIsInactive, Message: "ClusterQueue " + parent.Name + " is inactive: " + parent.Inactive.Message}
	}
	return nil
}

// withActive leaves conditions, which are the cache's, as they are.
func withActive(conditions []metav1.Condition, problem *cohort.Problem, generation int64, now time.Time) []metav1.Condition {
	active := kube.Condition{Type: api.ConditionActive, True: true, Reason: api.ReasonReady, Message: "The queue admits jobs"}
	if problem != nil {
		active = kube.Condition{Type: api.ConditionActive, Reason: problem.Reason, Message: problem.Message}
	}
	conditions = slices.Clone(conditions)
	kube.SetCondition(&conditions, active, generation, now)
	return conditions
}

func shareOf(node *cohort.Node) *api.FairSharingStatus {
	if !node.Fair() {
		return nil
	}
	return &api.FairSharingStatus{WeightedShare: node.WeightedShare()}
}

// byFlavor lists the use of everything that has quota, in the order of the spec, and then
// what running jobs still use of quota that has been removed.
func byFlavor(groups []api.ResourceGroup, usage cohort.Usage) (flavors [][]cohort.Amount) {
	index := map[string]int{}
	set := func(amount cohort.Amount) {
		i, known := index[amount.Flavor]
		if !known {
			i = len(flavors)
			index[amount.Flavor], flavors = i, append(flavors, nil)
		}
		if j := slices.IndexFunc(flavors[i], func(a cohort.Amount) bool { return a.Pair == amount.Pair }); j >= 0 {
			flavors[i][j] = amount
		} else {
			flavors[i] = append(flavors[i], amount)
		}
	}
	for _, group := range groups {
		for _, flavor := range group.Flavors {
			for _, quota := range flavor.Resources {
				set(cohort.Amount{Pair: cohort.Pair{Flavor: flavor.Name, Resource: quota.Name}})
			}
		}
	}
	for _, amount := range usage {
		set(amount)
	}
	return flavors
}
