package main

import (
	"errors"
	"path/filepath"
	"testing"
)

func TestLockHasOneHolder(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "new")
	first, err := tryLockDir(dir)
	must(t, err)
	if _, err := tryLockDir(dir); !errors.Is(err, errLocked) {
		t.Errorf("while held: got %v, want %v", err, errLocked)
	}
	must(t, first.Close())
	second, err := tryLockDir(dir)
	must(t, err)
	must(t, second.Close())
}
