package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// compile returns the program as a static Linux binary that bears no trace of the build host.
func compile(ctx context.Context, o options, source, architecture string, progress io.Writer) ([]byte, error) {
	if _, err := fmt.Fprintf(progress, "Compiling %s for linux/%s\n", filepath.Base(source), architecture); err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "grove-image-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()

	binary := filepath.Join(dir, "program")
	// With this build mode, Go refuses a package that is not a program.
	cmd := exec.CommandContext(ctx, "go", "build", "-C", source, "-buildmode=exe",
		"-trimpath", "-buildvcs=false", "-tags", o.tags, "-ldflags", o.ldflags, "-o", binary, ".")
	// The baseline instruction sets, whatever the user's own builds are tuned for.
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture, "GOAMD64=v1", "GOARM64=v8.0")
	cmd.Stderr = progress
	if err := cmd.Run(); err != nil {
		return nil, fmt.Errorf("compile %s: %w; see Go's message above", source, err)
	}
	return os.ReadFile(binary)
}
