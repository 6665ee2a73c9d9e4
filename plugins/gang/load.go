package gang

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/install"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/gang/admission"
	"github.com/kubectl-grove/grove/plugins/gang/api"
	queueapi "github.com/kubectl-grove/grove/plugins/queue/api"
	topologyapi "github.com/kubectl-grove/grove/plugins/topology/api"
)

// Load reads all that admission depends on into a new model, for those who plan once.
// It is the model that a reconciler has after the same objects' events.
func Load(ctx context.Context, reader client.Reader) (*admission.Model, error) {
	model := admission.NewModel()
	read := func(lists ...client.ObjectList) error {
		objects, err := listAll(ctx, reader, lists...)
		if err != nil {
			return err
		}
		return Enter(ctx, reader, model, objects)
	}
	if err := read(&topologyapi.ClusterTopologyBindingList{}); err != nil && !kube.Unavailable(err) {
		return model, err
	}
	var classes resourcev1.DeviceClassList
	if err := read(&corev1.ResourceQuotaList{}, &corev1.NamespaceList{}, &corev1.NodeList{}, &corev1.PodList{}, &api.PodGangList{}, &policyv1.PodDisruptionBudgetList{}, &classes,
		&resourcev1.ResourceClaimList{}, &resourcev1.ResourceClaimTemplateList{}); err != nil {
		return model, err
	}
	if err := readQueues(ctx, reader, model); err != nil || len(classes.Items) == 0 {
		return model, err
	}
	if err := read(&resourcev1.DeviceTaintRuleList{}); err != nil && !kube.Unavailable(err) {
		return model, err
	}
	return model, read(&resourcev1.ResourceSliceList{})
}

// readQueues needs no right to them where no gang has one.
func readQueues(ctx context.Context, reader client.Reader, model *admission.Model) error {
	objects, err := listAll(ctx, reader, &queueapi.ClusterQueueList{}, &queueapi.LocalQueueList{}, &queueapi.CohortList{}, &queueapi.ResourceFlavorList{},
		&queueapi.TopologyList{}, &queueapi.WorkloadPriorityClassList{})
	if kube.Unavailable(err) && !slices.ContainsFunc(model.Gangs(), func(g *api.PodGang) bool { return g.Status.Queue != nil }) {
		return nil
	}
	if len(objects) == 0 {
		return err
	}
	if served, err := install.ServesQueues(ctx, reader); !served {
		return err
	}
	for _, obj := range objects {
		model.Set(obj)
	}
	return nil
}

func readStorage(ctx context.Context, reader client.Reader, model *admission.Model) error {
	objects, err := listAll(ctx, reader, &corev1.PersistentVolumeClaimList{}, &corev1.PersistentVolumeList{}, &storagev1.StorageClassList{},
		&storagev1.CSIDriverList{}, &storagev1.CSINodeList{}, &storagev1.CSIStorageCapacityList{}, &storagev1.VolumeAttachmentList{})
	for _, obj := range objects {
		model.Set(obj)
	}
	return err
}

func listAll(ctx context.Context, reader client.Reader, lists ...client.ObjectList) ([]client.Object, error) {
	if err := kube.All(lists, func(list client.ObjectList) error { return reader.List(ctx, list) }); err != nil {
		return nil, fmt.Errorf("read the cluster: %w", kube.Flatten(err)[0])
	}
	var objects []client.Object
	for _, list := range lists {
		_ = meta.EachListItem(list, func(item runtime.Object) error { // it is a list
			objects = append(objects, item.(client.Object)) //nolint:forcetypeassert // of objects
			return nil
		})
	}
	return objects, nil
}
