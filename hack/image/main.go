// Command image turns a Go program into a minimal container image, with no
// container engine and no base image. The same sources give the same digest.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/google/go-containerregistry/pkg/authn"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
}

// run prints the image's name with its digest on stdout, and all else on stderr.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	o, err := parseOptions(args, stderr)
	if err != nil {
		return err
	}
	index, err := buildIndex(ctx, o, stderr)
	if err != nil {
		return err
	}
	if o.push {
		err = push(ctx, o, index)
	} else if err = writeArchive(o.output, o.name, index); err == nil {
		_, err = fmt.Fprintln(stderr, "Wrote", o.output)
	}
	if err != nil {
		return err
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(stdout, "%s@%s\n", o.name.short(), digest)
	return err
}

func push(ctx context.Context, o options, index v1.ImageIndex) error {
	tag, err := o.name.remote()
	if err != nil {
		return err
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("push %s: %w; check the name, and log in with docker login or podman login", o.name.short(), err)
	}
	return nil
}
