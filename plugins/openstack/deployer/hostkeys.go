package deployer

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// hostKeys is the run's copy of the namespace's known hosts, to which ssh may add.
type hostKeys struct {
	policy api.HostKeyPolicy
	file   string
	// saved has the lines that need no saving. One that the user removes meanwhile thus stays removed.
	saved []string
}

func (d *Deployer) loadHostKeys(ctx context.Context) (*hostKeys, error) {
	keys := &hostKeys{policy: d.spec.HostKeyPolicy, file: filepath.Join(d.Root.Work(), api.KnownHostsKey)}
	if keys.policy == api.HostKeysIgnore {
		d.say("warning: the hosts' SSH keys are not checked")
		return keys, nil
	}
	config := &corev1.ConfigMap{}
	if err := d.read(ctx, api.KnownHostsConfigMap, config); err != nil {
		return nil, err
	}
	keys.saved = lines(task.FilesOf(config)[api.KnownHostsKey])
	return keys, os.WriteFile(keys.file, []byte(join(keys.saved)), 0o600)
}

// options are for ssh, which keeps the first value that it is given. No file or inventory can thus undo them.
func (k *hostKeys) options() []string {
	checking, file := "yes", k.file
	switch k.policy {
	case api.HostKeysAcceptNew:
		checking = "accept-new"
	case api.HostKeysIgnore:
		checking, file = "no", os.DevNull
	}
	return []string{
		"StrictHostKeyChecking=" + checking, `UserKnownHostsFile="` + file + `"`, "GlobalKnownHostsFile=" + os.DevNull,
		"HashKnownHosts=no", "UpdateHostKeys=no", "CheckHostIP=no", "VerifyHostKeyDNS=no", "NoHostAuthenticationForLocalhost=no",
	}
}

// saveHostKeys records the keys that ssh has accepted, even if the run is being stopped.
func (d *Deployer) saveHostKeys(ctx context.Context, keys *hostKeys) error {
	if keys.policy != api.HostKeysAcceptNew {
		return nil
	}
	data, err := os.ReadFile(keys.file)
	learnt := without(lines(data), keys.saved)
	if err != nil || len(learnt) == 0 {
		return err
	}
	if err := edit(context.WithoutCancel(ctx), d, &corev1.ConfigMap{}, api.KnownHostsConfigMap, func(config *corev1.ConfigMap) {
		known := lines(task.FilesOf(config)[api.KnownHostsKey])
		delete(config.BinaryData, api.KnownHostsKey)
		config.Data = kube.Merge(config.Data, map[string]string{api.KnownHostsKey: join(append(known, without(learnt, known)...))})
	}); err != nil {
		return fmt.Errorf("record the hosts' keys: %w", err)
	}
	for _, line := range learnt {
		d.say("recorded the key %s", line)
	}
	keys.saved = append(keys.saved, learnt...)
	return nil
}

func lines(text []byte) []string {
	return strings.FieldsFunc(string(task.Text(text)), func(r rune) bool { return r == '\n' })
}

func join(lines []string) string {
	if len(lines) == 0 {
		return ""
	}
	return strings.Join(lines, "\n") + "\n"
}

// without sorts what is left, and drops the repeats that come of two connections to one new host.
func without(all, unwanted []string) []string {
	left := slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(unwanted, line) })
	slices.Sort(left)
	return slices.Compact(left)
}
