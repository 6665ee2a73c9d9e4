package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"
)

// readyTimeout is generous because tests start clusters on machines that are busy compiling.
const readyTimeout = 3 * time.Minute

// start brings up a new control plane in the cluster's folder, in place of whatever was there.
func (c *cluster) start(ctx context.Context, r release, p programs) error {
	if err := c.stop(ctx); err != nil {
		return err
	}
	if err := c.clear(); err != nil {
		return err
	}
	free, err := freePorts()
	if err != nil {
		return err
	}
	c.ID, c.Release, c.Ports, c.Processes = rand.Text(), r, free, map[string]process{}
	if err := c.save(); err != nil {
		return err
	}
	if err := c.writeFiles(p); err != nil {
		return err
	}
	for _, group := range c.startOrder() {
		if err := c.startServers(ctx, group...); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) startServers(ctx context.Context, servers ...server) error {
	for _, s := range servers {
		started, err := startProcess(c.programPath(s.name), slices.Concat(s.args, c.leanArgs(s.name)), c.runtimeSettings(), c.dir, c.logPath(s.name))
		if err != nil {
			return fmt.Errorf("start %s: %w", s.name, err)
		}
		c.Processes[s.name] = started
		if err := c.save(); err != nil {
			return err
		}
	}
	return c.awaitServers(ctx, readyTimeout, servers...)
}

func (c *cluster) awaitServers(ctx context.Context, timeout time.Duration, servers ...server) error {
	for _, s := range servers {
		if s.readyURL == "" {
			continue
		}
		probe, err := c.newClient(s.readyURL, s.authority, s.clientPair)
		if err != nil {
			return err
		}
		err = c.await(ctx, s.name, s.name, timeout, func(ctx context.Context) error { return probe.get(ctx, "", nil) })
		probe.close()
		if err != nil {
			return err
		}
	}
	return nil
}

// await waits for something that the named server must do, and gives up as soon as any server exits.
func (c *cluster) await(ctx context.Context, what, server string, timeout time.Duration, check func(context.Context) error) error {
	var exited error
	err := waitFor(ctx, what, timeout, func(ctx context.Context) error {
		if exited = c.checkProcesses(); exited != nil {
			return finalError{exited}
		}
		return check(ctx)
	})
	if err != nil && exited == nil && ctx.Err() == nil {
		return c.withLog(err, server)
	}
	return err
}

// checkProcesses reports the first server that was started and has exited.
func (c *cluster) checkProcesses() error {
	for _, s := range c.servers() {
		if p, started := c.Processes[s.name]; started && !p.isRunning() {
			return c.withLog(fmt.Errorf("%s has exited", s.name), s.name)
		}
	}
	return nil
}

// checkHealth gives a slow server some time, because an unhealthy cluster gets replaced.
func (c *cluster) checkHealth(ctx context.Context) error {
	for _, s := range c.servers() {
		if !c.Processes[s.name].isRunning() {
			return fmt.Errorf("%s is not running", s.name)
		}
	}
	if !exists(c.path(adminKubeconfig)) || !exists(c.programPath("kubectl")) {
		return errors.New("its kubeconfig or its kubectl is gone")
	}
	return c.awaitServers(ctx, requestTimeout, c.servers()...)
}

func (c *cluster) servers() []server {
	return slices.Concat(c.startOrder()...)
}

// populate brings the nodes to the given size and returns once pods can be created and scheduled.
func (c *cluster) populate(ctx context.Context, s size) error {
	api, err := c.newClient(localURL(c.Ports.APIServer), clusterCA, userPair(adminUser))
	if err != nil {
		return err
	}
	defer api.close()
	if err := resizeNodes(ctx, api, s); err != nil {
		return fmt.Errorf("set up the nodes: %w", err)
	}
	timeout := readyTimeout + time.Duration(s.totalNodes())*100*time.Millisecond
	for _, step := range []struct {
		what, server string
		check        func(context.Context) error
	}{
		{"the default ServiceAccount", controllerManager, func(ctx context.Context) error {
			return api.get(ctx, "/api/v1/namespaces/default/serviceaccounts/default", nil)
		}},
		{"the nodes", kwok, func(ctx context.Context) error {
			return checkNodes(ctx, api, "is not Ready", (*node).isReady)
		}},
		{"the nodes", controllerManager, func(ctx context.Context) error {
			return checkNodes(ctx, api, "is tainted not-ready", func(n *node) bool { return !n.hasStartupTaint() })
		}},
	} {
		if err := c.await(ctx, step.what, step.server, timeout, step.check); err != nil {
			return err
		}
	}
	return nil
}

func (c *cluster) restartAPIServer(ctx context.Context) error {
	if err := c.Processes[apiServer].kill(ctx); err != nil {
		return err
	}
	// A process counts as ended a moment before its sockets close.
	err := waitFor(ctx, "the API server's port", killTimeout, func(context.Context) error { return checkPortFree(c.Ports.APIServer) })
	if err != nil {
		return err
	}
	return c.startServers(ctx, c.apiServer())
}

// stop ends the servers, even if ctx is already cancelled.
func (c *cluster) stop(ctx context.Context) error {
	var errs []error
	for _, s := range slices.Backward(c.servers()) {
		if err := c.Processes[s.name].kill(context.WithoutCancel(ctx)); err != nil {
			errs = append(errs, fmt.Errorf("stop %s: %w", s.name, err))
		}
	}
	return errors.Join(errs...)
}

// remove ends the servers and deletes the folder.
func (c *cluster) remove(ctx context.Context) error {
	if err := c.stop(ctx); err != nil {
		return err
	}
	if err := c.clear(); err != nil {
		return err
	}
	// The folder may be a mount point or lie in one that is not ours; empty, it does no harm.
	_ = os.Remove(c.dir)
	return nil
}
