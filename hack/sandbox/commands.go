package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"strings"
)

// startAttempts allows for another program taking a port between its choice and its use.
const startAttempts = 3

// launcher carries out the commands. Results go to stdout, progress to stderr.
type launcher struct {
	cache, dir        string
	size              size
	release           release
	lean              bool
	results, progress *log.Logger
}

func newLauncher(opts options, results, progress *log.Logger) (launcher, error) {
	cache, err := cacheDir()
	if err != nil {
		return launcher{}, err
	}
	dir, err := stateDir(opts.dir, cache)
	return launcher{cache: cache, dir: dir, size: opts.size, release: opts.release, lean: opts.lean, results: results, progress: progress}, err
}

func (l launcher) build(ctx context.Context) error {
	p, err := ensurePrograms(ctx, l.cache, l.release, l.progress)
	if err == nil {
		l.results.Print(p.build)
	}
	return err
}

func (l launcher) up(ctx context.Context) error {
	return l.withCluster(ctx, func(c *cluster) error {
		if err := l.reuseOrCreate(ctx, c); err != nil {
			return err
		}
		l.announce(c)
		return nil
	})
}

func (l launcher) reuseOrCreate(ctx context.Context, c *cluster) error {
	if c.ID == "" {
		return l.create(ctx, c)
	}
	problem := c.checkHealth(ctx)
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if problem != nil {
		l.progress.Printf("Replacing the sandbox in %s: %v", l.dir, problem)
		return l.create(ctx, c)
	}
	if c.Release != l.release {
		return fmt.Errorf("the sandbox in %s runs Kubernetes %s, not %s; stop it with down, or give another --dir", l.dir, c.Release, l.release)
	}
	if c.Lean != l.lean {
		return fmt.Errorf("the sandbox in %s was started with --lean=%t; stop it with down, or give another --dir", l.dir, c.Lean)
	}
	l.progress.Printf("Reusing the sandbox in %s", l.dir)
	if err := c.populate(ctx, l.size); err != nil {
		return fmt.Errorf("%w\nTo start afresh, run down and then up", err)
	}
	return nil
}

// create leaves no process behind if it fails, but keeps the logs.
func (l launcher) create(ctx context.Context, c *cluster) error {
	p, err := ensurePrograms(ctx, l.cache, l.release, l.progress)
	if err != nil {
		return err
	}
	l.progress.Printf("Starting Kubernetes %s in %s", l.release, l.dir)
	c.Lean = l.lean
	for range startAttempts {
		if err = c.start(ctx, l.release, p); err == nil || !strings.Contains(err.Error(), "address already in use") {
			break
		}
	}
	if err == nil {
		err = c.populate(ctx, l.size)
	}
	if err != nil {
		return errors.Join(err, c.stop(ctx))
	}
	return nil
}

func (l launcher) announce(c *cluster) {
	nodes := l.size.totalNodes()
	l.progress.Printf("Ready at %s (nodes: %d, GPUs: %d)", localURL(c.Ports.APIServer), nodes, nodes*l.size.gpus)
	l.results.Print(c.path(adminKubeconfig))
}

func (l launcher) down(ctx context.Context) error {
	if !exists(l.dir) {
		l.progress.Printf("No sandbox in %s", l.dir)
		return nil
	}
	return l.withCluster(ctx, func(c *cluster) error {
		if c.ID == "" {
			l.progress.Printf("No sandbox in %s", l.dir)
			return nil
		}
		if err := c.remove(ctx); err != nil {
			return err
		}
		l.progress.Printf("Removed the sandbox in %s", l.dir)
		return nil
	})
}

func (l launcher) run(ctx context.Context, stdin io.Reader) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		_, _ = io.Copy(io.Discard, stdin)
		cancel(errors.New("stdin was closed"))
	}()

	var id string
	err := l.withCluster(ctx, func(c *cluster) error {
		if c.Processes[etcd].isRunning() {
			return fmt.Errorf("a sandbox is running in %s; stop it with down, or give another --dir", l.dir)
		}
		if err := l.create(ctx, c); err != nil {
			return errors.Join(err, c.remove(ctx))
		}
		id = c.ID
		l.announce(c)
		return nil
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	return l.endRun(context.WithoutCancel(ctx), id)
}

// endRun reads the state again, since other launchers may have restarted the
// API server, or removed or replaced the whole cluster.
func (l launcher) endRun(ctx context.Context, id string) error {
	if !exists(l.dir) {
		return nil
	}
	return l.withCluster(ctx, func(c *cluster) error {
		if c.ID != id {
			return nil
		}
		// A crash is reported now, as its log is about to go.
		return errors.Join(c.checkProcesses(), c.remove(ctx))
	})
}

func (l launcher) restartAPIServer(ctx context.Context) error {
	notRunning := fmt.Errorf("no sandbox is running in %s; start one with up", l.dir)
	if !exists(l.dir) {
		return notRunning
	}
	return l.withCluster(ctx, func(c *cluster) error {
		if !c.Processes[etcd].isRunning() {
			return notRunning
		}
		l.progress.Printf("Restarting the API server at %s", localURL(c.Ports.APIServer))
		return c.restartAPIServer(ctx)
	})
}

// withCluster runs action while no other launcher can change the sandbox.
func (l launcher) withCluster(ctx context.Context, action func(*cluster) error) error {
	unlock, err := lockDir(ctx, l.dir, l.progress)
	if err != nil {
		return err
	}
	defer unlock()
	c, err := loadCluster(l.dir)
	if err != nil {
		return err
	}
	return action(c)
}
