package deploy

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
	"github.com/kubectl-grove/grove/plugins/openstack/task"
)

// migrateExports moves the exports from the ConfigMap in which the first release kept them to their Secret.
// No Job may be at work, since one of that release has yet to write the ConfigMap.
func migrateExports(ctx context.Context, p *director.Pass, d *api.OpenStackDeploy) error {
	config := &corev1.ConfigMap{ObjectMeta: p.Meta(d.ExportsName())}
	if err := p.Read(ctx, config); err != nil || !api.Owns(d, config) {
		return err
	}
	if _, err := director.Own(ctx, p, &corev1.Secret{ObjectMeta: p.Meta(d.ExportsName())}, func(secret *corev1.Secret) {
		// A ConfigMap that comes back from a backup is older than what the Secret has.
		if len(secret.Data) == 0 {
			secret.Data = task.FilesOf(config)
		}
	}); err != nil {
		return err
	}
	return p.Delete(ctx, config)
}
