package openstack

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/openstack/api"
	"github.com/kubectl-grove/grove/plugins/openstack/director"
)

// refuseRemoval keeps the CRDs while a deployment exists. Its finalizers would wait for an agent that has gone,
// and without them the garbage collector would destroy the machines, and leave the hosts claimed and the bridges up.
func refuseRemoval(ctx context.Context, reader client.Reader) error {
	var namespaces, resources []string
	for _, kind := range []api.Object{
		&api.OpenStackControlPlane{}, &api.OpenStackBaremetalSet{}, &api.OpenStackVMSet{}, &api.OpenStackClient{},
		&api.OpenStackNetConfig{}, &api.OpenStackNet{}, &api.OpenStackNetAttachment{}, &api.OpenStackMACAddress{},
	} {
		objects, err := director.List(ctx, reader, kind, "")
		if err != nil && !kube.Absent(err) {
			return err
		}
		for _, obj := range objects {
			namespaces = append(namespaces, obj.GetNamespace())
		}
		if len(objects) > 0 {
			resources = append(resources, api.KindOf(kind).Resource)
		}
	}
	if len(namespaces) == 0 {
		return nil
	}
	slices.Sort(namespaces)
	return fmt.Errorf("an OpenStack deployment exists in namespace %s, so nothing was removed. To keep it, leave out --crds. "+
		"To destroy it with its machines, first run this while the plugin is on (without an agent, also kubectl grove reconcile): "+
		"kubectl annotate -n %[2]s --all %[3]s %[4]s=true && kubectl delete -n %[2]s --all %[3]s",
		kube.Some(slices.Compact(slices.Clone(namespaces))), namespaces[0], strings.Join(resources, ","), api.AnnotationConfirmDelete)
}
