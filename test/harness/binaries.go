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

const releaseSetting, releaseOption = "CGO_ENABLED=0", "-ldflags=-s -w"

// Build builds the binaries as a release does. They are kept under bin/, so
// that only the first of several suites pays for linking them.
func Build(ctx context.Context) (Binaries, error) {
	return buildCheckout(ctx, "test", releaseSetting, releaseOption)
}

// BuildWithRaceDetector needs a C compiler.
func BuildWithRaceDetector(ctx context.Context) (Binaries, error) {
	return buildCheckout(ctx, "race", "CGO_ENABLED=1", "-race")
}

func buildCheckout(ctx context.Context, name, setting, option string) (Binaries, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return "", err
	}
	dir := filepath.Join(root, "bin", name)
	return Binaries(dir), whileLocked(dir, func() error { return compile(ctx, root, dir, setting, option) })
}

func moduleRoot(ctx context.Context) (string, error) {
	module, err := exec.CommandContext(ctx, "go", "env", "GOMOD").Output()
	if err != nil {
		return "", fmt.Errorf("find the module: %w", err)
	}
	return filepath.Dir(strings.TrimSpace(string(module))), nil
}

// whileLocked makes a folder and keeps it from other builds, since go test runs suites side by side.
func whileLocked(dir string, fill func() error) error {
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", dir, err)
	}
	return fill()
}

func compile(ctx context.Context, source, dir, setting, option string) error {
	cmd := exec.CommandContext(ctx, "go", "build", "-C", source, "-buildvcs=false", "-tags=grpcnotrace", option, "-o", dir+string(filepath.Separator), "./cmd/...")
	cmd.Env = append(cmd.Environ(), setting)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build the binaries: %w\n%s", err, output)
	}
	return nil
}

// Command runs one of the binaries, which sees nothing of the user's environment. Its home is the kubeconfig's folder.
func (b Binaries) Command(ctx context.Context, kubeconfig, binary string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, filepath.Join(string(b), binary), args...)
	cmd.Env = []string{"KUBECONFIG=" + kubeconfig, "HOME=" + filepath.Dir(kubeconfig)}
	return cmd
}
