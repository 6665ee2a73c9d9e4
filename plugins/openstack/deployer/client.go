package deployer

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// enrol gives this pod the client's identity in FreeIPA, with which the playbooks register the hosts.
func (d *Deployer) enrol(ctx context.Context) error {
	if d.Enrolment == "" {
		return nil
	}
	if _, err := d.output(ctx, "sudo", "-n", "tar", "-C", d.System, "-xf", d.Enrolment); err != nil {
		return fmt.Errorf("unpack the client's FreeIPA enrolment: %w", err)
	}
	return nil
}

// keepClouds moves the cloud's credentials, which the playbooks leave in this pod, to where the client looks for them.
func (d *Deployer) keepClouds(ctx context.Context) error {
	data, err := d.readAsRoot(ctx, filepath.Join(d.System, "etc/openstack/clouds.yaml"))
	if os.IsNotExist(err) {
		return nil
	}
	if err != nil {
		return err
	}
	dir := filepath.Join(d.Home, ".config/openstack")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	// The client may be reading it.
	fresh := filepath.Join(dir, "clouds.yaml.new")
	if err := os.WriteFile(fresh, data, 0o600); err != nil {
		return err
	}
	return os.Rename(fresh, filepath.Join(dir, "clouds.yaml"))
}

// readAsRoot reads a file that a playbook may have written with sudo.
func (d *Deployer) readAsRoot(ctx context.Context, name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	if os.IsPermission(err) {
		return d.output(ctx, "sudo", "-n", "cat", name)
	}
	return data, err
}

// output sends the program's complaints to the log, and keeps them out of the error, which goes into the status.
func (d *Deployer) output(ctx context.Context, name string, args ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Env, cmd.Stderr = d.Environ, d.Out
	data, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return data, nil
}
