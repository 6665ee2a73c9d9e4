package director

import (
	"context"
	"slices"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// held reports whether a BackupRequest is reading or replacing the namespace's objects, so that this one must rest.
func held(ctx context.Context, reader client.Reader, obj api.Object) (bool, error) {
	switch obj := obj.(type) {
	case *api.OpenStackBackup, *api.OpenStackBackupRequest:
		return false, nil
	case *api.OpenStackDeploy:
		// What runs must be seen to its end, and can still be cancelled.
		if obj.Status.Run.Open() {
			return false, nil
		}
	}
	requests, err := List(ctx, reader, &api.OpenStackBackupRequest{}, obj.GetNamespace())
	return slices.ContainsFunc(requests, (*api.OpenStackBackupRequest).Holds), err
}

// holdChanges queues the objects that have rested.
func holdChanges(keys func(context.Context, client.Object) []engine.Key) engine.Watch {
	return engine.Watch{
		Object: &api.OpenStackBackupRequest{}, Keys: keys,
		Changed: engine.Compare(func(before, after *api.OpenStackBackupRequest) bool { return before.Holds() != after.Holds() }),
	}
}
