//go:build unix

package status

import (
	"bytes"
	"context"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"
	"github.com/charmbracelet/x/exp/teatest/v2"
	"github.com/charmbracelet/x/vt"

	"github.com/kubectl-grove/grove/internal/cli"
	"github.com/kubectl-grove/grove/test/harness"
)

const patience = harness.Patience

// terminal shows what a program has written.
type terminal struct {
	tb testing.TB
	// poll, if set, fetches new output.
	poll func()
	// written has a token if there is new output.
	written chan struct{}

	mu       sync.Mutex
	emulator *vt.Emulator
	raw      bytes.Buffer
}

// newTerminal sends its answers to the program's queries to replies.
func newTerminal(tb testing.TB, width, height int, replies io.Writer) *terminal {
	term := &terminal{tb: tb, emulator: vt.NewEmulator(width, height), written: make(chan struct{}, 1)}
	go func() { _, _ = io.Copy(replies, term.emulator) }()
	tb.Cleanup(func() {
		if pipe, ok := term.emulator.InputPipe().(io.Closer); ok {
			_ = pipe.Close()
		}
	})
	return term
}

func (term *terminal) Write(data []byte) (int, error) {
	term.mu.Lock()
	defer term.mu.Unlock()
	term.raw.Write(data)
	select {
	case term.written <- struct{}{}:
	default:
	}
	return term.emulator.Write(data)
}

func (term *terminal) text() string {
	if term.poll != nil {
		term.poll()
	}
	term.mu.Lock()
	defer term.mu.Unlock()
	return term.emulator.String()
}

// see waits until the screen matches all the patterns at once, but for those that begin with "not ", which it must not.
func (term *terminal) see(patterns ...string) {
	term.tb.Helper()
	var text string
	unmet := func(pattern string) bool {
		pattern, negated := strings.CutPrefix(pattern, "not ")
		return regexp.MustCompile("(?m)"+pattern).MatchString(text) == negated
	}
	for deadline := time.Now().Add(patience); ; {
		text = term.text()
		at := slices.IndexFunc(patterns, unmet)
		if at < 0 {
			return
		}
		if time.Now().After(deadline) {
			term.tb.Fatalf("waited in vain for %q; the screen is:\n%s", patterns[at], text)
		}
		select {
		case <-term.written:
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// screen is the status command under teatest, at 80x24.
type screen struct {
	*terminal
	program *teatest.TestModel
	// quit presses ctrl-c, and returns how the command ended.
	quit func() error
}

func open(t *testing.T, d cli.Deps, kubeconfig, flags string) *screen {
	t.Helper()
	models, closed, ended := make(chan tea.Model), make(chan struct{}), make(chan error, 1)
	d.Display = func(_ context.Context, m tea.Model) error {
		models <- m
		<-closed
		return nil
	}
	go func() {
		_, err := execute(context.WithoutCancel(t.Context()), d, kubeconfig, "status "+flags)
		ended <- err
	}()
	s := &screen{terminal: newTerminal(t, 80, 24, io.Discard)}
	select {
	case err := <-ended:
		t.Fatalf("the screen did not open: %v", err)
	case m := <-models:
		s.program = teatest.NewTestModel(t, m, teatest.WithProgramOptions(
			tea.WithColorProfile(colorprofile.ANSI256), tea.WithEnvironment([]string{"TERM=xterm-256color"})))
	}
	s.poll = func() {
		output, _ := io.ReadAll(s.program.Output())
		if len(output) > 0 {
			// The program leaves this to the line discipline where its input is no terminal.
			_, _ = s.Write(bytes.ReplaceAll(output, []byte("\n"), []byte("\r\n")))
		}
	}
	s.quit = sync.OnceValue(func() error {
		s.press("ctrl+c")
		s.program.WaitFinished(t, teatest.WithFinalTimeout(patience))
		close(closed)
		return <-ended
	})
	t.Cleanup(func() { _ = s.quit() })
	return s
}

func (c *cluster) open(t *testing.T, flags string) *screen {
	t.Helper()
	return open(t, deps(), c.Kubeconfig, flags)
}

// press sends named keys, and types anything else.
func (s *screen) press(keys ...string) {
	named := map[string]rune{"enter": tea.KeyEnter, "esc": tea.KeyEscape, "tab": tea.KeyTab, "left": tea.KeyLeft, "right": tea.KeyRight, "down": tea.KeyDown}
	for _, key := range keys {
		if letter, found := strings.CutPrefix(key, "ctrl+"); found {
			s.program.Send(tea.KeyPressMsg{Code: rune(letter[0]), Mod: tea.ModCtrl})
		} else if code, found := named[key]; found {
			s.program.Send(tea.KeyPressMsg{Code: code})
		} else {
			s.program.Type(key)
		}
	}
}
