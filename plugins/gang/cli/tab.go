package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/job"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
	"github.com/kubectl-grove/grove/plugins/gang"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
)

// Reasons that only the tab gives, for what no reconciler has done yet or will do.
const (
	reasonFits    api.Reason = "Fits"
	reasonOverdue api.Reason = "Overdue"
	reasonPaused  api.Reason = "Paused"
)

// Tab is the status screen's queue of waiting gangs.
func Tab() view.Tab { return view.Tab{Title: "Queue", Plugin: "gang", Load: loadQueue} }

// place is a waiting gang. Its turn is 0 if it is not in line, or its place is unknown.
type place struct {
	wait
	turn     int
	priority int32
}

func loadQueue(ctx context.Context, s view.Source) (view.Page, error) {
	places, model, err := readQueue(ctx, s)
	if err != nil {
		return view.Page{}, err
	}
	page := view.Page{Header: []string{"#", "GANG", "PRIO", "PODS", "WAITING", "REASON", "DETAIL"}}
	if len(places) == 0 {
		page.Notes = []string{"No jobs are waiting to start."}
	}
	if model == nil {
		page.Notes = append(page.Notes, "Showing the queue order requires permission to list pods and nodes in all namespaces. The gangs are listed oldest first, with their last recorded status.")
	}
	queues, err := job.ReadQueues(ctx, s, s.Namespace)
	if err != nil && !kube.Denied(err) && !errors.Is(err, job.ErrNoQueues) {
		return view.Page{}, err
	}
	// The names of queues take room that a small screen has not got to spare.
	if len(queues) > 0 {
		page.Header = slices.Insert(page.Header, queueColumn, "QUEUE")
	}
	for i, p := range places {
		row := p.row(i+1, s)
		if len(queues) > 0 {
			row.Cells = slices.Insert(row.Cells, queueColumn, cmp.Or(queueOf(p.status), "-"))
		}
		page.Rows = append(page.Rows, row)
	}
	page.Above, err = queueLines(queues)
	return page, err
}

const (
	queueColumn = 2
	// maxQueueLines leaves the waiting gangs room on a screen of 24 lines.
	maxQueueLines = 6
)

