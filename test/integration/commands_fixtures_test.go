package integration

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"

	"k8s.io/client-go/rest"

	"github.com/kubectl-grove/grove/test/harness"
)

// onTerminal is the plugin running on a pseudo-terminal.
type onTerminal struct {
	*harness.Process
	w        *world
	keyboard io.Writer
}

// startOnTerminal runs the plugin with a terminal for all three streams. The environment adds to an empty one.
func (w *world) startOnTerminal(kubeconfig string, env []string, args ...string) *onTerminal {
	w.Helper()
	cmd := command(w.Context(), kubeconfig, "kubectl-grove", append([]string{"-n", w.ns}, args...)...)
	cmd.Env = append(cmd.Env, env...)
	p, keyboard, err := harness.StartOnTerminal(cmd)
	w.must(err)
	w.Cleanup(p.Kill)
	return &onTerminal{p, w, keyboard}
}

func (t *onTerminal) answer(prompt, keys string) *onTerminal {
	t.w.Helper()
	t.w.eventually("the question is asked", func() error { return contains(t.Output(), prompt) })
	_, err := io.WriteString(t.keyboard, keys)
	t.w.must(err)
	return t
}

// screen waits for the exit code, and returns what was printed, with plain line ends.
func (t *onTerminal) screen(code int) string {
	t.w.Helper()
	t.w.eventually("the command ends", func() error { return want("exited", t.Exited(), true) })
	if got := t.Cmd.ProcessState.ExitCode(); got != code {
		t.w.Fatalf("want exit %d, got %d:\n%s", code, got, t.Output())
	}
	return strings.ReplaceAll(t.Output(), "\r\n", "\n")
}

// startWatch runs the plugin in the background, into a pipe.
func (w *world) startWatch(kubeconfig, words string) *harness.Process {
	w.Helper()
	p, err := harness.Start(command(w.Context(), kubeconfig, "kubectl-grove", strings.Fields("-n "+w.ns+" "+words)...))
	w.must(err)
	w.Cleanup(p.Kill)
	return p
}

// printsInOrder waits for output that matches the patterns one after another, however its columns are spaced.
func (w *world) printsInOrder(p *harness.Process, patterns ...string) {
	w.Helper()
	wanted := regexp.MustCompile(strings.Join(patterns, ".*"))
	w.eventually("the output matches "+wanted.String(), func() error {
		return want("a match in\n"+p.Output(), wanted.MatchString(columns(p.Output())), true)
	})
}

// adminProxy passes requests on to the sandbox, with an administrator's rights.
func (w *world) adminProxy() *httputil.ReverseProxy {
	w.Helper()
	target, err := url.Parse(w.Config.Host)
	w.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.ErrorHandler = func(rw http.ResponseWriter, r *http.Request, _ error) { dropConnection(rw, r) }
	proxy.Transport, err = rest.TransportFor(w.Config)
	w.must(err)
	return proxy
}
