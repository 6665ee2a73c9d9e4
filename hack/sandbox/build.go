package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	kubernetesMinor   = "37"
	kubernetesVersion = "v1." + kubernetesMinor + ".2"
	kwokModule        = "sigs.k8s.io/kwok"
	kwokVersion       = "v0.8.0"
)

// ensureBuild returns the folder of the servers built from the current sources.
// A build takes that name only once it is whole.
func ensureBuild(ctx context.Context, cache string, progress *log.Logger) (string, error) {
	source, err := findSource()
	if err != nil {
		return "", err
	}
	key, err := buildKey(os.DirFS(source))
	if err != nil {
		return "", fmt.Errorf("read the sources in %s: %w", source, err)
	}
	builds := filepath.Join(cache, "builds")
	build := filepath.Join(builds, key)
	if isBuilt(build) {
		return build, nil
	}
	unlock, err := lockDir(ctx, builds, progress)
	if err != nil {
		return "", err
	}
	defer unlock()
	if isBuilt(build) {
		return build, nil
	}

	unfinished := filepath.Join(builds, "unfinished")
	if err := errors.Join(os.RemoveAll(build), os.RemoveAll(unfinished), os.Mkdir(unfinished, 0o700)); err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(unfinished) }()
	// The compiler of a killed launcher may still be writing to its own folder.
	output, err := os.MkdirTemp(unfinished, "")
	if err != nil {
		return "", err
	}
	progress.Printf("Building the sandbox into %s.\nThis happens once: about 12 minutes on two cores, less if Go has cached the packages.", build)
	if err := compile(ctx, source, output, progress); err != nil {
		return "", err
	}
	return build, os.Rename(output, build)
}

func isBuilt(build string) bool {
	return exists(filepath.Join(build, "controlplane")) && exists(filepath.Join(build, "kwok")) && exists(filepath.Join(build, "stages"))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func findSource() (string, error) {
	workDir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for _, dir := range []string{workDir, filepath.Join(workDir, "hack", "sandbox")} {
		if exists(filepath.Join(dir, "controlplane", "main.go")) {
			return dir, nil
		}
	}
	return "", fmt.Errorf("the sandbox's sources are not in %s; from the repository's root, use %s", workDir, invocation)
}

// buildKey leaves the launcher's own files out, so that editing them costs no build.
func buildKey(source fs.FS) (string, error) {
	inputs := fmt.Appendln(nil, runtime.GOOS, runtime.GOARCH, kwokVersion, linkerFlags())
	for _, root := range []string{"go.mod", "go.sum", "controlplane"} {
		err := fs.WalkDir(source, root, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), ".") {
				return err
			}
			content, err := fs.ReadFile(source, path)
			inputs = fmt.Appendf(inputs, "%s %x\n", path, sha256.Sum256(content))
			return err
		})
		if err != nil {
			return "", err
		}
	}
	sum := sha256.Sum256(inputs)
	return fmt.Sprintf("%s-%x", kubernetesVersion, sum[:6]), nil
}

func linkerFlags() string {
	flags := []string{"-s", "-w"}
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		for _, setting := range []string{"gitVersion=" + kubernetesVersion, "gitMajor=1", "gitMinor=" + kubernetesMinor, "gitCommit="} {
			flags = append(flags, "-X", pkg+"."+setting)
		}
	}
	return strings.Join(flags, " ")
}

func compile(ctx context.Context, source, output string, progress *log.Logger) error {
	progress.Printf("  1/2 Kubernetes %s and etcd (about 9 minutes)", kubernetesVersion)
	if _, err := runGo(ctx, source, output, "build", "-buildvcs=false", "-ldflags", linkerFlags(), "-o", filepath.Join(output, "controlplane"), "./controlplane"); err != nil {
		return err
	}

	progress.Printf("  2/2 kwok %s (about 3 minutes)", kwokVersion)
	// Outside any module, so that no go.sum changes.
	elsewhere := os.TempDir()
	if _, err := runGo(ctx, elsewhere, output, "install", kwokModule+"/cmd/kwok@"+kwokVersion); err != nil {
		return err
	}
	description, err := runGo(ctx, elsewhere, output, "mod", "download", "-json", kwokModule+"@"+kwokVersion)
	if err != nil {
		return err
	}
	var module struct{ Dir string }
	if err := json.Unmarshal(description, &module); err != nil {
		return fmt.Errorf("find kwok in the module cache: %w", err)
	}
	// A copy, so that the build outlives the module cache.
	return os.CopyFS(filepath.Join(output, "stages"), os.DirFS(filepath.Join(module.Dir, "kustomize", "stage")))
}

func runGo(ctx context.Context, dir, binDir string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH, "GOBIN="+binDir)
	cmd.Stderr = &stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) }
	cmd.WaitDelay = 10 * time.Second
	stdout, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, fmt.Errorf("the build stopped: %w; the next one resumes from Go's cache", context.Cause(ctx))
	}
	if err != nil {
		return nil, fmt.Errorf("go %s failed: %w\n%s", args[0], err, lastLines(stderr.String(), tailLines))
	}
	return stdout, nil
}
