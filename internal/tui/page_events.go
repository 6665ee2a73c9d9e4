package tui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

// maxPanelEvents is more than the tallest panel shows.
const maxPanelEvents = 100

// subjects picks the events of some objects.
type subjects map[types.UID]bool

func objectsBelow(j *view.Job, top *view.Node) subjects {
	below := subjects{}
	if top == j.Tree {
		below[j.Object.GetUID()] = true
	}
	top.Walk(func(n *view.Node) {
		if n.Object != nil {
			below[n.Object.GetUID()] = true
		}
	})
	return below
}

// readEvents returns the newest first.
func readEvents(ctx context.Context, reader client.Reader, namespace string, of subjects, opts ...client.ListOption) ([]*corev1.Event, error) {
	var list corev1.EventList
	if err := reader.List(ctx, &list, append(opts, client.InNamespace(namespace))...); err != nil {
		return nil, fmt.Errorf("list events: %w", err)
	}
	events := slices.DeleteFunc(kube.Pointers(list.Items), func(e *corev1.Event) bool { return of != nil && !of[e.InvolvedObject.UID] })
	slices.SortStableFunc(events, func(a, b *corev1.Event) int {
		// Most times are whole seconds.
		return cmp.Or(cmp.Compare(kube.LastSeen(b).Unix(), kube.LastSeen(a).Unix()), kube.CompareNames(b.ResourceVersion, a.ResourceVersion))
	})
	return events, nil
}

func eventReason(e *corev1.Event) line {
	text, count := e.Reason, e.Count
	if e.Series != nil {
		count = e.Series.Count
	}
	if count > 1 {
		text += fmt.Sprintf(" ×%d", count)
	}
	if e.Type == corev1.EventTypeWarning {
		return say(warning, "! "+text)
	}
	return say(busy, text)
}

func eventsPanel(events []*corev1.Event, err error, now time.Time) panel {
	p := panel{title: "Events", key: "e", clipped: true}
	for _, e := range events[:min(len(events), maxPanelEvents)] {
		p.lines = append(p.lines, separate(gap(1), say(faint, view.Age(kube.LastSeen(e), now)).fit(5), eventReason(e), say(faint, e.InvolvedObject.Name), plainly(e.Message)))
	}
	switch {
	case kube.Denied(err):
		p.lines = []line{say(faint, "You do not have permission to list events.")}
	case err != nil:
		p.lines = []line{say(bad, explain(err))}
	case len(events) == 0:
		p.lines = []line{say(faint, "No recent events.")}
	}
	return p
}

// eventsPane follows a part of a job, with the pods that it gains, or else one object.
func (c *cluster) eventsPane(r *row, obj client.Object) *pane {
	read := func(ctx context.Context, reader client.Reader) ([]*corev1.Event, error) {
		// The kubelet records a node's events without its UID.
		return readEvents(ctx, reader, obj.GetNamespace(), nil, client.MatchingFields{"involvedObject.name": obj.GetName(), "involvedObject.kind": kube.KindOf(obj)})
	}
	if r.node != nil {
		namespace, ref, name := r.job.Namespace, kube.Ref(r.job.Object), r.node.Name
		before := objectsBelow(r.job, r.node)
		read = func(ctx context.Context, reader client.Reader) ([]*corev1.Event, error) {
			j, err := c.Jobs.Get(ctx, reader, namespace, ref)
			if err != nil {
				return nil, err
			}
			of := before
			j.Tree.Walk(func(n *view.Node) {
				if n.Name == name {
					of = objectsBelow(j, n)
				}
			})
			return readEvents(ctx, reader, namespace, of)
		}
	}
	return &pane{title: "events " + obj.GetName(), feed: c.watch(whenAged, func(ctx context.Context, reader client.Reader, _ scope) (*content, error) {
		events, err := read(ctx, reader)
		if err != nil {
			return nil, err
		}
		return eventsTable(events, c.Clock.Now()), nil
	})}
}

func eventsTable(events []*corev1.Event, now time.Time) *content {
	rows, seen := make([]row, len(events)), make(map[string]time.Time, len(events))
	for i, e := range events {
		seen[string(e.UID)] = kube.LastSeen(e)
		rows[i] = row{
			id:      string(e.UID),
			cells:   []line{plainly(view.Age(kube.LastSeen(e), now)), eventReason(e), say(faint, e.InvolvedObject.Name), plainly(e.Message)},
			preview: &panel{title: e.InvolvedObject.Kind + " " + e.InvolvedObject.Name, lines: sayLines(e.Message, plainly)},
		}
	}
	age := byAge(func(r *row) time.Time { return seen[r.id] })
	table := newTable([]column{{title: "AGE", right: true, rank: age}, {title: "REASON"}, {title: "OBJECT"}, {title: "MESSAGE"}}, rows)
	if table.summary = say(faint, view.Plural(len(events), "event")); len(events) == 0 {
		table.notes = []line{plainly("No events. By default a cluster keeps events for one hour.")}
	}
	return table
}
