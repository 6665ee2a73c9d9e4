//go:build unix

package harness

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/creack/pty"
)

// Process is a program that runs in the background.
type Process struct {
	Cmd *exec.Cmd

	done chan struct{}
	// err is how it exited, once done is closed.
	err   error
	fatal func(output string) bool

	mu     sync.Mutex
	output bytes.Buffer
}

// Start starts a program and collects what it writes.
func Start(cmd *exec.Cmd) (*Process, error) {
	return StartUntil(cmd, nil)
}

// StartUntil also kills the program on the spot, as soon as fatal accepts all that it has written.
func StartUntil(cmd *exec.Cmd, fatal func(output string) bool) (*Process, error) {
	p := &Process{Cmd: cmd, done: make(chan struct{}), fatal: fatal}
	cmd.Stdout, cmd.Stderr = p, p
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.done)
		p.err = cmd.Wait()
	}()
	return p, nil
}

// StartOnTerminal gives the program a pseudo-terminal for all three streams, and returns its keyboard too.
func StartOnTerminal(cmd *exec.Cmd) (*Process, io.Writer, error) {
	terminal, err := pty.Start(cmd)
	if err != nil {
		return nil, nil, err
	}
	p := &Process{Cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		// Reading fails once the other side is closed.
		_, _ = io.Copy(p, terminal)
		p.err = cmd.Wait()
		_ = terminal.Close()
	}()
	return p, terminal, nil
}

func (p *Process) Write(data []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.output.Write(data)
	if p.fatal != nil && p.fatal(p.output.String()) {
		_ = p.Cmd.Process.Kill()
	}
	return len(data), nil
}

// Output is what it has written so far, to either stream.
func (p *Process) Output() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.output.String()
}

// Exited does not wait.
func (p *Process) Exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait returns how it exited, and may be called again.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

func (p *Process) end(signal os.Signal) error {
	if err := p.Cmd.Process.Signal(signal); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	return p.Wait()
}

// Stop returns an error unless the process ends cleanly when asked to.
func (p *Process) Stop() error {
	if err := p.end(syscall.SIGTERM); err != nil {
		return fmt.Errorf("%s: %w\n%s", p.Cmd, err, p.Output())
	}
	return nil
}

// Kill returns once the process has ended.
func (p *Process) Kill() { _ = p.end(os.Kill) }

// Complaints finds a missing permission, a panic or any of the further phrases
// in an agent's log, even where no test noticed one.
func (p *Process) Complaints(further ...string) error {
	for line := range strings.Lines(p.Output()) {
		for _, phrase := range append([]string{`\" cannot `, "bug in the"}, further...) {
			if strings.Contains(line, phrase) {
				return fmt.Errorf("the agent logged: %s", line)
			}
		}
	}
	return nil
}
