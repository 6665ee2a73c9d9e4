package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	root "github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/podspec"
	"github.com/kubectl-grove/grove/internal/view"
	gangapi "github.com/kubectl-grove/grove/plugins/gang/api"
	"github.com/kubectl-grove/grove/plugins/queue/api"
)

// maxGangRows keeps a backlog from scrolling the quota away.
const maxGangRows = 50

func newGet(host root.Host) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "get NAME",
		Short: "Show a queue's settings, its quota, and the gangs that run and wait in it",
		Long: `Show a queue's settings, its quota, and the gangs that run and wait in it.
NAME is a ClusterQueue, or a LocalQueue in the namespace. With -o yaml it prints the object, which you can edit and pass to queue set -f.`,
		Example:           "  kubectl grove queue get vision\n  kubectl grove queue get vision --watch\n  kubectl grove queue get vision -o yaml",
		Args:              root.RangeArgs(1, 1, "a queue"),
		ValidArgsFunction: host.CompleteNames(1, queueNames),
	}
	format, watch := root.NewWideData(cmd), root.NewWatch(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		asData, err := format.Chosen()
		if err != nil {
			return err
		}
		c, err := host.Connect(cmd.Context())
		if err != nil {
			return err
		}
		return watch.Reports(cmd.Context(), c, format, func(ctx context.Context, reader client.Reader) (root.Report, error) {
			queues, err := job.ReadQueues(ctx, reader, c.Namespace)
			if err != nil {
				return nil, err
			}
			found, err := resolve(queues, c.Namespace, args[0])
			return func(w io.Writer, now time.Time) error {
				if asData {
					obj := kube.Copy(found[0].Object)
					obj.SetManagedFields(nil)
					return format.Write(w, obj)
				}
				for i, q := range found {
					if i > 0 {
						fmt.Fprintln(w)
					}
					if err := describe(w, q, format.Wide(), now); err != nil {
						return err
					}
				}
				return nil
			}, err
		})
	}
	return cmd
}

// resolve returns the queue of that name first. It also takes the name at a LocalQueue's other end,
// so a user who sees only LocalQueues gets all that lead to a ClusterQueue.
func resolve(queues []*view.Queue, namespace, name string) ([]*view.Queue, error) {
	named, err := pick(queues, name)
	found := kube.Filter(queues, func(q *view.Queue) bool { return q != named && q.ClusterQueue == name })
	if err == nil {
		return slices.Insert(found, 0, named), nil
	}
	for _, q := range queues {
		if slices.ContainsFunc(q.LocalQueues, func(lq *api.LocalQueue) bool { return lq.Namespace == namespace && lq.Name == name }) {
			found = append(found, q)
		}
	}
	if len(found) == 0 {
		return nil, err
	}
	return found, nil
}

// describe leaves out of the narrow form the quotas that are no limit, and all but the first gangs.
func describe(w io.Writer, q *view.Queue, wide bool, now time.Time) error {
	quotas, uncounted := quotaTable(q, wide)
	facts := view.Table{NoHeader: true}
	for _, fact := range slices.Concat([][2]string{
		{"Name", q.Object.GetName()},
		{"Status", strings.TrimSuffix(string(q.State)+": "+q.Problem, ": ")},
		{"Gangs", fmt.Sprintf("%d running, %d waiting", q.Running, q.Waiting)},
	}, settingsOf(q), [][2]string{{"Unlimited", strings.Join(uncounted, ", ")}}) {
		if fact[1] != "" {
			facts.Add(fact[0]+":", fact[1])
		}
	}
	tables := []*view.Table{&facts}
	if len(q.Quotas) > len(uncounted) {
		tables = append(tables, quotas)
	}
	if len(q.Gangs) > 0 {
		tables = append(tables, gangTable(q, wide, now))
	}
	for i, table := range tables {
		if i > 0 {
			fmt.Fprintln(w)
		}
		if err := table.Write(w); err != nil {
			return err
		}
	}
	if more := len(q.Gangs) - maxGangRows; more > 0 && !wide {
		fmt.Fprintf(w, "and %d more, which -o wide shows\n", more)
	}
	return nil
}

