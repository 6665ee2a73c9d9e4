package tui

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/view"
)

const (
	// In a tree of more pods than this, the branches that are all ready start folded.
	foldAbove     = 60
	progressWidth = 20
)

// jobPane first shows the job as the list had it, since the fuller answer may need watches of the whole cluster.
func (c *cluster) jobPane(known *view.Job) *pane {
	namespace, ref := known.Namespace, kube.Ref(known.Object)
	watch := c.watch(whenAged, func(ctx context.Context, reader client.Reader, _ scope) (*content, error) {
		j, err := c.Jobs.Explain(ctx, reader, namespace, ref, c.Clock.Now())
		if err != nil {
			return nil, err
		}
		page := c.jobTree(j)
		events, err := readEvents(ctx, reader, namespace, objectsBelow(j, j.Tree))
		page.panels = append(page.panels, eventsPanel(events, err, c.Clock.Now()))
		return page, nil
	})
	seed := make(chan *view.Job, 1)
	seed <- known
	return &pane{title: known.Name, acts: true, folded: map[string]bool{}, feed: func(ctx context.Context, in scope, send func(*content, error)) {
		select {
		case j := <-seed:
			send(c.jobTree(j), nil)
		default:
		}
		watch(ctx, in, send)
	}}
}

func (c *cluster) jobTree(j *view.Job) *content {
	now := c.Clock.Now()
	var rows []row
	var descend func(n *view.Node, parent row)
	descend = func(n *view.Node, parent row) {
		r := c.treeRow(j, n, parent, now)
		rows = append(rows, r)
		for _, child := range n.Children {
			descend(child, r)
		}
	}
	descend(j.Tree, row{depth: -1, object: j.Object})

	page := newTable([]column{
		{title: "NAME"}, {title: "STATUS", rank: func(r *row) int64 { return int64(nodeSeverity(r.node)) }}, {title: "READY", right: true},
		{title: "GPUS", right: true, optional: true}, {title: "AGE", right: true, optional: true, rank: byAge(func(r *row) time.Time { return r.node.Created })},
		{title: "NODE", room: 20},
	}, asTree(rows, nil))
	page.above, page.summary = overview(j, now), say(faint, j.Kind+" in "+j.Namespace)
	if len(j.Findings) > 0 {
		page.panels = []panel{{title: "Why", key: "w", lines: findings(j, now)}}
	}
	return page
}

func (c *cluster) treeRow(j *view.Job, n *view.Node, parent row, now time.Time) row {
	r := row{id: parent.id + "/" + n.Name, depth: parent.depth + 1, children: len(n.Children) > 0, job: j, node: n, role: cmp.Or(n.Role, parent.role), object: n.Object}
	if r.object == nil {
		r.object = parent.object
	}
	// To fold an only child of few lines would leave nothing to see.
	crowded := r.depth > 0 && (len(parent.node.Children) > 1 || len(n.Children) > foldAbove)
	r.startFolded = crowded && j.Pods.Wanted > foldAbove && n.Pods.Ready >= n.Pods.Wanted
	severity, note := nodeSeverity(n), cmp.Or(n.Note, n.Tally)
	if pod, isPod := n.Object.(*corev1.Pod); isPod {
		note = strings.TrimSpace(note + " " + podNote(pod))
	}
	if !r.children {
		object := r.object
		r.open = func() *pane { return c.describePane(object) }
	}
	name := plainly(n.Name)
	if kind, rest, found := strings.Cut(n.Name, "/"); found {
		name = join(say(faint, kind+"/"), plainly(rest))
	}
	var status line
	if n.Status != "" {
		status = badge(severity, n.Status)
	}
	r.cells = []line{
		name, status, readiness(n.Pods, severity), number(n.GPUs), plainly(view.Age(n.Created, now)),
		separate(gap(2), plainly(n.Host), say(faint, note)),
	}
	return r
}

func nodeSeverity(n *view.Node) view.Severity {
	if crashOf(n) != nil {
		return view.Broken
	}
	return view.State(n.Status).Severity()
}

func podNote(pod *corev1.Pod) string {
	restarts := 0
	for _, status := range kube.ContainerStatuses(pod) {
		restarts += int(status.RestartCount)
	}
	switch {
	case kube.Deleting(pod):
		return "terminating"
	case restarts > 0:
		return view.Plural(restarts, "restart")
	}
	return ""
}

func labelled(label string, parts ...line) line {
	const labelWidth = 9
	return join(say(faint, label).fit(labelWidth), separate(gap(2), parts...))
}

// overview is the job's readiness, the progress of its update, and its start order.
func overview(j *view.Job, now time.Time) []line {
	ready := fmt.Sprintf("%d of %s", j.Pods.Ready, view.Plural(int(j.Pods.Wanted), "pod"))
	if j.Replicas.Wanted > 1 {
		ready += fmt.Sprintf(", %d of %d replicas", j.Replicas.Ready, j.Replicas.Wanted)
	}
	if j.GPUs > 0 {
		ready += ", " + view.Plural(int(j.GPUs), "GPU")
	}
	lines := []line{labelled("Ready", gauge(good, int64(j.Pods.Ready), int64(j.Pods.Wanted), progressWidth), plainly(ready))}
	if j.Updating != "" {
		lines = append(lines, labelled("Update", gauge(busy, int64(j.Updated.Ready), int64(j.Updated.Wanted), progressWidth), plainly(j.Updating)))
	}
	if queue := j.Standing.Queue(); queue != "" {
		lines = append(lines, labelled("Queue", plainly(queue)))
	}
	if used := j.Standing.Time(now); used != "" {
		lines = append(lines, labelled("Time", plainly(used)))
	}
	var steps []line
	for _, step := range j.StartOrder {
		var parts []line
		for _, role := range j.Roles {
			if slices.Contains(step, role.Name) {
				parts = append(parts, join(plainly(role.Name+" "), readiness(role.Pods, view.Delayed)))
			}
		}
		steps = append(steps, separate(plainly(", "), parts...))
	}
	if len(steps) > 0 {
		lines = append(lines, labelled("Startup", separate(say(accent, " → "), steps...)))
	}
	return lines
}

func (c *cluster) whyPane(known *view.Job) *pane {
	namespace, ref := known.Namespace, kube.Ref(known.Object)
	return &pane{title: "why " + known.Name, feed: c.watch(whenAged, func(ctx context.Context, reader client.Reader, _ scope) (*content, error) {
		now := c.Clock.Now()
		j, err := c.Jobs.Explain(ctx, reader, namespace, ref, now)
		if err != nil {
			return nil, err
		}
		var text strings.Builder
		err = view.WriteWhy(&text, j, now)
		return &content{document: sayLines(text.String(), func(text string) line {
			if strings.HasPrefix(text, " ") {
				return remedy(text)
			}
			return say(strong, text)
		})}, err
	})}
}
