package deployer

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/kubectl-grove/grove/plugins/openstack/render"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// check finds a playbook that is missing before the ones ahead of it have run.
func (c *checkout) check(playbooks []string) error {
	names := []string{task.InventoryFile}
	for _, playbook := range playbooks {
		names = append(names, path.Join(task.PlaybookDir, playbook))
	}
	for _, name := range names {
		if info, err := os.Stat(c.path(name)); err != nil || !info.Mode().IsRegular() {
			return fmt.Errorf("branch %s has no file %s", c.version.Name, name)
		}
	}
	return nil
}

// identify fills in the deploy identifier. A new one makes TripleO repeat the steps whose configuration is unchanged.
func (c *checkout) identify(identifier string) error {
	return filepath.WalkDir(c.path(task.PlaybookDir), func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := os.ReadFile(name)
		if err != nil || !bytes.Contains(data, []byte(render.DeployIdentifier)) {
			return err
		}
		return os.WriteFile(name, bytes.ReplaceAll(data, []byte(render.DeployIdentifier), []byte(identifier)), 0o600)
	})
}
