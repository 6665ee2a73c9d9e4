package main

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// launch runs a command line against an empty cache.
func launch(t *testing.T, args ...string) (code int, stdout, stderr string) {
	t.Helper()
	t.Setenv("GROVE_CACHE", t.TempDir())
	// Away from the sources, a command that should have been refused cannot start a build.
	t.Chdir(t.TempDir())
	var out, progress bytes.Buffer
	code = execute(t.Context(), args, strings.NewReader(""), &out, &progress)
	return code, out.String(), progress.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

func TestUsageErrors(t *testing.T) {
	tests := map[string]string{
		"":                               "name a command",
		"start":                          `unknown command "start"`,
		"up big":                         `takes only flags, but got "big"`,
		"up --node 3":                    "not defined: -node",
		"down --nodes 3":                 "not defined: -nodes",
		"down --dir=":                    "name a folder",
		"up --nodes many":                `invalid value "many"`,
		"up --nodes -1":                  "--nodes is -1; give a number from 0 to 5000",
		"run --blocks 0":                 "--blocks is 0; give a number from 1",
		"build --kubernetes 1.30":        `no Kubernetes "1.30"`,
		"up --gpus 129":                  "--gpus is 129",
		"up --racks 4611686018427387904": "--racks is 4611686018427387904",
		"up --racks 50 --nodes 51":       "make 5100 nodes, and the limit is 5000",
	}
	for line, want := range tests {
		t.Run(line, func(t *testing.T) {
			code, stdout, stderr := launch(t, strings.Fields(line)...)
			if code != 2 || stdout != "" || !strings.Contains(stderr, want) {
				t.Errorf("got exit %d, stdout %q, stderr %q; want exit 2 and only %q", code, stdout, stderr, want)
			}
		})
	}
}

func TestHelp(t *testing.T) {
	for _, args := range [][]string{{"help"}, {"--help"}, {"up", "-h"}} {
		if code, stdout, _ := launch(t, args...); code != 0 || !strings.Contains(stdout, "--gpus") {
			t.Errorf("%v: got exit %d and %q", args, code, stdout)
		}
	}
}

func TestWithNothingRunning(t *testing.T) {
	if code, _, stderr := launch(t, "down"); code != 0 {
		t.Errorf("down failed: %s", stderr)
	}
	if code, _, stderr := launch(t, "restart-apiserver"); code != 1 || !strings.Contains(stderr, "start one with up") {
		t.Errorf("restart-apiserver: got exit %d and %q", code, stderr)
	}
}

func TestForeignFolderIsLeftAlone(t *testing.T) {
	for _, command := range []string{"up", "down", "run", "restart-apiserver"} {
		t.Run(command, func(t *testing.T) {
			notes := filepath.Join(t.TempDir(), "notes.txt")
			must(t, os.WriteFile(notes, nil, 0o600))
			code, _, stderr := launch(t, command, "--dir", filepath.Dir(notes))
			if code != 1 || !strings.Contains(stderr, "is not a sandbox") || !exists(notes) {
				t.Errorf("got exit %d and %q; file kept: %t", code, stderr, exists(notes))
			}
		})
	}
}

func TestDownEndsOnlyItsOwnProcesses(t *testing.T) {
	own, stranger := startSleeper(t), startSleeper(t)
	c := &cluster{dir: t.TempDir(), ID: "test", Processes: map[string]process{
		etcd:      own,
		apiServer: {PID: stranger.PID, Started: "before the pid was reused"},
	}}
	must(t, c.save())
	if code, _, stderr := launch(t, "down", "--dir", c.dir); code != 0 {
		t.Fatal(stderr)
	}
	if own.isRunning() || !stranger.isRunning() || exists(c.dir) {
		t.Errorf("own running: %t, stranger running: %t, folder kept: %t", own.isRunning(), stranger.isRunning(), exists(c.dir))
	}
}
