//go:build unix

package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// ErrNoCommit means that a commit is not at hand, as in a shallow clone or an unpacked archive.
var ErrNoCommit = errors.New("the checkout's git history lacks the commit")

// BuildCommit builds the binaries of an earlier commit, once: they are kept in the sandbox's cache.
func BuildCommit(ctx context.Context, commit string) (Binaries, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return "", err
	}
	resolved, err := exec.CommandContext(ctx, "git", "-C", root, "rev-parse", "--verify", "--end-of-options", commit+"^{commit}").Output()
	if err != nil {
		return "", fmt.Errorf("%w %s: %w", ErrNoCommit, commit, err)
	}
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	hash := strings.TrimSpace(string(resolved))
	dir := filepath.Join(cache, "commits", hash)
	bin, source := filepath.Join(dir, "bin"), filepath.Join(dir, "source")
	return Binaries(bin), whileLocked(dir, func() error {
		if _, err := os.Stat(bin); err == nil {
			return nil
		}
		if err := unpack(ctx, root, hash, source); err != nil {
			return err
		}
		// The binaries get their final name only once all are there.
		built := filepath.Join(source, "bin")
		if err := compile(ctx, source, built, releaseSetting, releaseOption); err != nil {
			return err
		}
		return errors.Join(os.Rename(built, bin), os.RemoveAll(source))
	})
}

func unpack(ctx context.Context, repository, commit, into string) error {
	archive, err := exec.CommandContext(ctx, "git", "-C", repository, "archive", commit).Output()
	if err = errors.Join(err, os.MkdirAll(into, 0o750)); err != nil {
		return fmt.Errorf("export commit %s: %w", commit, err)
	}
	tar := exec.CommandContext(ctx, "tar", "-x", "-f", "-", "-C", into)
	tar.Stdin = bytes.NewReader(archive)
	if output, err := tar.CombinedOutput(); err != nil {
		return fmt.Errorf("unpack commit %s: %w\n%s", commit, err, output)
	}
	return nil
}

func cacheDir() (string, error) {
	if dir := os.Getenv("GROVE_CACHE"); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "grove"), err
}
