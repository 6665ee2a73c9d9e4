//go:build linux

// Command bench measures the built binaries on the sandbox, and prints each figure
// beside its baseline and its target. docs/performance.md gives the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubectl-grove/grove/test/harness"
)

// bench is one run.
type bench struct {
	bin    string
	rounds int
	// shrink divides the numbers of pods, gangs and nodes.
	shrink   int
	rows     []string
	progress io.Writer

	// small is what the scenario of 1,000 pods found, which is the baseline of that of 10,000.
	small   startup
	figures []figure
}

// scenario measures some rows in a sandbox of its own.
type scenario struct {
	name  string
	nodes int
	rows  []string
	run   func(*bench, context.Context, *cluster) error
}

func scenarios() []scenario {
	return []scenario{
		{"1,000 pods", 100, []string{"start", "writes", "memory", "growth", "stop"}, (*bench).thousandPods},
		{"10,000 pods", 1000, []string{"memory", "growth", "read"}, (*bench).tenThousandPods},
		{"10,000 pods in large gangs", 1000, []string{"read"}, (*bench).largeGangs},
		{"idle cluster", 100, []string{"gang", "wait"}, (*bench).idleCluster},
		{"crowded cluster", 1000, []string{"crowd"}, (*bench).crowdedCluster},
	}
}

func allRows() []string {
	return []string{"start", "writes", "memory", "growth", "gang", "crowd", "stop", "read", "wait"}
}

func main() {
	b := &bench{progress: os.Stderr}
	rows := flag.String("rows", strings.Join(allRows(), ","), "the rows to measure")
	flag.StringVar(&b.bin, "bin", "bin", "the folder that make build wrote")
	flag.IntVar(&b.rounds, "rounds", 3, "how often 1,000 pods are started and stopped")
	flag.IntVar(&b.shrink, "shrink", 1, "divide the numbers of pods, gangs and nodes by this, from 1 to 10, for a quick look")
	flag.Parse()
	b.rows = strings.Split(*rows, ",")
	ctrllog.SetLogger(logr.Discard())

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := b.run(ctx)
	stop()
	if err = errors.Join(err, b.report(os.Stdout)); err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

func (b *bench) run(ctx context.Context) error {
	for _, row := range b.rows {
		if !slices.Contains(allRows(), row) {
			return fmt.Errorf("there is no row %q; choose among %s", row, strings.Join(allRows(), ", "))
		}
	}
	if b.rounds < 1 || b.shrink < 1 || b.shrink > 10 {
		return errors.New("-rounds must be at least 1, and -shrink from 1 to 10")
	}
	for _, s := range scenarios() {
		if !slices.ContainsFunc(s.rows, b.wants) {
			continue
		}
		b.note("== %s", s.name)
		if err := b.play(ctx, s); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
	}
	return nil
}

func (b *bench) play(ctx context.Context, s scenario) error {
	c, err := startCluster(ctx, harness.Binaries(b.bin), s.nodes/b.shrink)
	if err != nil {
		return err
	}
	watching, stopWatching := context.WithCancel(ctx)
	err = s.run(b, watching, c)
	stopWatching()
	return errors.Join(err, c.stop())
}

func (b *bench) wants(row string) bool { return slices.Contains(b.rows, row) }

func (b *bench) note(format string, args ...any) {
	fmt.Fprintf(b.progress, format+"\n", args...)
}
