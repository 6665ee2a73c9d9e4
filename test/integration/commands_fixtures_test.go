package integration

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"

	"github.com/creack/pty"
	"k8s.io/client-go/rest"
)

// onTerminal is the plugin running on a pseudo-terminal.
type onTerminal struct {
	*process
	w        *world
	keyboard io.Writer
}

// startOnTerminal runs the plugin with a terminal for all three streams. The environment adds to an empty one.
func (w *world) startOnTerminal(kubeconfig string, env []string, args ...string) *onTerminal {
	w.Helper()
	cmd := command(w.Context(), kubeconfig, "kubectl-grove", append([]string{"-n", w.ns}, args...)...)
	cmd.Env = append(cmd.Env, env...)
	terminal, err := pty.Start(cmd)
	w.must(err)
	p := &process{cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		// Reading fails once the other side is closed.
		_, _ = io.Copy(p, terminal)
		p.err = cmd.Wait()
		_ = terminal.Close()
	}()
	w.Cleanup(p.kill)
	return &onTerminal{p, w, terminal}
}

func (t *onTerminal) answer(prompt, keys string) *onTerminal {
	t.w.Helper()
	t.w.eventually("the question is asked", func() error { return contains(t.output(), prompt) })
	_, err := io.WriteString(t.keyboard, keys)
	t.w.must(err)
	return t
}

// screen waits for the exit code, and returns what was printed, with plain line ends.
func (t *onTerminal) screen(code int) string {
	t.w.Helper()
	t.w.eventually("the command ends", func() error { return want("exited", t.exited(), true) })
	if got := t.cmd.ProcessState.ExitCode(); got != code {
		t.w.Fatalf("want exit %d, got %d:\n%s", code, got, t.output())
	}
	return strings.ReplaceAll(t.output(), "\r\n", "\n")
}

// startWatch runs the plugin in the background, into a pipe.
func (w *world) startWatch(kubeconfig, words string) *process {
	w.Helper()
	p, err := start(command(w.Context(), kubeconfig, "kubectl-grove", strings.Fields("-n "+w.ns+" "+words)...))
	w.must(err)
	w.Cleanup(p.kill)
	return p
}

// printsInOrder waits for output that matches the patterns one after another, however its columns are spaced.
func (w *world) printsInOrder(p *process, patterns ...string) {
	w.Helper()
	wanted := regexp.MustCompile(strings.Join(patterns, ".*"))
	w.eventually("the output matches "+wanted.String(), func() error {
		return want("a match in\n"+p.output(), wanted.MatchString(columns(p.output())), true)
	})
}

// adminProxy passes requests on to the sandbox, with an administrator's rights.
func (w *world) adminProxy() *httputil.ReverseProxy {
	w.Helper()
	target, err := url.Parse(w.config.Host)
	w.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(rw http.ResponseWriter, r *http.Request, _ error) { dropConnection(rw, r) }
	proxy.Transport, err = rest.TransportFor(w.config)
	w.must(err)
	return proxy
}
