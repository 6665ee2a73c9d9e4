package main

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

func startSleeper(t *testing.T) process {
	t.Helper()
	program, err := exec.LookPath("sleep")
	must(t, err)
	dir := t.TempDir()
	p, err := startProcess(program, []string{"60"}, nil, dir, filepath.Join(dir, "log"))
	must(t, err)
	t.Cleanup(func() { must(t, p.kill(context.Background())) })
	return p
}

func notYet(context.Context) error {
	return errors.New("not yet")
}

func TestAwaitEndsWhenAServerExits(t *testing.T) {
	c := &cluster{dir: t.TempDir(), Processes: map[string]process{etcd: startSleeper(t)}}
	must(t, c.write("logs/etcd.log", []byte("disk full\n")))
	must(t, c.Processes[etcd].kill(t.Context()))
	err := c.await(t.Context(), "the nodes", kwok, time.Hour, notYet)
	wantError(t, err, "etcd has exited")
	wantError(t, err, "disk full")
}

func TestAwaitExplainsATimeout(t *testing.T) {
	c := &cluster{dir: t.TempDir()}
	must(t, c.write("logs/kwok.log", []byte("no stages\n")))
	err := c.await(t.Context(), "the nodes", kwok, time.Millisecond, notYet)
	wantError(t, err, "wait for the nodes: gave up after 1ms: not yet")
	wantError(t, err, "no stages")
}
