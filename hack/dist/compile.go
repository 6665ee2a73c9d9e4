package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

const versionPackage = "github.com/kubectl-grove/grove/internal/version"

// compile returns the plugin as a binary that needs no C library of ours, and bears no trace of the build host.
func compile(ctx context.Context, o options, p platform, progress io.Writer) ([]byte, error) {
	fmt.Fprintf(progress, "Compiling kubectl-grove for %s/%s\n", p.OS, p.Arch)
	dir, err := os.MkdirTemp("", "grove-dist-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	binary := filepath.Join(dir, p.Binary())
	ldflags := fmt.Sprintf("-s -w -X %s.release=%s -X %[1]s.image=%[3]s", versionPackage, o.version, o.image)
	cmd := exec.CommandContext(ctx, "go", "build", "-C", o.source, "-trimpath", "-buildvcs=false", "-ldflags", ldflags, "-o", binary, "./cmd/kubectl-grove")
	// The baseline instruction sets, whatever the user's own builds are tuned for.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+p.OS, "GOARCH="+p.Arch, "GOAMD64=v1", "GOARM64=v8.0")
	cmd.Stderr = progress
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("compile for %s/%s: %w; see Go's message above", p.OS, p.Arch, err)
	}
	return os.ReadFile(binary)
}