// queueLines is the table of queue list. Where it must be cut, the queues with the most waiting gangs stay.
func queueLines(queues []*view.Queue) ([]string, error) {
	if len(queues) == 0 {
		return nil, nil
	}
	var more []string
	if len(queues) > maxQueueLines {
		slices.SortStableFunc(queues, func(a, b *view.Queue) int { return cmp.Compare(b.Waiting, a.Waiting) })
		queues, more = queues[:maxQueueLines-1], []string{fmt.Sprintf("and %d more; see kubectl grove queue list", len(queues)-maxQueueLines+1)}
	}
	table := view.Table{Header: view.QueueHeader()}
	for _, q := range queues {
		table.Add(q.Cells()...)
	}
	var text strings.Builder
	err := table.Write(&text)
	return append(strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n"), more...), err
}

// readQueue plans the whole cluster as a reconciler would. Where the user may not read it, there is no model.
func readQueue(ctx context.Context, s view.Source) ([]place, *admission.Model, error) {
	model, err := gang.Load(ctx, s)
	if kube.Denied(err) {
		places, err := recordedQueue(ctx, s)
		return places, nil, err
	} else if err != nil {
		return nil, nil, err
	}
	var places []place
	for _, d := range model.Plan(s.Now) {
		if w := waitOf(d); w != nil {
			places = append(places, place{plannedWait(&d, *w), d.Turn, d.Priority})
		}
	}
	for _, g := range model.Gangs() {
		if kube.Paused(g) && g.Status.Waiting() != nil {
			places = append(places, place{wait: wait{Wait: admission.Wait{Reason: reasonPaused, Message: paused(g).Detail}, gang: g, status: &g.Status}})
		}
	}
	slices.SortStableFunc(places, func(a, b place) int { return cmp.Compare(cmp.Or(a.turn, math.MaxInt), cmp.Or(b.turn, math.MaxInt)) })
	return places, model, nil
}

// waitOf speaks of the present, where a decision speaks of the state after it is applied.
func waitOf(d admission.Decision) *admission.Wait {
	switch {
	case len(d.Delete) > 0:
		return &admission.Wait{Reason: reasonOverdue, Message: "it " + overdue(d)}
	case len(d.Evict) > 0:
		return &admission.Wait{Reason: api.ReasonPreempting, Message: fmt.Sprintf("it fits after preempting %s (%s)", victimsOf(&d), view.Plural(len(d.Evict), "pod"))}
	case len(d.Status.AdmittedReplicas) > 0 && d.Status.Phase == api.PhasePending:
		return &admission.Wait{Reason: reasonFits, Message: "it fits, and its pods have not been created yet"}
	case len(d.Release) > 0:
		return &admission.Wait{Reason: reasonFits, Message: "it fits, and still has " + view.Plural(len(d.Release), "gated pod")}
	}
	return d.Wait
}

func recordedQueue(ctx context.Context, s view.Source) ([]place, error) {
	var list api.PodGangList
	if err := s.List(ctx, &list, client.InNamespace(s.Namespace)); err != nil {
		return nil, fmt.Errorf("list PodGangs: %w", err)
	}
	var places []place
	for _, g := range kube.Pointers(list.Items) {
		if g.Status.Waiting() != nil && !kube.Deleting(g) {
			places = append(places, place{wait: recordedWait(g)})
		}
	}
	slices.SortStableFunc(places, func(a, b place) int { return a.gang.CreationTimestamp.Compare(b.gang.CreationTimestamp.Time) })
	return places, nil
}

func (p place) row(number int, s view.Source) view.Row {
	g, key := p.gang, client.ObjectKeyFromObject(p.gang)
	name, turn, priority, values := key.String(), "-", "-", view.Values{}
	if g.Namespace == s.Namespace {
		name = g.Name
	}
	if p.turn > 0 {
		turn, priority, values["PRIO"] = strconv.Itoa(number), strconv.Itoa(int(p.priority)), int64(p.priority)
	}
	pods := 0
	for _, group := range g.Spec.PodGroups {
		pods += group.Size()
	}
	f, _ := finding(p.wait, nil)
	return view.Row{
		ID: key.String(), Object: g, Trouble: f.Cause.Severity() == view.Broken, Preview: p.paragraph(nil, s),
		Lit: s.Selected.Controls(g), Values: values.WithAge("WAITING", f.Since, s.Now),
		Cells: []string{turn, name, priority, strconv.Itoa(pods), view.Age(f.Since, s.Now), strings.TrimPrefix(string(p.Reason), "WaitingFor"), p.lacks()},
		Detail: func(ctx context.Context, s view.Source) (string, error) {
			places, model, err := readQueue(ctx, s)
			if at := slices.IndexFunc(places, func(p place) bool { return client.ObjectKeyFromObject(p.gang) == key }); at >= 0 {
				return strings.Join(places[at].paragraph(model, s), "\n"), nil
			}
			return "Gang " + g.Name + " is no longer waiting.", err
		},
	}
}

// paragraph is job why's text. Finding out who is in the way takes a look at every pod, so the table passes no model.
func (p place) paragraph(model *admission.Model, s view.Source) []string {
	if p.Shortfall == nil && !p.Reason.Quota() {
		model = nil
	}
	f, explained := finding(p.wait, model)
	if !explained || p.Reason == reasonFits || p.Reason == reasonOverdue {
		f.Cause = view.Progressing
	}
	if model == nil {
		f.Notes = nil
	}
	return f.Paragraph(s.Now)
}

// lacks is an amount where one resource explains the wait, and otherwise the whole message.
func (p place) lacks() string {
	short := p.Shortfall
	switch {
	case short == nil || short.Resource == "":
		return p.Message
	case short.Ideal && short.PerPod.Cmp(short.MostFree) > 0:
		return "no node has " + kube.Amount(short.Resource, short.PerPod)
	case short.Needed.Cmp(short.Free) <= 0:
		return p.Message
	}
	missing := short.Needed.DeepCopy()
	missing.Sub(short.Free)
	text := fmt.Sprintf("needs %s more %s", &missing, short.Resource)
	if len(short.Domains) > 0 {
		text += " in " + short.Domains[len(short.Domains)-1].Value
	}
	return text
}
