package deployer

import (
	"bytes"
	"io"
	"strings"
	"sync"
)

// longestLine bounds what is held back of a line that does not end.
const longestLine = 16 << 20

// maskedLog hides the cloud's passwords, which a task that fails is apt to print.
// It passes on whole lines, since a write may end in the middle of one.
type maskedLog struct {
	out  io.Writer
	mask *strings.Replacer

	mu   sync.Mutex
	held []byte
}

func (l *maskedLog) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.held = append(l.held, data...)
	rest := len(data) - bytes.LastIndexByte(data, '\n') - 1
	switch {
	case rest < len(data):
		l.pass(len(l.held) - rest)
	case len(l.held) > longestLine:
		l.pass(len(l.held))
	}
	return len(data), nil
}

// pass does not fail, since a log that cannot be written is no reason to leave the hosts half deployed.
func (l *maskedLog) pass(size int) {
	_, _ = io.WriteString(l.out, l.mask.Replace(string(l.held[:size])))
	l.held = l.held[size:]
}

func (l *maskedLog) flush() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.pass(len(l.held))
}
