package job

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	queueapi "github.com/kubectl-grove/grove/plugins/queue/api"
)

// ErrNoQueues means that the cluster does not serve the kinds of queue.
var ErrNoQueues = errors.New("this cluster does not serve queues at kueue.x-k8s.io/v1beta2; run kubectl grove install --enable queue, or upgrade Kueue if it is installed")

// ReadQueues returns the ClusterQueues by name. For a user who may not list those, it returns the namespace's LocalQueues.
// The numbers come from the PodGangs, since the queues' own statuses are only as fresh as the last reconciler
// of the whole cluster. Those statuses stand in beside Kueue, and where the gangs may not be read.
func ReadQueues(ctx context.Context, reader client.Reader, namespace string) ([]*view.Queue, error) {
	queues, err := readQueues(ctx, reader, namespace)
	if err != nil || len(queues) == 0 {
		return queues, err
	}
	off, err := install.QueuesAreOff(ctx, reader)
	for _, q := range queues {
		if off && q.State != view.QueueDeleting {
			q.State, q.Problem = view.QueueDisabled, QueuesOff
		}
	}
	return queues, err
}

// QueuesOff is what to say where queues exist, and nothing enforces them.
const QueuesOff = "the queue plugin is off, so queues have no effect on jobs; see kubectl grove check, or run kubectl grove install --enable queue"

func readQueues(ctx context.Context, reader client.Reader, namespace string) ([]*view.Queue, error) {
	var clusterQueues queueapi.ClusterQueueList
	switch err := reader.List(ctx, &clusterQueues); {
	case kube.Absent(err):
		return nil, ErrNoQueues
	case kube.Denied(err):
		return readLocalQueues(ctx, reader, namespace)
	case err != nil:
		return nil, fmt.Errorf("list ClusterQueues: %w", err)
	case len(clusterQueues.Items) == 0:
		return nil, nil
	}
	var (
		cohorts     queueapi.CohortList
		flavors     queueapi.ResourceFlavorList
		topologies  queueapi.TopologyList
		localQueues queueapi.LocalQueueList
	)
	gangs, recorded, err := readQueuedGangs(ctx, reader, "")
	if err != nil {
		return nil, err
	}
	for _, list := range []client.ObjectList{&cohorts, &flavors, &topologies} {
		if err := reader.List(ctx, list); kube.Unavailable(err) {
			// What is missing from a list would pass for a fault of the queue.
			recorded = false
		} else if err != nil {
			return nil, fmt.Errorf("read the queues: %w", err)
		}
	}
	if err = reader.List(ctx, &localQueues); kube.Denied(err) {
		err = reader.List(ctx, &localQueues, client.InNamespace(namespace))
	}
	if err != nil && !kube.Denied(err) {
		return nil, fmt.Errorf("list LocalQueues: %w", err)
	}

	forest := cohort.Build(cohort.Objects{
		ClusterQueues: kube.Pointers(clusterQueues.Items), Cohorts: kube.Pointers(cohorts.Items),
		Flavors: kube.Pointers(flavors.Items), Topologies: kube.Pointers(topologies.Items),
	})
	var queues []*view.Queue
	for _, cq := range kube.Pointers(clusterQueues.Items) {
		cq.SetGroupVersionKind(queueapi.GroupVersion().WithKind(queueapi.KindClusterQueue))
		q, node := &view.Queue{Object: cq, ClusterQueue: cq.Name, Cohort: cq.Spec.CohortName}, forest.Queue(cq.Name)
		q.LocalQueues = kube.Filter(kube.Pointers(localQueues.Items), func(lq *queueapi.LocalQueue) bool { return lq.Spec.ClusterQueue == cq.Name })
		if recorded {
			node.Charge(count(q, gangs[cq.Name]), 1)
			setState(q, cq.Spec.StopPolicy, node.Inactive)
		} else {
			node.Charge(clusterQueueUsage(cq), 1)
			q.Running, q.Waiting = int(cq.Status.AdmittedWorkloads), int(cq.Status.PendingWorkloads)
			setState(q, cq.Spec.StopPolicy, reportedProblem(cq.Status.Conditions))
		}
		queues = append(queues, q)
	}
	// What is available to one depends on the charges of all.
	for i, q := range queues {
		node := forest.Queue(q.ClusterQueue)
		q.Quotas, q.Share = quotas(&clusterQueues.Items[i], node), node.WeightedShare()
	}
	return queues, nil
}

func readLocalQueues(ctx context.Context, reader client.Reader, namespace string) (queues []*view.Queue, _ error) {
	var list queueapi.LocalQueueList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); err != nil {
		return nil, fmt.Errorf("list LocalQueues: %w", err)
	}
	gangs, recorded, err := readQueuedGangs(ctx, reader, namespace)
	for _, lq := range kube.Pointers(list.Items) {
		lq.SetGroupVersionKind(queueapi.GroupVersion().WithKind(queueapi.KindLocalQueue))
		q := &view.Queue{Object: lq, ClusterQueue: lq.Spec.ClusterQueue, Running: int(lq.Status.AdmittedWorkloads), Waiting: int(lq.Status.PendingWorkloads)}
		setState(q, lq.Spec.StopPolicy, reportedProblem(lq.Status.Conditions))
		for _, flavor := range lq.Status.FlavorsReservation {
			for _, r := range flavor.Resources {
				q.Quotas = append(q.Quotas, view.Quota{Pair: cohort.Pair{Flavor: flavor.Name, Resource: r.Name}, Used: kube.ValueOf(r.Name, r.Total)})
			}
		}
		if recorded {
			own := func(g *gangapi.PodGang) bool {
				return g.Namespace == lq.Namespace && g.Status.Queue.LocalQueue == lq.Name
			}
			setUsed(q, count(q, kube.Filter(gangs[q.ClusterQueue], own)))
		}
		queues = append(queues, q)
	}
	return queues, err
}

