package deployer

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

const program = "ansible-playbook"

// alwaysSkipped is the tag of TripleO's checks of the machine that runs the playbooks, which a pod cannot pass.
const alwaysSkipped = "opendev-validation"

// ansible runs playbooks against a version's inventory.
type ansible struct {
	source *checkout
	spec   *api.DeploySpec
	out    io.Writer
	work   string
	// sockets is a folder of this run alone, so that it takes over no connection whose key it has not checked.
	sockets string
	env     []string
	// vars outrank the inventory's.
	vars map[string]string
}

func (d *Deployer) prepareAnsible(source *checkout, keys *hostKeys) (*ansible, error) {
	a := &ansible{source: source, spec: &d.spec, out: d.Out, work: d.Root.Work()}
	secret, err := d.Root.Read(task.InputSSH)
	if err != nil {
		return nil, err
	}
	// ssh takes no key that others can read, or that lacks its last line break.
	identity := filepath.Join(a.work, task.KeyIdentity)
	if err := os.WriteFile(identity, append(task.Text(secret[task.KeyIdentity]), '\n'), 0o600); err != nil {
		return nil, err
	}
	// A socket's path must be short.
	if a.sockets, err = os.MkdirTemp("", "ssh"); err != nil {
		return nil, err
	}
	sshArgs := "-o '" + strings.Join(append(keys.options(),
		"ControlMaster=auto", "ControlPersist=60s", `ControlPath="`+a.sockets+`/%C"`,
		"PreferredAuthentications=publickey", "ForwardAgent=no", "ServerAliveInterval=30", "ServerAliveCountMax=60",
	), "' -o '") + "'"
	a.vars = map[string]string{"ansible_ssh_args": sshArgs, "ansible_ssh_private_key_file": identity}
	a.env = slices.Concat([]string{"LANG=C.UTF-8", "ANSIBLE_FORKS=24", "ANSIBLE_TIMEOUT=600", "ANSIBLE_SSH_RETRIES=3", "ANSIBLE_PIPELINING=true"}, d.tripleOSettings(source),
		// The image may tune those above, but not those below.
		d.Environ, []string{
			"ANSIBLE_SSH_ARGS=" + sshArgs, "ANSIBLE_PRIVATE_KEY_FILE=" + identity, "ANSIBLE_REMOTE_USER=cloud-admin", "ANSIBLE_BECOME=true",
			"ANSIBLE_HOST_KEY_CHECKING=" + fmt.Sprint(keys.policy != api.HostKeysIgnore),
			// Otherwise an inventory that cannot be read is an empty one, on which every playbook succeeds.
			"ANSIBLE_INVENTORY_UNPARSED_FAILED=true",
			"ANSIBLE_RETRY_FILES_ENABLED=true", "ANSIBLE_RETRY_FILES_SAVE_PATH=" + a.retryDir(),
			"ANSIBLE_LOCAL_TEMP=" + filepath.Join(a.work, "tmp"), "ANSIBLE_LOG_PATH=" + filepath.Join(a.work, "ansible.log"),
			"PYTHONUNBUFFERED=1",
		})
	return a, nil
}

