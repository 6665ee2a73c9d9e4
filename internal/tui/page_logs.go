package tui

import (
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/logs"
	"github.com/kubectl-grove/grove/internal/view"
)

const (
	// maxLogPods spares the API server, which holds a connection to a node for each stream.
	maxLogPods    = 25
	maxLogStreams = 200
	leastLogTail  = 20
	logTail       = 1000
)

// logRequest says whose logs to show, and how.
type logRequest struct {
	name, namespace string
	selector        labels.Set
	// owns, if set, narrows the selector.
	owns func(*corev1.Pod) bool
	// hosts holds the hostnames of the pods, which their replacements take over. It is nil for all of a job's.
	hosts map[string]bool
	// pods counts those of the row, which may be more than are read.
	pods int

	previous, all, times bool
}

// logsOf picks the pods of a row. Of too many, it takes those that crash first.
func logsOf(r *row) logRequest {
	if pod := r.pod(); pod != nil {
		request := logRequest{name: pod.Name, namespace: pod.Namespace, selector: pod.Labels, hosts: map[string]bool{kube.Hostname(pod): true}, pods: 1}
		if r.job != nil && r.job.Has(pod) {
			request.selector, request.owns = r.job.Selector(), r.job.Has
		}
		return request
	}
	request := logRequest{name: r.job.Name, namespace: r.job.Namespace, selector: r.job.Selector(), owns: r.job.Has, hosts: map[string]bool{}}
	top := r.job.Tree
	if r.node != nil {
		request.name, top = r.object.GetName(), r.node
	}
	var crashing, others []*corev1.Pod
	top.Walk(func(n *view.Node) {
		if pod, isPod := n.Object.(*corev1.Pod); crashOf(n) != nil {
			crashing = append(crashing, pod)
		} else if isPod {
			others = append(others, pod)
		}
	})
	pods := append(crashing, others...) //nolint:gocritic // crashing is not used again
	if request.pods = len(pods); top == r.job.Tree && max(len(pods), int(r.job.Pods.Wanted)) <= maxLogPods {
		request.hosts = nil
		return request
	}
	for _, pod := range pods[:min(len(pods), maxLogPods)] {
		request.hosts[kube.Hostname(pod)] = true
	}
	return request
}

func (m *model) changeLogs(change func(*logRequest)) {
	p := m.pane()
	request := *p.logs
	change(&request)
	changed := m.cluster.logsPane(request)
	changed.filter = p.filter
	m.pop()
	m.push(changed)
}

// labelled holds for a whole job even while it has one pod, since others may join.
func (l logRequest) labelled() bool { return l.pods != 1 || l.all || l.hosts == nil }

func (l logRequest) summary() line {
	var parts []line
	for _, part := range []struct {
		on   bool
		text string
	}{
		{l.pods > maxLogPods, fmt.Sprintf("%d of %d pods", maxLogPods, l.pods)},
		{l.previous, "previous container"}, {!l.previous, "following"}, {l.all, "all containers"},
	} {
		if part.on {
			parts = append(parts, say(faint, part.text))
		}
	}
	return separate(say(faint, " · "), parts...)
}

func (c *cluster) logsPane(request logRequest) *pane {
	return &pane{title: "logs " + request.name, logs: &request, feed: func(ctx context.Context, _ scope, send func(*content, error)) {
		back, ended := newScrollback(), make(chan error, 1)
		style := labelledLine
		if !request.labelled() {
			style = plainly
		}
		go func() {
			ended <- c.readLogs(ctx, request, back.writer(style), back.writer(func(text string) line { return say(faint, text) }))
		}()
		show := func(empty string, err error) {
			send(&content{summary: request.summary(), document: back.lines(), notes: []line{say(faint, empty)}}, err)
		}
		for {
			show("Waiting for log output…", nil)
			select {
			case err := <-ended:
				show("There are no logs.", err)
				return
			case <-back.grown:
				<-c.Clock.After(leastRest)
			}
		}
	}}
}

func (c *cluster) readLogs(ctx context.Context, request logRequest, out, notes io.Writer) error {
	core, err := corev1client.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	reader := &logs.Reader{
		Options: logs.Options{
			AllContainers: request.all, Previous: request.previous, Timestamps: request.times, Prefix: request.labelled(),
			Tail: int64(max(logTail/max(request.pods, 1), leastLogTail)), MaxStreams: maxLogStreams,
		},
		Pods: core.Pods(request.namespace), Selector: request.selector.String(),
		Keep: func(pod *corev1.Pod) bool {
			return (request.owns == nil || request.owns(pod)) && (request.hosts == nil || request.hosts[kube.Hostname(pod)])
		},
		Out: out, Notes: notes, Why: "why with esc, then w", Safe: view.Safe, Some: view.Some, Clock: c.Clock, Pause: time.Second,
	}
	if request.previous {
		return reader.Print(ctx)
	}
	return reader.Follow(ctx, func(context.Context) (bool, error) { return false, nil })
}

func labelledLine(text string) line {
	end := strings.Index(text, "] ") + 1
	return join(say(busy, text[:end]), plainly(text[end:]))
}
