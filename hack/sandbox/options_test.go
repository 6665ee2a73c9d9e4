package main

import "testing"

func TestParseOptions(t *testing.T) {
	t.Setenv("GROVE_KUBERNETES", "1.34")
	got, err := parseOptions([]string{"run", "--nodes", "0", "--dir", "here", "--lean"})
	want := options{command: "run", dir: "here", size: size{blocks: 2, racks: 2, nodes: 0, gpus: 8}, release: oldest, lean: true}
	if err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestStateDir(t *testing.T) {
	t.Setenv("PWD", "/typed/here")
	for dir, want := range map[string]string{"": "/cache/sandbox", "/a/../b": "/b", "state": "/typed/here/state"} {
		if got, err := stateDir(dir, "/cache"); err != nil || got != want {
			t.Errorf("%q: got %q, %v; want %q", dir, got, err, want)
		}
	}
}

func TestRelativeCacheIsRefused(t *testing.T) {
	t.Setenv("GROVE_CACHE", "cache")
	_, err := cacheDir()
	wantError(t, err, "make it an absolute path")
}