// readQueuedGangs returns the gangs by ClusterQueue. Recorded is false if they cannot be read, or if the queues are Kueue's.
func readQueuedGangs(ctx context.Context, reader client.Reader, namespace string) (gangs map[string][]*gangapi.PodGang, recorded bool, _ error) {
	if kueue, err := kube.KueueInstalled(ctx, reader); kueue || err != nil {
		return nil, false, err
	}
	var list gangapi.PodGangList
	if err := reader.List(ctx, &list, client.InNamespace(namespace)); kube.Unavailable(err) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, fmt.Errorf("list PodGangs: %w", err)
	}
	gangs = map[string][]*gangapi.PodGang{}
	for _, g := range kube.Pointers(list.Items) {
		if q := g.Status.Queue; q != nil && (q.Admitted() || len(q.Usage)+len(q.Pending) > 0) {
			gangs[q.ClusterQueue] = append(gangs[q.ClusterQueue], g)
		}
	}
	return gangs, true, nil
}

// count gives a queue its gangs, and returns what they are charged.
func count(q *view.Queue, gangs []*gangapi.PodGang) (usage cohort.Usage) {
	q.Gangs, q.Running, q.Waiting, q.Wanted = gangs, 0, 0, corev1.ResourceList{}
	for _, g := range gangs {
		if g.Status.Queue.Admitted() {
			q.Running++
		} else {
			q.Waiting++
		}
		q.Wanted, usage = quotav1.Add(q.Wanted, g.Status.Queue.Pending), usage.Plus(cohort.UsageOf(g.Status.Queue.Usage), 1)
	}
	return usage
}

func setUsed(q *view.Queue, usage cohort.Usage) {
	for i := range q.Quotas {
		q.Quotas[i].Used = 0
	}
	for _, amount := range usage {
		if i := slices.IndexFunc(q.Quotas, func(quota view.Quota) bool { return quota.Pair == amount.Pair }); i >= 0 {
			q.Quotas[i].Used = amount.Value
		} else {
			q.Quotas = append(q.Quotas, view.Quota{Pair: amount.Pair, Used: amount.Value})
		}
	}
}

func clusterQueueUsage(cq *queueapi.ClusterQueue) (usage cohort.Usage) {
	for _, flavor := range cq.Status.FlavorsReservation {
		for _, r := range flavor.Resources {
			usage = usage.With(cohort.Pair{Flavor: flavor.Name, Resource: r.Name}, kube.ValueOf(r.Name, r.Total))
		}
	}
	return usage
}

func quotas(cq *queueapi.ClusterQueue, node *cohort.Node) (all []view.Quota) {
	for _, group := range cq.Spec.ResourceGroups {
		for _, flavor := range group.Flavors {
			for _, r := range flavor.Resources {
				pair := cohort.Pair{Flavor: flavor.Name, Resource: r.Name}
				all = append(all, view.Quota{
					Pair: pair, Guaranteed: node.Nominal(pair), Used: node.Used(pair), Borrowed: node.Borrowed(pair),
					Available: max(node.Available(pair), 0), Maximum: node.Maximum(pair),
				})
			}
		}
	}
	return all
}

func reportedProblem(conditions []metav1.Condition) *cohort.Problem {
	if c := meta.FindStatusCondition(conditions, queueapi.ConditionActive); c != nil && c.Status == metav1.ConditionFalse {
		return &cohort.Problem{Reason: c.Reason, Message: c.Message}
	}
	return nil
}

func setState(q *view.Queue, stop queueapi.StopPolicy, problem *cohort.Problem) {
	if problem != nil {
		q.Problem = problem.Message
	}
	switch {
	case kube.Deleting(q.Object):
		q.State = view.QueueDeleting
	case stop == queueapi.HoldAndDrain && q.Running > 0:
		q.State = view.QueueDraining
	case stop.Stopped():
		q.State = view.QueueHeld
	case problem != nil:
		q.State = view.QueueBroken
	default:
		q.State = view.QueueActive
	}
}

// addQueueNumbers gives each finding that is about a queue today's numbers, as far as the user may read them.
// A gang's status leaves them out, or every admission would change the status of all that wait.
func addQueueNumbers(ctx context.Context, reader client.Reader, findings []view.Finding) error {
	read := map[string][]*view.Queue{}
	for i, f := range findings {
		if f.Demand == nil {
			continue
		}
		queues, done := read[f.Demand.Namespace]
		if !done {
			var err error
			if queues, err = ReadQueues(ctx, reader, f.Demand.Namespace); err != nil && !kube.Denied(err) && !errors.Is(err, ErrNoQueues) {
				return err
			}
			read[f.Demand.Namespace] = queues
		}
		findings[i].Notes = append(f.Demand.Notes(queues), f.Notes...)
	}
	return nil
}
