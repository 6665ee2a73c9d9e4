//go:build e2e && linux

package openstack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/openstack/heat"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
	"github.com/kubectl-grove/grove/test/harness"
)

// python is Debian's, whichever comes first on the PATH.
const python = "/usr/bin/python3"

// oneProcess does without MariaDB and RabbitMQ.
const oneProcess = `[DEFAULT]
transport_url = fake://
num_engine_workers = 1
[database]
connection = sqlite:///%s/heat.db
[heat_api]
bind_host = 127.0.0.1
bind_port = %s
workers = 1
[heat_all]
enabled_services = api,engine
`

// localHeat is Debian's Heat, for one EphemeralHeat. Its database outlives that, so that later Jobs find a stack in their way, as a retry does.
type localHeat struct {
	url, password string
	process       *harness.Process
}

// startHeat uses the files that the reconciler has made for the pods. It does not wait for the API, which is the Job's task.
func startHeat(ctx context.Context, cluster client.Client, dir, password string) (*localHeat, error) {
	config := &corev1.ConfigMap{}
	if err := cluster.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "openstackephemeralheat-" + generator}, config); err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	h := &localHeat{url: "http://" + free.Addr().String() + "/v1/admin", password: password}
	_, port, _ := net.SplitHostPort(free.Addr().String())
	config.Data["local.conf"] = fmt.Sprintf(oneProcess, dir, port)
	config.Data[task.KeyHeatPassword] = password
	local := strings.NewReplacer("/etc/grove/config", dir, "/etc/grove/secret", dir, heat.URL(namespace, generator), h.url)
	for name, text := range config.Data {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(local.Replace(text)), 0o600))
	}
	command := func(module string, args ...string) *exec.Cmd {
		cmd := exec.CommandContext(ctx, python, append([]string{"-c", "import sys, heat.cmd." + module + " as m; sys.exit(m.main())",
			"--config-file=" + dir + "/heat.conf", "--config-file=" + dir + "/local.conf"}, args...)...)
		cmd.Dir, cmd.Env, cmd.SysProcAttr = dir, []string{"HOME=" + dir, "PYTHONPATH=" + dir}, &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		return cmd
	}
	if output, failed := command("manage", "db_sync").CombinedOutput(); failed != nil {
		err = errors.Join(err, fmt.Errorf("make Heat's database: %w\n%s", failed, output))
	}
	if err := errors.Join(err, free.Close()); err != nil {
		return nil, err
	}
	h.process, err = harness.Start(command("all"))
	return h, err
}

// stop kills the whole group, since Heat does not end when it is asked to.
func (h *localHeat) stop() {
	_ = syscall.Kill(-h.process.Cmd.Process.Pid, syscall.SIGKILL)
	_ = h.process.Wait()
}
