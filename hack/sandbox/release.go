package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
)

// release is a minor version of Kubernetes that the sandbox can run.
type release string

const (
	// newest is built from this module's sources.
	newest release = "1." + kubernetesMinor
	// oldest is the first that Grove supports. One module cannot build two versions, so it comes from conda-forge.
	oldest release = "1.34"
)

const oldestVersion = "1.34.3"

func (r release) validate() error {
	if r != newest && r != oldest {
		return fmt.Errorf("the sandbox has no Kubernetes %q; set --kubernetes or GROVE_KUBERNETES to %s or %s", r, newest, oldest)
	}
	return nil
}

// programs says where a cluster's programs are.
type programs struct {
	// build holds kwok and the multi-call binary.
	build string
	// packaged, if set, holds the Kubernetes programs that replace the multi-call binary's.
	packaged string
}

func (p programs) path(name string) string {
	switch {
	case name == kwok:
		return filepath.Join(p.build, kwok)
	case name == etcd || p.packaged == "":
		return filepath.Join(p.build, "controlplane")
	default:
		return filepath.Join(p.packaged, name)
	}
}

func ensurePrograms(ctx context.Context, cache string, r release, progress *log.Logger) (p programs, err error) {
	if r == oldest {
		if p.packaged, err = ensurePackages(ctx, cache, progress); err != nil {
			return p, err
		}
	}
	p.build, err = ensureBuild(ctx, cache, progress)
	return p, err
}

// ensurePackages returns the folder of the oldest release's programs.
func ensurePackages(ctx context.Context, cache string, progress *log.Logger) (string, error) {
	builds := filepath.Join(cache, "builds")
	prefix := filepath.Join(builds, "v"+oldestVersion+"-conda-forge")
	// A prefix cannot be moved, so a file says that it is complete.
	bin, complete := filepath.Join(prefix, "bin"), filepath.Join(prefix, "complete")
	if exists(complete) {
		return bin, nil
	}
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return "", fmt.Errorf("the programs of Kubernetes %s come from conda-forge; put micromamba on the PATH, or use %s", oldest, newest)
	}
	unlock, err := lockDir(ctx, builds, progress)
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(complete) {
		return bin, nil
	}
	if err := os.RemoveAll(prefix); err != nil {
		return "", err
	}
	progress.Printf("Installing Kubernetes v%s into %s", oldestVersion, prefix)
	output, err := exec.CommandContext(ctx, micromamba, "create", "-q", "-y", "-p", prefix, "-c", "conda-forge",
		"kubernetes-server="+oldestVersion, "kubernetes-client="+oldestVersion).CombinedOutput()
	if err != nil {
		return "", errors.Join(context.Cause(ctx), fmt.Errorf("micromamba failed: %w\n%s", err, lastLines(string(output), tailLines)))
	}
	return bin, os.WriteFile(complete, nil, 0o600)
}
