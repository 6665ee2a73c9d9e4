package director

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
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

// mayAdopt stops a pass that was under way when a request took hold. A clean restore takes the
// owner off what is to outlast it, and such a pass would put it back just in time for its deletion.
func (p *Pass) mayAdopt(ctx context.Context, child client.Object) error {
	if !Exists(child) || child.GetNamespace() != p.Owner.GetNamespace() || metav1.GetControllerOfNoCopy(child) != nil {
		return nil
	}
	if rests, err := held(ctx, p.Client, p.Owner); !rests {
		return err
	}
	return apierrors.NewConflict(corev1.Resource(kube.KindOf(child)), child.GetName(), errors.New("a BackupRequest has begun"))
}

// holdChanges queues the objects that have rested.
func holdChanges(keys func(context.Context, client.Object) []engine.Key) engine.Watch {
	return engine.Watch{
		Object: &api.OpenStackBackupRequest{}, Keys: keys,
		Changed: engine.Compare(func(before, after *api.OpenStackBackupRequest) bool { return before.Holds() != after.Holds() }),
	}
}
