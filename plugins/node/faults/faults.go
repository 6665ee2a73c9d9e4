// Package faults keeps what is wrong with a node's agent just now. Its work is
// repeated every few seconds, so a fault is logged as it comes and goes, and not each time.
package faults

import (
	"context"
	"log/slog"
	"slices"
	"sync"
)

// List is the standing faults, by task.
type List struct {
	log *slog.Logger

	mu     sync.Mutex
	byTask map[string]string
}

// New returns an empty list.
func New(log *slog.Logger) *List { return &List{log: log, byTask: map[string]string{}} }

// Record notes how a task, such as "list the pods", has just ended. A failure that is due to the end of ctx is none.
func (l *List) Record(ctx context.Context, task string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch last, failing := l.byTask[task]; {
	case ctx.Err() != nil:
	case err == nil && failing:
		delete(l.byTask, task)
		l.log.InfoContext(ctx, "can "+task+" again")
	case err != nil && err.Error() != last:
		l.byTask[task] = err.Error()
		l.log.ErrorContext(ctx, "cannot "+task, "error", err.Error())
	}
}

// Standing describes each fault in a line.
func (l *List) Standing() []string {
	l.mu.Lock()
	defer l.mu.Unlock()
	var lines []string
	for task, reason := range l.byTask {
		lines = append(lines, "cannot "+task+": "+reason)
	}
	slices.Sort(lines)
	return lines
}
