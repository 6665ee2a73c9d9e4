// Command sandbox runs a local cluster: a real Kubernetes control plane with
// simulated GPU nodes. It imports only the standard library, so that it
// compiles in seconds; the servers are built once and cached.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	// Catching SIGPIPE lets clean-up finish after the reader of our output has died.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	code := execute(ctx, os.Args[1:], os.Stdin, os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// execute runs one command line and returns its exit code.
func execute(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	results, progress := log.New(stdout, "", 0), log.New(stderr, "", 0)
	opts, err := parseOptions(args)
	if errors.Is(err, flag.ErrHelp) {
		results.Print(usage)
		return 0
	}
	if err != nil {
		progress.Printf("error: %v\nSee: %s help", err, invocation)
		return 2
	}
	l, err := newLauncher(opts, results, progress)
	if err == nil {
		err = l.dispatch(ctx, opts.command, stdin)
	}
	if err != nil {
		progress.Printf("error: %v", err)
		return 1
	}
	return 0
}

func (l launcher) dispatch(ctx context.Context, command string, stdin io.Reader) error {
	switch command {
	case "build":
		return l.build(ctx)
	case "up":
		return l.up(ctx)
	case "down":
		return l.down(ctx)
	case "run":
		return l.run(ctx, stdin)
	case "restart-apiserver":
		return l.restartAPIServer(ctx)
	default:
		return fmt.Errorf("unknown command %q", command)
	}
}
