package generator

import (
	"fmt"
	"io"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/render"
	"github.com/kubectl-grove/grove/plugins/openstack/tarball"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// maxRolesFile is many times the size of one that has all of TripleO's roles.
const maxRolesFile = 4 << 20

// rolesFile finds the user's description of the roles where the Job will: among the environments, or else in the last archive that has one.
func rolesFile(custom task.Files, tarballs *corev1.ConfigMap) ([]byte, error) {
	roles, found := custom[render.RolesFile]
	if found {
		return roles, nil
	}
	archives := task.FilesOf(tarballs)
	for _, name := range slices.Sorted(maps.Keys(archives)) {
		if err := tarball.Walk(archives[name], func(entry tarball.Entry) (err error) {
			if entry.Name != render.RolesFile {
				return nil
			}
			if roles, err = io.ReadAll(io.LimitReader(entry.Content, maxRolesFile+1)); len(roles) > maxRolesFile {
				return fmt.Errorf("it is larger than %d MiB", maxRolesFile>>20)
			}
			return err
		}); err != nil {
			return nil, director.Refuse("TarballInvalid", "key %s of ConfigMap %s: %v", name, tarballs.Name, err)
		}
	}
	return roles, nil
}
