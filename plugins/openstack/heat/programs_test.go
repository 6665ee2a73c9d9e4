//go:build e2e && linux

package heat

import (
	"context"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/stack"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
	"github.com/kubectl-grove/grove/test/harness"
)

const password = "OnlyForThisTest"

// node runs an instance's containers as processes, with their folders, names and ports moved to this machine's loopback.
type node struct {
	*testing.T
	local *strings.Replacer
	env   []string
}

func freePort(t *testing.T) string {
	port, err := harness.FreePort()
	if err != nil {
		t.Fatal(err)
	}
	return strconv.Itoa(port)
}

func (n node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func (n node) write(path, text string, mode fs.FileMode) {
	n.must(os.MkdirAll(filepath.Dir(path), 0o755))
	n.must(os.WriteFile(path, []byte(n.local.Replace(text)), mode))
}

// start gives up root, as a pod does.
func (n node) start(c corev1.Container) *harness.Process {
	n.Helper()
	args := []string{"-c", `exec "$@"`, "sh"} // the shell looks the program up on the container's PATH
	for _, arg := range c.Command {
		args = append(args, n.local.Replace(arg))
	}
	cmd := exec.CommandContext(context.Background(), "/bin/sh", args...)
	cmd.Dir, cmd.SysProcAttr = n.local.Replace(scratchDir), &syscall.SysProcAttr{Setpgid: true}
	cmd.Env = append(cmd.Env, n.env...)
	for _, v := range c.Env {
		cmd.Env = append(cmd.Env, v.Name+"="+n.local.Replace(v.Value))
	}
	if os.Getuid() == 0 {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: task.User, Gid: task.User}
	}
	p, err := harness.Start(cmd)
	n.must(err)
	n.Cleanup(func() {
		if !p.Exited() {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		}
		if _ = p.Wait(); n.Failed() {
			n.Logf("container %s:\n%s", c.Name, p.Output())
		}
	})
	return p
}

func (n node) run(pt part) {
	n.Helper()
	for _, c := range pt.init {
		n.must(n.start(c).Wait())
	}
	p := n.start(pt.main)
	for deadline := time.Now().Add(5 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		err := n.probe(pt)
		if err == nil {
			return
		}
		if p.Exited() || time.Now().After(deadline) {
			n.Fatalf("%s is not ready: %v", pt.app, err)
		}
	}
}

func (n node) probe(pt part) error {
	if probe := pt.main.StartupProbe; probe != nil {
		return n.start(corev1.Container{Name: "probe", Command: probe.Exec.Command, Env: pt.main.Env}).Wait()
	}
	conn, err := new(net.Dialer).DialContext(n.Context(), "tcp", n.local.Replace(fmt.Sprint("$(POD_IP):", pt.port)))
	if err != nil {
		return err
	}
	return conn.Close()
}

