package tui

import (
	"io"
	"slices"
	"sync"
)

// A scrollback is bounded in lines and in cells, so that the longest is still wrapped between two keys.
const (
	maxScrollbackLines = 5000
	maxScrollbackCells = 1 << 20
	maxLineCells       = 16 << 10
)

// scrollback keeps the last lines that were written to it, from any goroutine.
type scrollback struct {
	// grown has a token if there are new lines.
	grown chan struct{}

	mu    sync.Mutex
	kept  []line
	cells int
}

func newScrollback() *scrollback { return &scrollback{grown: make(chan struct{}, 1)} }

func (s *scrollback) lines() []line {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.kept)
}

func (s *scrollback) add(lines []line) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, l := range lines {
		l = l.clip(maxLineCells)
		s.kept, s.cells = append(s.kept, l), s.cells+l.width()
	}
	for len(s.kept) > maxScrollbackLines || s.cells > maxScrollbackCells {
		s.kept, s.cells = s.kept[1:], s.cells-s.kept[0].width()
	}
	select {
	case s.grown <- struct{}{}:
	default:
	}
}

// writer takes whole lines, which is how the verbs and the log reader write.
func (s *scrollback) writer(style func(string) line) io.Writer { return styledWriter{s, style} }

type styledWriter struct {
	to    *scrollback
	style func(string) line
}

func (w styledWriter) Write(text []byte) (int, error) {
	w.to.add(sayLines(string(text), w.style))
	return len(text), nil
}
