package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

const invocation = "go run -C hack/sandbox ."

const usage = `Run a local cluster with a real control plane and simulated GPU nodes.

Usage: ` + invocation + ` COMMAND [flags]

Commands:
  build              Build the servers unless they are cached; print their folder
  up                 Start the cluster, or reuse and resize it; print its kubeconfig's path
  down               Stop the cluster and remove its state
  run                Like up, but in the foreground: down when stdin closes or on a signal
  restart-apiserver  Restart the API server on the same port

Flags of every command but build:
  --dir DIR   State folder (default: sandbox, in the cache)

Flags of up and run:
  --blocks N  Blocks in the cluster (default 2)
  --racks N   Racks per block (default 2)
  --nodes N   Nodes per rack; 0 for a cluster with no nodes (default 2)
  --gpus N    GPUs per node (default 8)
  --lean      Spend less CPU time, beside other sandboxes; for tests, not for measurements

Flags of build, up and run:
  --kubernetes V  ` + string(newest) + `, or ` + string(oldest) + `, which needs micromamba (default: $GROVE_KUBERNETES, or else the first)

The cache is $GROVE_CACHE, or else grove in the user's cache folder.`

type options struct {
	command string
	dir     string
	size    size
	release release
	lean    bool
}

func parseOptions(args []string) (options, error) {
	const commands = "build, up, down, run or restart-apiserver"
	if len(args) == 0 {
		return options{}, errors.New("name a command: " + commands)
	}
	opts := options{command: args[0], size: size{blocks: 2, racks: 2, nodes: 2, gpus: 8}, release: cmp.Or(release(os.Getenv("GROVE_KUBERNETES")), newest)}
	flags := flag.NewFlagSet(opts.command, flag.ContinueOnError)
	flags.SetOutput(io.Discard)
	switch opts.command {
	case "help", "-h", "-help", "--help":
		return options{}, flag.ErrHelp
	case "build":
		flags.StringVar((*string)(&opts.release), "kubernetes", string(opts.release), "")
	case "up", "run":
		flags.StringVar((*string)(&opts.release), "kubernetes", string(opts.release), "")
		flags.IntVar(&opts.size.blocks, "blocks", opts.size.blocks, "")
		flags.IntVar(&opts.size.racks, "racks", opts.size.racks, "")
		flags.IntVar(&opts.size.nodes, "nodes", opts.size.nodes, "")
		flags.IntVar(&opts.size.gpus, "gpus", opts.size.gpus, "")
		flags.BoolVar(&opts.lean, "lean", false, "")
		fallthrough
	case "down", "restart-apiserver":
		flags.Func("dir", "", func(dir string) error {
			// An unset shell variable must not select the default sandbox.
			if dir == "" {
				return errors.New("name a folder, or leave the flag out")
			}
			opts.dir = dir
			return nil
		})
	default:
		return options{}, fmt.Errorf("unknown command %q; use %s", opts.command, commands)
	}
	if err := flags.Parse(args[1:]); err != nil {
		return options{}, fmt.Errorf("%s: %w", opts.command, err)
	}
	if flags.NArg() > 0 {
		return options{}, fmt.Errorf("%s takes only flags, but got %q", opts.command, flags.Arg(0))
	}
	return opts, errors.Join(opts.size.validate(), opts.release.validate())
}

func cacheDir() (string, error) {
	if dir := os.Getenv("GROVE_CACHE"); dir != "" {
		if !filepath.IsAbs(dir) {
			return "", fmt.Errorf("GROVE_CACHE is %q; make it an absolute path", dir)
		}
		return dir, nil
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return "", fmt.Errorf("find a cache folder: %w; set GROVE_CACHE", err)
	}
	return filepath.Join(dir, "grove"), nil
}

// stateDir resolves a relative dir against $PWD, because "go run -C" has moved
// the working directory away from where the user typed the path.
func stateDir(dir, cache string) (string, error) {
	if dir == "" {
		return filepath.Join(cache, "sandbox"), nil
	}
	if typedIn := os.Getenv("PWD"); !filepath.IsAbs(dir) && filepath.IsAbs(typedIn) {
		return filepath.Join(typedIn, dir), nil
	}
	return filepath.Abs(dir)
}
