package logs

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
)

// output takes turns between streams, a whole line at a time.
type output struct {
	reader *Reader
	// abort ends the command, for a failure that all streams share.
	abort context.CancelCauseFunc

	mu sync.Mutex
}

func (o *output) print(label string, l line) {
	var head string
	if o.reader.Prefix {
		head = "[" + o.reader.Safe(label) + "] "
	}
	if o.reader.Timestamps && l.stamp != "" {
		head += l.stamp + " "
	}
	columns := strings.Split(l.text, "\t")
	for i, column := range columns {
		columns[i] = o.reader.Safe(column)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if _, err := io.WriteString(o.reader.Out, head+strings.Join(columns, "\t")+"\n"); err != nil {
		o.abort(fmt.Errorf("write the logs: %w", err))
	}
}

func (o *output) note(format string, args ...any) {
	o.mu.Lock()
	defer o.mu.Unlock()
	fmt.Fprintln(o.reader.Notes, o.reader.Safe(fmt.Sprintf(format, args...)))
}

// noteSome names a few of the labels, so that a thousand gated pods take one line.
func (o *output) noteSome(format string, labels []string, args ...any) {
	if len(labels) > 0 {
		o.note(format, append([]any{o.reader.Some(labels)}, args...)...)
	}
}

func (o *output) noteWaiting(labels []string) {
	o.noteSome("Not started yet: %s; see %s", labels, o.reader.Why)
}