// tripleOSettings select TripleO's roles, plugins and output, if the playbooks are TripleO's and the image has them.
func (d *Deployer) tripleOSettings(source *checkout) []string {
	share := func(dirs ...string) string {
		for i, dir := range dirs {
			dirs[i] = filepath.Join(d.System, "usr/share", dir)
		}
		return strings.Join(dirs, ":")
	}
	if exists(source.path(task.PlainFile)) || (!exists(share("ansible/tripleo-plugins")) && !exists(share("ansible/plugins/callback/tripleo_dense.py"))) {
		return nil
	}
	plugins := func(kind, cephKind string) string {
		return share("ansible/tripleo-plugins/"+kind, "ansible/plugins/"+kind, "ceph-ansible/plugins/"+cephKind, "ansible/"+kind+"_plugins")
	}
	const callbacks = "tripleo_dense,tripleo_profile_tasks,tripleo_states"
	return []string{
		"ANSIBLE_LIBRARY=" + share("ansible/tripleo-plugins/modules", "ansible/plugins/modules", "ceph-ansible/library", "ansible-modules", "ansible/library"),
		"ANSIBLE_ROLES_PATH=" + share("ansible/tripleo-roles", "ansible/roles", "ceph-ansible/roles") + ":" + filepath.Join(d.System, "etc/ansible/roles"),
		"ANSIBLE_ACTION_PLUGINS=" + plugins("action", "actions"), "ANSIBLE_CALLBACK_PLUGINS=" + plugins("callback", "callback"),
		"ANSIBLE_FILTER_PLUGINS=" + plugins("filter", "filter"), "ANSIBLE_LOOKUP_PLUGINS=" + plugins("lookup", "lookup"),
		// The setting was renamed in Ansible 2.11.
		"ANSIBLE_STDOUT_CALLBACK=tripleo_dense", "ANSIBLE_CALLBACK_WHITELIST=" + callbacks, "ANSIBLE_CALLBACKS_ENABLED=" + callbacks,
		"ANSIBLE_GATHERING=smart", "ANSIBLE_GATHER_SUBSET=!all,min", "ANSIBLE_GATHER_TIMEOUT=45", "ANSIBLE_CACHE_PLUGIN_TIMEOUT=7200",
		"ANSIBLE_INJECT_FACT_VARS=false", "ANSIBLE_VARS_PLUGIN_STAGE=inventory", "ANSIBLE_SCP_IF_SSH=true",
	}
}

func exists(name string) bool {
	_, err := os.Stat(name)
	return err == nil
}

func (a *ansible) retryDir() string { return filepath.Join(a.work, "failed") }

func (a *ansible) close() { _ = os.RemoveAll(a.sockets) }

// play runs all playbooks in one call, which stops at the first that fails.
func (a *ansible) play(ctx context.Context) error {
	err := a.run(ctx, a.spec.AdvancedSettings.Limit, nil, playArguments(a.spec, a.source.path(task.PlaybookDir))...)
	if err == nil {
		return nil
	}
	// Ansible leaves a file for the playbook that failed, with the hosts on which it did.
	files, _ := os.ReadDir(a.retryDir())
	for _, file := range files {
		if hosts, unread := os.ReadFile(filepath.Join(a.retryDir(), file.Name())); unread == nil {
			err = fmt.Errorf("%s failed on %s (%w)", strings.TrimSuffix(file.Name(), ".retry"), kube.Some(lines(hosts)), err)
		}
	}
	return err
}

// playArguments joins each value to its option, and makes each path absolute, so that none can be taken for an option.
func playArguments(spec *api.DeploySpec, dir string) []string {
	settings := &spec.AdvancedSettings
	args := []string{"--skip-tags=" + strings.Join(append([]string{alwaysSkipped}, settings.SkipTags...), ",")}
	if len(settings.Tags) > 0 {
		args = append(args, "--tags="+strings.Join(settings.Tags, ","))
	}
	for _, playbook := range spec.Playbooks() {
		args = append(args, filepath.Join(dir, playbook))
	}
	return args
}

func (a *ansible) run(ctx context.Context, limit string, env []string, args ...string) error {
	vars, err := json.Marshal(a.vars)
	if err != nil {
		return err
	}
	common := []string{"--inventory=" + a.source.path(task.InventoryFile), "--extra-vars=" + string(vars)}
	if limit != "" {
		common = append(common, "--limit="+limit)
	}
	cmd := exec.CommandContext(ctx, program, append(common, args...)...)
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr = a.source.path(task.PlaybookDir), slices.Concat(a.env, env), a.out, a.out
	if err := runGroup(cmd); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return fmt.Errorf("%s: %w, see the log", program, err)
	}
	return nil
}