func TestThePodsCommandsMakeAWorkingHeat(t *testing.T) {
	for _, file := range []string{"/usr/sbin/mariadbd", "/usr/lib/rabbitmq/bin/rabbitmq-server", "/usr/lib/python3/dist-packages/heat", "/usr/lib/python3/dist-packages/pymysql"} {
		if _, err := os.Stat(file); err != nil {
			t.Skipf("%s is absent; install Debian's mariadb-server, rabbitmq-server, python3-heat and python3-pymysql", file)
		}
	}
	dir, err := os.MkdirTemp("", "grove-heat") // unlike the test's own folder, another user can be let in
	n := node{T: t}
	n.must(err)
	t.Cleanup(func() { n.must(os.RemoveAll(dir)) })
	heat := &api.OpenStackEphemeralHeat{}
	heat.Namespace, heat.Name = "cloud", "test"
	heat.Spec.HeatOverride.CustomServiceConfig = "[DEFAULT]\nnum_engine_workers = 1\n[heat_api]\nworkers = 1\nbind_port = " + strconv.Itoa(apiPort) + "\n"
	n.local = strings.NewReplacer(configDir, dir+"/config", secretDir, dir+"/secret", scratchDir, dir+"/scratch",
		"$(POD_IP)", "127.0.0.1", databaseName("test"), "127.0.0.1", queueName("test"), "127.0.0.1", "heat-test.cloud.svc", "127.0.0.1",
		strconv.Itoa(databasePort), freePort(t), strconv.Itoa(queuePort), freePort(t), strconv.Itoa(apiPort), freePort(t))
	n.env = []string{"PATH=" + dir + "/bin:/usr/bin:/bin", "ERL_EPMD_PORT=" + freePort(t), "RABBITMQ_DIST_PORT=" + freePort(t)}
	for name, text := range configFiles(heat) {
		n.write(dir+"/config/"+name, text, 0o644)
	}
	for name, data := range secretFiles(heat.Name, password) {
		n.write(dir+"/secret/"+name, string(data), 0o644)
	}
	// Debian has these three scripts in the packages of the services.
	for _, name := range []string{"api", "engine", "manage"} {
		n.write(dir+"/bin/heat-"+name, "#!/usr/bin/python3\nfrom heat.cmd."+name+" import main\nmain()\n", 0o755)
	}
	n.must(os.Mkdir(dir+"/scratch", 0o755))
	n.must(os.Chmod(dir+"/scratch", 0o777))
	n.must(os.Chmod(dir, 0o755))

	// RabbitMQ would leave a daemon of its own behind.
	n.start(corev1.Container{Name: "epmd", Command: []string{"epmd", "-address", "127.0.0.1"}})
	for _, pt := range []func(string, api.EphemeralHeatSpec) part{database, queue, frontend, engines} {
		n.run(pt(heat.Name, heat.Spec))
	}

	request, err := stack.Bundle{Tree: fstest.MapFS{
		"top.yaml": {Data: []byte(`{heat_template_version: rocky, outputs: {Names: {value: {get_attr: [group, name]}}},
  resources: {group: {type: "OS::Heat::ResourceGroup", properties: {count: 2, resource_def: {type: host.yaml, properties: {name: "host-%index%"}}}}}}`)},
		"host.yaml": {Data: []byte(`{heat_template_version: rocky, parameters: {name: {type: string}}, outputs: {name: {value: {get_param: name}}},
  resources: {config: {type: "OS::Heat::SoftwareConfig", properties: {config: text}}}}`)},
	}}.Request("top.yaml", []stack.Environment{{Name: "env.yaml", Data: []byte("parameter_defaults: {Unused: 1}")}})
	n.must(err)
	client := stack.Client{URL: n.local.Replace(URL(heat.Namespace, heat.Name)), Poll: 200 * time.Millisecond, Patience: 2 * time.Minute}
	for _, client.Token = range []string{"", "notused", password[1:], password + "é"} {
		if err := client.Clear(t.Context(), "overcloud"); !strings.Contains(fmt.Sprint(err), "HTTP 401") {
			t.Errorf("with the token %q: got %v", client.Token, err)
		}
	}
	client.Token = password
	n.must(client.Clear(t.Context(), "overcloud"))
	created, err := client.Create(t.Context(), "overcloud", request)
	n.must(err)
	if names, err := client.Output(t.Context(), created, "Names"); err != nil || strings.ReplaceAll(string(names), " ", "") != `["host-0","host-1"]` {
		t.Errorf("got %s, %v", names, err)
	}

	// TripleO's programs reach Heat in these two ways, with the variables that the Job gives them.
	for _, connect := range []string{
		`heatclient.client.Client("1", session=openstack.connect().session, service_type="orchestration")`,
		`heatclient.client.Client("1", endpoint=os.environ["OS_ENDPOINT"], token=os.environ["OS_TOKEN"], username="admin", password="none")`,
	} {
		cmd := exec.CommandContext(t.Context(), "/usr/bin/python3", "-c", "import os, heatclient.client, openstack; print("+connect+`.stacks.get("overcloud").stack_status)`)
		cmd.Env = client.Environment()
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), "CREATE_COMPLETE") {
			t.Errorf("%s: %v\n%s", connect, err, output)
		}
	}
}
