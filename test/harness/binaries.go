//go:build unix

// Package harness is what the suites that run on a sandbox share: the built
// binaries, their processes, and a cluster with an administrator's client.
package harness

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// Binaries is the folder of kubectl-grove and agent.
type Binaries string

// Build builds the binaries as a release does. They are kept under bin/, so
// that only the first of several suites pays for linking them.
func Build(ctx context.Context) (Binaries, error) {
	return build(ctx, "test", "CGO_ENABLED=0", "-ldflags=-s -w")
}

// BuildWithRaceDetector needs a C compiler.
func BuildWithRaceDetector(ctx context.Context) (Binaries, error) {
	return build(ctx, "race", "CGO_ENABLED=1", "-race")
}

func build(ctx context.Context, name, setting, option string) (Binaries, error) {
	module, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	root := filepath.Dir(strings.TrimSpace(string(module)))
	dir := filepath.Join(root, "bin", name) + string(filepath.Separator)
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return "", err
	}
	// go test runs suites side by side.
	lock, err := os.Open(dir)
	if err != nil {
		return "", err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return "", fmt.Errorf("lock %s: %w", dir, err)
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-C", root, "-buildvcs=false", "-tags=grpcnotrace", option, "-o", dir, "./cmd/...")
	cmd.Env = append(cmd.Environ(), setting)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build the binaries: %w\n%s", err, output)
	}
	return Binaries(dir), nil
}

// Command runs one of the binaries, which sees nothing of the user's environment. Its home is the kubeconfig's folder.
func (b Binaries) Command(ctx context.Context, kubeconfig, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(string(b), binary), args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + filepath.Dir(kubeconfig)}
	return cmd
}