func settingsOf(q *view.Queue) [][2]string {
	cq := clusterQueue(q)
	if cq == nil {
		return [][2]string{{"Namespace", q.Object.GetNamespace()}, {"ClusterQueue", q.ClusterQueue}, {"Quota", needsClusterQueues}}
	}
	var ways, times []string
	for _, lq := range q.LocalQueues {
		way := lq.Namespace + "/" + lq.Name
		if lq.Spec.StopPolicy.Stopped() {
			way += " (held)"
		}
		ways = append(ways, way)
	}
	for _, t := range timeSettings() {
		if value := cq.Annotations[t.annotation]; value != "" {
			times = append(times, strings.ReplaceAll(t.flag, "-", " ")+" "+value)
		}
	}
	sharing := "none, so it neither borrows nor lends"
	if q.Cohort != "" {
		sharing = fmt.Sprintf("%s, with weight %s and share %s", q.Cohort, weight(q), share(q))
	}
	admitted := "none, since it has no namespaceSelector"
	if selector, err := metav1.LabelSelectorAsSelector(cq.Spec.NamespaceSelector); cq.Spec.NamespaceSelector != nil && err == nil {
		admitted = cmp.Or(selector.String(), "all")
	}
	preemption := cq.Spec.Preemption
	return [][2]string{
		{"Cohort", sharing}, {"Namespaces", admitted}, {"LocalQueues", cmp.Or(strings.Join(ways, ", "), "none")},
		{"Strategy", string(cmp.Or(cq.Spec.QueueingStrategy, api.BestEffortFIFO))},
		{"Preemption", fmt.Sprintf("reclaims %s; within the queue, %s", cmp.Or(preemption.ReclaimWithinCohort, api.Never), cmp.Or(preemption.WithinClusterQueue, api.Never))},
		{"Times", strings.Join(times, ", ")},
	}
}

func quotaTable(q *view.Queue, wide bool) (table *view.Table, uncounted []string) {
	table = &view.Table{Header: []string{"RESOURCE", "FLAVOR", "GUARANTEED", "USED", "BORROWED", "AVAILABLE", "MAXIMUM", "USAGE"}}
	if q.IsLocal() {
		table.Header = []string{"RESOURCE", "FLAVOR", "USED"}
	}
	for _, quota := range q.Quotas {
		switch name := string(quota.Resource); {
		case q.IsLocal():
			table.Add(name, quota.Flavor, quota.Format(quota.Used))
		case !wide && isAmple(quota.Flavor, quota.Resource, kube.QuantityOf(quota.Resource, quota.Guaranteed)):
			uncounted = append(uncounted, name)
		default:
			table.Add(name, quota.Flavor, quota.Format(quota.Guaranteed), quota.Format(quota.Used), quota.Format(quota.Borrowed),
				quota.Format(quota.Available), quota.Format(quota.Maximum), cmp.Or(quota.Bar(), "-"))
		}
	}
	return table, uncounted
}

// gangTable has the gangs that run, and then those that wait, in their order.
func gangTable(q *view.Queue, wide bool, now time.Time) *view.Table {
	place := func(g *gangapi.PodGang) int {
		if g.Status.Queue.Admitted() {
			return -1
		}
		return cmp.Or(view.RecordedLine(g.Status.Forecast).Place, math.MaxInt)
	}
	gangs := slices.SortedStableFunc(slices.Values(q.Gangs), func(a, b *gangapi.PodGang) int {
		return cmp.Or(cmp.Compare(place(a), place(b)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), kube.CompareNames(a.Name, b.Name))
	})
	if !wide {
		gangs = gangs[:min(len(gangs), maxGangRows)]
	}
	table := &view.Table{Header: []string{"NAMESPACE", "GANG", "STATUS", "GPUS", "AGE", "PLACE", "DETAIL"}}
	for _, g := range gangs {
		var standing view.Standing
		standing.Add(&g.Status)
		state, place, detail := view.Running, "-", standing.Time(now)
		amounts := slices.Collect(maps.Values(g.Status.Queue.Usage))
		if !g.Status.Queue.Admitted() {
			line := view.RecordedLine(g.Status.Forecast)
			state, amounts = view.Waiting, []corev1.ResourceList{g.Status.Queue.Pending}
			place, detail = line.Cells(now)
			if detail = "starts " + detail; line.Start.IsZero() {
				detail = ptr.Deref(g.Status.Waiting(), metav1.Condition{}).Message
			}
		}
		table.Add(g.Namespace, g.Name, string(state), strconv.FormatInt(countGPUs(amounts), 10), view.Age(g.CreationTimestamp.Time, now), place, cmp.Or(detail, "-"))
	}
	return table
}

func countGPUs(lists []corev1.ResourceList) (count int64) {
	for _, list := range lists {
		count += podspec.GPUs(list)
	}
	return count
}
