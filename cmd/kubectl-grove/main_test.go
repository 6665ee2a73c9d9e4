package main

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// asPlugin, in the environment, makes the test binary the plugin itself.
const asPlugin = "GROVE_TEST_AS_PLUGIN"

func TestMain(m *testing.M) {
	if os.Getenv(asPlugin) != "" {
		main()
	}
	m.Run()
}

// shell runs the plugin in an empty home folder, where no cluster is configured.
type shell struct {
	*testing.T
	dir string
	env []string
}

func newShell(t *testing.T) *shell {
	t.Helper()
	t.Parallel()
	// This takes the place of localhost:8080, which client-go tries when nothing is configured.
	lastResort := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("the plugin asked a server that nobody named for %s", r.URL)
	}))
	t.Cleanup(lastResort.Close)
	dir := t.TempDir()
	return &shell{t, dir, []string{asPlugin + "=1", "HOME=" + dir, "KUBERNETES_MASTER=" + lastResort.URL}}
}

func (s *shell) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shell) write(name, content string) {
	s.Helper()
	path := filepath.Join(s.dir, name)
	s.must(os.MkdirAll(filepath.Dir(path), 0o700))
	s.must(os.WriteFile(path, []byte(content), 0o600))
}

type result struct {
	stdout, stderr string
	code           int
}

func (r result) String() string {
	return fmt.Sprintf("exit %d\nstdout:\n%sstderr:\n%s", r.code, r.stdout, r.stderr)
}

func (s *shell) run(stdin string, args ...string) result {
	s.Helper()
	self, err := os.Executable()
	s.must(err)
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(s.Context(), self, args...)
	cmd.Dir, cmd.Env = s.dir, s.env
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(stdin), &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); !errors.As(err, &exit) {
		s.must(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// output returns what a command that must succeed prints as its result.
func (s *shell) output(stdin string, args ...string) string {
	s.Helper()
	r := s.run(stdin, args...)
	if r.code != 0 {
		s.Fatalf("%q failed: %s", args, r)
	}
	return r.stdout
}

// refused checks for exit 1, no result, and one line with these words.
func (s *shell) refused(r result, words ...string) {
	s.Helper()
	if r.code != 1 || r.stdout != "" || strings.Count(r.stderr, "\n") != 1 || !strings.HasPrefix(r.stderr, "error: ") {
		s.Fatalf("want exit 1 and one line of error, got %s", r)
	}
	s.says(r.stderr, words...)
}

func (s *shell) says(text string, words ...string) {
	s.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			s.Errorf("want %q in:\n%s", word, text)
		}
	}
}
