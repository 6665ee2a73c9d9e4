package director

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/plugins/openstack/api"
)

// oneRequest is a namespace with a request in some state. It accepts every patch.
type oneRequest struct {
	client.Client
	state   api.State
	patched bool
}

func (c *oneRequest) List(_ context.Context, list client.ObjectList, _ ...client.ListOption) error {
	if requests, ok := list.(*api.OpenStackBackupRequestList); ok {
		requests.Items = []api.OpenStackBackupRequest{{Status: api.BackupRequestStatus{CurrentState: c.state}}}
	}
	return nil
}

func (c *oneRequest) Patch(context.Context, client.Object, client.Patch, ...client.PatchOption) error {
	c.patched = true
	return nil
}

func TestALatePassDoesNotAdoptWhatACleanRestoreKeeps(t *testing.T) {
	for state, adopts := range map[api.State]bool{api.Cleaning: false, api.Reconciling: true} {
		server := &oneRequest{state: state}
		p := &Pass{Owner: &api.OpenStackClient{ObjectMeta: metav1.ObjectMeta{Namespace: "cloud", Name: "client"}}}
		p.Client = server
		home := &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "cloud", Name: "home", ResourceVersion: "1", Labels: p.OwnerLabels()}}
		_, err := Put(t.Context(), p, home, func(*corev1.PersistentVolumeClaim) {})
		if server.patched != adopts || apierrors.IsConflict(err) == adopts {
			t.Errorf("while %s: patched is %t, with the error %v", state, server.patched, err)
		}
	}
}
