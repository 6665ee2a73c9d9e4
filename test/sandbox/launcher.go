//go:build unix

package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
)

// launcher runs the program in hack/sandbox. It keeps the environment that it
// was found in, since tests go on to change PATH and HOME.
type launcher struct {
	goTool, source string
	env            []string
}

func findLauncher() (launcher, error) {
	goTool, err := exec.LookPath("go")
	if err != nil {
		return launcher{}, fmt.Errorf("the sandbox needs Go: %w", err)
	}
	// Under -trimpath this file's path is not absolute, and only the working directory helps.
	_, thisFile, _, _ := runtime.Caller(0)
	workDir, _ := os.Getwd()
	for _, start := range []string{filepath.Dir(thisFile), workDir} {
		for dir := start; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			source := filepath.Join(dir, "hack", "sandbox")
			if _, err := os.Stat(filepath.Join(source, "go.mod")); err == nil {
				return launcher{goTool: goTool, source: source, env: append(os.Environ(), "GOWORK=off")}, nil
			}
		}
	}
	return launcher{}, fmt.Errorf("no hack/sandbox above %s; run the test inside the repository", workDir)
}

func (l launcher) command(ctx context.Context, verb string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, l.goTool, append([]string{"run", "-C", l.source, ".", verb}, args...)...)
	cmd.Env = l.env
	// In a group of its own, the launcher survives a kill of the test's group and cleans up after it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	// "go run" passes no signal on, so the whole group gets it.
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGINT) }
	return cmd
}

// call runs one command to its end, copying its stderr to progress.
func (l launcher) call(ctx context.Context, progress io.Writer, verb string, args ...string) error {
	var stderr bytes.Buffer
	cmd := l.command(ctx, verb, args...)
	cmd.Stderr = io.MultiWriter(&stderr, progress)
	if err := cmd.Run(); err != nil {
		return errors.Join(context.Cause(ctx), failure(verb, err, &stderr))
	}
	return nil
}

// failure quotes the launcher, whose errors end with the log of the server at fault.
func failure(verb string, err error, stderr *bytes.Buffer) error {
	return fmt.Errorf("sandbox %s: %w\n%s", verb, err, bytes.TrimSpace(stderr.Bytes()))
}
