package view

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/cohort"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	queueapi "github.com/kubectl-grove/grove/plugins/queue/api"
)

// QueueState sums up a queue in one word.
type QueueState string

// The states of a queue.
const (
	QueueActive   QueueState = "Active"
	QueueHeld     QueueState = "Held"
	QueueDraining QueueState = "Draining"
	QueueDeleting QueueState = "Deleting"
	// QueueBroken: it admits nothing until an object is mended.
	QueueBroken QueueState = "Inactive"
	// QueueDisabled: the queue plugin is off, so it limits nothing.
	QueueDisabled QueueState = "Disabled"
)

// Queue is a team's quota, and what its gangs use and want.
type Queue struct {
	// Object is the ClusterQueue, or for a user who may not read those, a LocalQueue. It knows its kind.
	Object client.Object
	// ClusterQueue is its name in either case.
	ClusterQueue, Cohort string
	State                QueueState
	// Problem says why it is not active.
	Problem string
	// Quotas of a LocalQueue have only what is used.
	Quotas           []Quota
	Running, Waiting int
	// Wanted is what the waiting gangs request. It is nil if the gangs could not be read.
	Wanted corev1.ResourceList
	// Share is the weighted share of what is borrowed, in thousandths.
	Share int64
	// Gangs and LocalQueues are those that the user may see.
	Gangs       []*gangapi.PodGang
	LocalQueues []*queueapi.LocalQueue
}

// Quota is the numbers of one resource in one flavor, in the units of cohort.Amount.
type Quota struct {
	cohort.Pair
	Guaranteed, Used, Borrowed int64
	// Available is how much more could be used now, and Maximum how much if nothing ran.
	Available, Maximum int64
}

// Format writes one of the quota's numbers as a quantity.
func (q Quota) Format(value int64) string {
	quantity := kube.QuantityOf(q.Resource, value)
	return quantity.String()
}

// IsLocal reports whether Object is a LocalQueue.
func (q *Queue) IsLocal() bool { return q.Object.GetNamespace() != "" }

// Main sums, over all flavors, the queue's GPUs, or its first resource if it has none. It also gives what is wanted of that.
func (q *Queue) Main() (sum Quota, wanted int64) {
	counts := podspec.IsGPU
	if len(q.Quotas) > 0 && !slices.ContainsFunc(q.Quotas, func(quota Quota) bool { return podspec.IsGPU(quota.Resource) }) {
		sum.Resource = q.Quotas[0].Resource
		counts = func(name corev1.ResourceName) bool { return name == sum.Resource }
	}
	for _, quota := range q.Quotas {
		if counts(quota.Resource) {
			sum.Guaranteed, sum.Used, sum.Borrowed = sum.Guaranteed+quota.Guaranteed, sum.Used+quota.Used, sum.Borrowed+quota.Borrowed
			sum.Available, sum.Maximum = sum.Available+quota.Available, sum.Maximum+quota.Maximum
		}
	}
	for name, amount := range q.Wanted {
		if counts(name) {
			wanted += kube.ValueOf(name, amount)
		}
	}
	return sum, wanted
}

// Bar draws what is used of the guarantee, what is left of it, and what is borrowed.
func (q Quota) Bar() string {
	own := q.Used - q.Borrowed
	return Bar(BarPart{own, "█"}, BarPart{max(q.Guaranteed-own, 0), "░"}, BarPart{q.Borrowed, "+"})
}

// QueueHeader names the columns of Queue.Cells.
func QueueHeader() []string {
	return []string{"NAME", "STATUS", "GUARANTEED", "USED", "BORROWED", "WAITING", "USAGE"}
}

// Cells is the queue as a row. Amounts are GPUs, unless they name another resource.
func (q *Queue) Cells() []string {
	sum, wanted := q.Main()
	amount := func(value int64) string { return strings.TrimSpace(sum.Format(value) + " " + string(sum.Resource)) }
	waiting := strconv.Itoa(q.Waiting)
	if wanted > 0 && sum.Resource == "" {
		waiting += " (" + Plural(int(wanted), "GPU") + ")"
	} else if wanted > 0 {
		waiting += " (" + amount(wanted) + ")"
	}
	if q.IsLocal() {
		return []string{q.Object.GetName(), string(q.State), "-", amount(sum.Used), "-", waiting, "-"}
	}
	return []string{q.Object.GetName(), string(q.State), amount(sum.Guaranteed), amount(sum.Used), amount(sum.Borrowed), waiting, cmp.Or(sum.Bar(), "-")}
}

// Demand is what a waiting gang asks of its queue.
type Demand struct {
	Namespace string
	*gangapi.QueueStatus
}

// maxQuotaNotes keeps a queue of many flavors from burying the rest of a finding.
const maxQuotaNotes = 6

// Notes gives today's numbers of the queue that the demand is made of, which is among these or else unknown.
func (d Demand) Notes(queues []*Queue) (notes []string) {
	i := slices.IndexFunc(queues, func(q *Queue) bool {
		return q.ClusterQueue == d.ClusterQueue && (!q.IsLocal() || q.Object.GetName() == d.LocalQueue)
	})
	if i < 0 {
		return nil
	}
	q := queues[i]
	for _, quota := range q.Quotas {
		wanted := kube.ValueOf(quota.Resource, d.Pending[quota.Resource])
		switch {
		case wanted == 0, len(notes) == maxQuotaNotes:
		case q.IsLocal() && podspec.IsGPU(quota.Resource):
			used := kube.Amount(quota.Resource, kube.QuantityOf(quota.Resource, quota.Used))
			notes = append(notes, fmt.Sprintf("LocalQueue %s uses %s in flavor %s", d.LocalQueue, used, quota.Flavor))
		case !q.IsLocal() && (podspec.IsGPU(quota.Resource) || wanted > quota.Available):
			notes = append(notes, fmt.Sprintf("Queue %s, %s of flavor %s: %s guaranteed, %s used, %s available, %s at most", q.ClusterQueue, quota.Resource, quota.Flavor,
				quota.Format(quota.Guaranteed), quota.Format(quota.Used), quota.Format(quota.Available), quota.Format(quota.Maximum)))
		}
	}
	var borrowers []string
	for _, other := range queues {
		if sum, _ := other.Main(); other != q && other.Cohort == q.Cohort && q.Cohort != "" && sum.Borrowed > 0 {
			borrowers = append(borrowers, other.ClusterQueue+" ("+sum.Format(sum.Borrowed)+")")
		}
	}
	if len(borrowers) > 0 {
		notes = append(notes, "Borrowing in cohort "+q.Cohort+": "+Some(borrowers))
	}
	return notes
}
